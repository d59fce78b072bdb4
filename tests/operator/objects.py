"""Objects as the API server would return them."""

from bakeoff_core.spec import JudgeSpec, Scorecard
from bakeoff_core.spec.runner import FileSource, Runner
from bakeoff_operator.kube.objects import timestamp
from bakeoff_operator.settings import Settings
from bakeoff_operator.workloads.pods import PodRequest, RunnerScope
from bakeoff_operator.workloads.sources import Sources

NOW = 1_800_000_000.0  # 08:00 UTC.
SETTINGS = Settings(url="http://operator:8080")
SPEC = {
    "dataset": {"expected": "label", "cases": [{"said": "a", "label": "a"}]},
    "variants": [{"name": "one", "recorded": {"column": "said"}}],
    "metrics": [{"name": "accuracy", "exact": {}}],
}


def experiment(status=None, generation=1, name="demo", namespace="team", **spec):
    metadata = {"name": name, "namespace": namespace, "uid": f"uid-{namespace}", "generation": generation}
    body = {"apiVersion": "bakeoff.dev/v1alpha1", "kind": "Experiment", "metadata": metadata, "spec": SPEC | spec}
    return body | {"status": status or {"observedGeneration": -1}}


def judge_spec(*, labelled=True, **calibration):
    spec = {"model": "openai/m", "questions": [{"name": "good", "ask": "Is it good?"}]}
    if labelled:
        spec["calibration"] = {"labels": {"path": "labels.jsonl"}} | calibration
    return JudgeSpec.model_validate(spec)


def card(**fields):
    return Scorecard.model_validate({"experiment": "demo", "run": 1} | fields)


def order(files=(), content=None, owner=None, **runner):
    sources = Sources(owner or experiment(), content or {})
    placed = [FileSource.model_validate(each) for each in files]
    return PodRequest(RunnerScope("evaluate", "one", 1, "print"), Runner.model_validate(runner), placed, sources)


def made(name, age=5, **content):
    metadata = {"name": name, "namespace": "team", "uid": f"uid-{name}", "creationTimestamp": timestamp(NOW - age)}
    return {"metadata": metadata, "status": {}} | content


def made_job(prefix, kind="Job", created=-60):
    metadata = {"generateName": prefix, "uid": prefix, "creationTimestamp": timestamp(created), "annotations": {}}
    return {"kind": kind, "metadata": metadata}


def deployment(revision, kind="Deployment", spec=None, **status):
    notes = {"deployment.kubernetes.io/revision": str(revision)}
    metadata = {"name": "bot", "namespace": "team", "uid": "uid-bot", "generation": revision, "annotations": notes}
    template = {"metadata": {"labels": {"app": "bot"}}, "spec": {"image": f"bot:{revision}"}}
    body = {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": {"template": template} | (spec or {})}
    return body | {"status": {"observedGeneration": revision} | status}


def pod_of(workload, revision, *, ready=True, phase="Running", **metadata):
    if workload["kind"] == "Deployment":
        label, parent = "pod-template-hash", {"kind": "ReplicaSet", "name": f"bot-h{revision}"}
    else:
        label, parent = "controller-revision-hash", {"kind": workload["kind"], "uid": "uid-bot"}
    metadata |= {"namespace": "team", "labels": {"app": "bot", label: f"h{revision}"}}
    metadata["ownerReferences"] = [parent | {"controller": True}]
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": status}
