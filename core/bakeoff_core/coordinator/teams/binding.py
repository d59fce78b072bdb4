"""Puts what each `cluster/NAME` stands for into a spec, so that a run records it and an edit to it shows."""

from collections.abc import Mapping

from bakeoff_core.spec import ExperimentSpec, JudgeSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.teams import CLUSTER, ModelEndpoint, UnknownClusterModel, at_endpoint, cluster_names
from bakeoff_core.spec.trial import TrialSpec

Endpoints = Mapping[str, ModelEndpoint]


def named_by(spec: ExperimentSpec) -> set[str]:
    return set(cluster_names(spec.model_dump(include={"defaults", "variants", "metrics", "user", "search"})))


def bind_experiment(spec: ExperimentSpec, models: Endpoints) -> ExperimentSpec:
    """Raises UnknownClusterModel. A variant's own model is looked up later, when its parameters have been set."""
    if not (names := named_by(spec)):
        return spec
    if unknown := names - models.keys():
        raise UnknownClusterModel(min(unknown), models)
    body = spec.written()
    checks = [(metric, kind) for metric in body.get("metrics", ()) for kind in metric]
    for holder, field in ((body, "user"), (body.get("search") or {}, "proposer"), *checks):
        if isinstance(holder.get(field), dict):
            holder[field] = at_endpoint(holder[field], models)
    body["clusterModels"] = {name: _fields_of(name, models) for name in sorted(names)}
    return ExperimentSpec.model_validate(body)


def bind_judge(judge: JudgeSpec, models: Endpoints) -> JudgeSpec:
    if not judge.model.startswith(CLUSTER):
        return judge
    return JudgeSpec.model_validate(at_endpoint(judge.written(), models))


def bind_trial(trial: TrialSpec, spec: ExperimentSpec, models: Endpoints) -> TrialSpec:
    """A hand-made Trial may name one that its Experiment does not. Its parameters then hold all the fields."""
    params = dict(trial.params)
    for path, value in trial.params.items():
        parent, _, field = path.rpartition(".")
        name = next(cluster_names({field: value}), None)
        if field == "model" and parent.startswith(("chat", "team")) and name in models.keys() - spec.cluster_models:
            fields = {"baseUrl": None, "apiKeyEnv": None} | _fields_of(str(name), models)
            params |= {f"{parent}.{each}": held for each, held in fields.items()}
    return trial.model_copy(update={"params": params})


def _fields_of(name: str, models: Endpoints) -> Json:
    return at_endpoint({"model": CLUSTER + name}, models)
