"""From manifest files to what the local engine runs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from bakeoff.folders import working_folder
from bakeoff.local.engine import LocalRun
from bakeoff.local.experiments import ExperimentSource
from bakeoff.local.judges import JudgeSource
from bakeoff_core import kubeyaml
from bakeoff_core.coordinator.teams.binding import bind_experiment, bind_judge, bind_trial, named_by
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.spec import Experiment
from bakeoff_core.spec.manifests import Bundle, load_bundle, parse
from bakeoff_core.spec.manifests.overrides import loosened
from bakeoff_core.spec.teams import ClusterModelSpec, cluster_names
from bakeoff_core.spec.variants import Price


class Work(Struct, frozen=True):
    experiments: list[ExperimentSource]
    judges: dict[str, JudgeSource]
    models: dict[str, ClusterModelSpec] = field(default_factory=dict)


@contextmanager
def load(
    paths: Sequence[Path],
    settings: Sequence[str] = (),
    variants: Sequence[str] = (),
    *,
    tags: Sequence[str] = (),
    fresh: bool = False,
    all_cases: bool = False,
    for_cluster: bool = False,
) -> Iterator[Work]:
    """What these files declare. `settings` are PATH=VALUE. The folders made from ConfigMaps last until it is left."""
    tags = checked_tags(tags)
    bundle = load_bundle(paths, parse_settings(settings))
    _check_names(bundle, variants)
    config_maps, models = bundle.config_maps, (_stand_ins(bundle) if for_cluster else {}) | bundle.models
    with ExitStack() as stack:
        judges = {}
        for name, (judge, path) in bundle.judges.items():
            files = judge.spec.calibration.files if judge.spec.calibration else []
            folder = working_folder(path, files, config_maps, stack)
            judges[name] = JudgeSource(name, path, bind_judge(judge.spec, models), folder, models)
        experiments = []
        for written, path in bundle.experiments:
            if variants and not any(variant.name in variants for variant in written.spec.variants):
                continue
            experiment, notes = _narrowed(written, variants, path) if variants else (written, [])
            if not for_cluster and any(each["kind"] == "SpendQuota" for each in bundle.others):
                notes.append("A SpendQuota holds only in a cluster. To cap this run, set `budget`.")
            experiment = _with_all_cases(experiment) if all_cases else experiment
            spec, kept = experiment.spec, {variant.name for variant in experiment.spec.variants}
            named = [judges[name] for name in spec.judge_names if name in judges]
            bound = bind_experiment(spec, models)
            trials = [t.spec for t in bundle.trials if t.spec.experiment == written.name and t.spec.variant in kept]
            local_run = LocalRun(
                experiment.model_copy(update={"spec": bound}),
                working_folder(path, spec.files, config_maps, stack),
                judges={judge.name: judge.spec for judge in named},
                trials=[bind_trial(trial, bound, models) for trial in trials],
                models=models,
                tags=tags,
                fresh=fresh,
                loosened=written.name in bundle.loosened or (bool(variants) and loosened(written.spec, spec)),
            )
            experiments.append(ExperimentSource(experiment.name, path, local_run, named, notes))
        yield Work(experiments, judges, models)


def _stand_ins(bundle: Bundle) -> dict[str, ClusterModelSpec]:
    """For the ClusterModels that only the cluster has, so that all the rest can be checked here."""
    names = {name for experiment, _ in bundle.experiments for name in named_by(experiment.spec)}
    names |= set(cluster_names([{"model": judge.spec.model} for judge, _ in bundle.judges.values()]))
    free = Price(input_per_million=0, output_per_million=0)
    return {name: ClusterModelSpec(model=f"openai/{name}", base_url="http://cluster", price=free) for name in names}


def checked_tags(tags: Sequence[str]) -> list[str]:
    for tag in tags:
        if not tag.strip() or not tag.isprintable() or tag in ("previous", "lastPassed"):
            raise InvalidInput(f"The tag {tag!r} is blank, or a word that `recorded.run` reserves. Try one like v1.4.")
    return list(dict.fromkeys(tags))


def parse_settings(settings: Sequence[str]) -> dict[str, Any]:
    """Each PATH=VALUE of --set. A value is YAML if it is a scalar, or bracketed or quoted; otherwise it is text."""
    parsed = {}
    for setting in settings:
        path, equals, text = setting.partition("=")
        if not (equals and path.strip()):
            raise InvalidInput(f"--set {setting[:80]!r} must be PATH=VALUE, such as dataset.limit=50.")
        parsed[path.strip()] = _value(text)
    return parsed


def _value(text: str) -> Any:
    if text[:1] + text[-1:] in ("[]", "{}", '""', "''") and not text.startswith(("{{", "{%")):
        with suppress(InvalidInput):  # A prompt may start and end so too.
            return kubeyaml.load_all(f"value: {text}", "--set")[0]["value"]
    return kubeyaml.kubectl_scalar(text)


def _check_names(bundle: Bundle, variants: Sequence[str]) -> None:
    if not (bundle.experiments or bundle.judges or bundle.trials or bundle.models):
        raise InvalidInput("These files hold no Experiment and no Judge.")
    known = {each.name: [variant.name for variant in each.spec.variants] for each, _ in bundle.experiments}
    everywhere = [name for names in known.values() for name in names]
    for name in variants:
        if name not in everywhere:
            raise InvalidInput(f"--variant: there is no variant {name!r}. {suggest(name, everywhere)}")
    for trial in bundle.trials:
        experiment, variant = trial.spec.experiment, trial.spec.variant
        if experiment not in known:
            raise InvalidInput(f"The Trial {trial.name} joins the Experiment {experiment}. Give its manifest too.")
        if variant not in known[experiment]:
            hint = suggest(variant, known[experiment])
            raise InvalidInput(f"The Trial {trial.name}: {experiment} has no variant {variant!r}. {hint}")


def _with_all_cases(experiment: Experiment) -> Experiment:
    """An Experiment with no gate runs every case as it is."""
    body = experiment.written()
    if experiment.spec.gate:
        body["spec"]["gate"]["allCases"] = True
    return Experiment.model_validate(body)


def _narrowed(experiment: Experiment, wanted: Sequence[str], path: Path) -> tuple[Experiment, list[str]]:
    """With only these variants and the baseline, which are scored and gated just as they would be among all."""
    spec, body = experiment.spec, experiment.spec.written()
    kept = {*wanted, spec.baseline_name}
    notes = [] if spec.baseline_name in wanted else [f"{spec.baseline_name} runs too, as it is the baseline."]
    body["variants"] = [variant for variant in body["variants"] if variant["name"] in kept]
    if spec.searched and spec.searched not in kept:
        notes.append(f"The search is left out, as it tunes {spec.searched}.")
        del body["search"]
    for metric in body.get("metrics", ()):
        if metric.get("variants") is not None:
            metric["variants"] = [name for name in metric["variants"] if name in kept]
            if metric["name"] not in spec.weights:
                metric["weight"] = 0
    if gate := spec.gate:
        rivals = [v.name for v in spec.variants if v.name != spec.baseline_name and v.facts.role == "contestant"]
        candidates = [gate.candidate.split("[")[0]] if gate.candidate else rivals
        if candidates and not kept.intersection(candidates):
            raise InvalidInput(
                f"{path}: --variant leaves the gate no candidate. Add `--variant {candidates[0]}`, "
                "or run without the gate: `--set gate=null`."
            )
    return parse(Experiment, experiment.written() | {"spec": body}, f"{path}, with --variant"), notes
