import gzip
import json
import re

import jsonschema
import pytest
import yaml

from bakeoff_core.coordinator.pools import OPTIMIZER, runner_pools
from bakeoff_core.spec import ExperimentSpec
from bakeoff_operator.controllers import conditions
from bakeoff_operator.controllers.judge_plan import JudgeState
from bakeoff_operator.controllers.judges import calibration_jobs
from bakeoff_operator.kube.objects import timestamp
from bakeoff_operator.settings import GracePeriods
from bakeoff_operator.workloads import rayjobs
from bakeoff_operator.workloads.plan import DesiredWorkload, ObservedWorkloads, plan_workloads
from bakeoff_operator.workloads.pods import PodRequest, RunnerScope
from bakeoff_operator.workloads.reconcile import build_workload
from tests.operator.objects import NOW, SETTINGS, SPEC, card, experiment, judge_spec, made, order

CHAT = {"name": "one", "chat": {"model": "openai/m", "prompt": "{{ said }}"}}
FULL = {
    "files": [{"configMap": "code"}, {"claim": "corpora", "at": "data"}],
    "content": {"code": {"data": {"app.py": "1"}}},
    "env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}}],
    "pod": {"nodeSelector": {"pool": "gpu"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]},
    "ray": {"workers": 3, "cpus": 0.5, "gpus": 1},
}
# As Ray words it.
EXITED = (
    "Job entrypoint command failed with exit code {}, last available logs (truncated to 20,000 chars):\nsk-secret\n"
)
LAST_WORDS = json.dumps({"reason": "RayWorkersLost", "message": "Ray lost 4 actors in a row."})


def build(**fields):
    return build_workload(order(**fields), SETTINGS)


def nodes(job):
    cluster = job["spec"]["rayClusterSpec"]
    return cluster["headGroupSpec"], cluster["workerGroupSpecs"][0]


def container(node):
    return node["template"]["spec"]["containers"][0]


def read(status, pods=(), age=5):
    return rayjobs.read(made("job", age, status=status), pods, {}, GracePeriods(), NOW)


def ended(stage, outcome="", seconds=1, **more):
    times = {"startTime": timestamp(NOW - seconds), "endTime": timestamp(NOW)}
    return {"jobDeploymentStatus": stage, "jobStatus": outcome, "endTime": timestamp(NOW), "rayJobInfo": times} | more


def test_it_fits_kuberays_schema_with_no_unknown_field(shared_data):
    def closed(schema):
        if not isinstance(schema, dict):
            return schema
        known = {"additionalProperties": False} if isinstance(schema.get("properties"), dict) else {}
        return known | {key: closed(value) for key, value in schema.items()}

    crd = yaml.load(gzip.decompress((shared_data / "kuberay/rayjobs-crd.yaml.gz").read_bytes()), yaml.CSafeLoader)
    [version] = (each for each in crd["spec"]["versions"] if each["name"] == "v1")
    validator = jsonschema.Draft4Validator(closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    # The API server drops nulls before it validates.
    spec = json.loads(
        json.dumps(build(**FULL)["spec"]), object_hook=lambda each: {k: v for k, v in each.items() if v is not None}
    )
    validator.validate(spec)
    assert not validator.is_valid(spec | {"entryPoint": "misspelt"})


def test_actors_have_the_resources_and_only_the_driver_has_the_token():
    head, workers = nodes(build(**FULL))
    assert [(node["rayStartParams"]["num-cpus"], node["rayStartParams"]["num-gpus"]) for node in (head, workers)] == [
        ("0", "0"),
        ("1", "1"),
    ]
    assert container(workers)["resources"] == {"requests": {"cpu": "0.5"}, "limits": {"nvidia.com/gpu": 1}}
    assert (workers["replicas"], container(workers)["image"]) == (3, "bakeoff-ray:dev")
    assert ["serviceAccountToken" in json.dumps(node) for node in (head, workers)] == [True, False]
    for node in (head, workers):
        assert {"name": "RAY_USAGE_STATS_ENABLED", "value": "0"} in container(node)["env"]
        assert FULL["env"][0] in container(node)["env"]
        assert container(node)["workingDir"] == "/bakeoff/files"
    own = {"limits": {"cpu": 4, "amd.com/gpu": 1}}
    assert container(nodes(build(**FULL, resources=own))[1])["resources"] == own | {"requests": {}}


def test_its_name_suits_kuberay_and_changes_with_an_edit():
    owner = experiment(name="2027.01-" + "long" * 40)
    names = {build(owner=owner, ray={"workers": count})["metadata"]["generateName"] + "12345" for count in (1, 2)}
    assert len(names) == 2
    assert all(re.fullmatch(r"[a-z][a-z0-9-]{0,45}[a-z0-9]", name) for name in names)


def test_what_needs_no_new_ray_is_a_plain_job():
    job = build(ray={"address": "ray://head:10001"}, replicas=5)
    assert (job["kind"], job["spec"]["parallelism"], container(job["spec"])["image"]) == ("Job", 1, "bakeoff-ray:dev")
    assert "ray://head:10001" in json.dumps(container(job["spec"])["env"])


def test_an_optimizer_and_a_calibration_need_no_ray():
    runner, sources = {"ray": {}}, order().sources
    search = {"algorithm": "fewShot", "variant": "one"}
    spec = ExperimentSpec.model_validate(SPEC | {"runner": runner, "variants": [CHAT], "search": search})
    optimizing = PodRequest(RunnerScope("optimize"), runner_pools(spec)[OPTIMIZER], (), sources)
    [calibrating] = calibration_jobs(experiment(), JudgeState(judge_spec(runner=runner), sources), SETTINGS)
    for job in (build_workload(optimizing, SETTINGS), calibrating.manifest):
        assert (job["kind"], "BAKEOFF_RAY" in json.dumps(job)) == ("Job", False)


@pytest.mark.parametrize(
    ("status", "reason", "tries"),
    [
        (ended("Complete", "SUCCEEDED", seconds=90), None, None),
        (ended("Complete", "SUCCEEDED"), "NoResult", 3),
        (ended("Complete", "STOPPED", seconds=90), "RayJobStopped", 3),
        (ended("Complete", seconds=90), "RayJobFailed", 3),
        (ended("Failed", "FAILED", reason="AppFailed", message=EXITED.format(1)), "RunnerCrashed", 3),
        (ended("Failed", "FAILED", reason="AppFailed", message=EXITED.format(2) + LAST_WORDS), "RayWorkersLost", 1),
        (ended("Failed", "FAILED", reason="AppFailed", message="The supervisor died. sk-secret"), "RayJobFailed", 3),
        (ended("Failed", reason="SubmissionFailed"), "RayJobFailed", 3),
        (ended("Failed", "RUNNING", reason="JobStatusCheckTimeoutExceeded"), "RayJobFailed", 3),
        (ended("Failed", "FAILED", reason="JobDeploymentStatusTransitionGracePeriodExceeded"), "RayJobFailed", 3),
        (ended("Failed", "RUNNING", reason="DeadlineExceeded"), "RunnerTimedOut", 1),
        (ended("Failed", reason="PreRunningDeadlineExceeded"), "RunnerTimedOut", 1),
        ({"jobDeploymentStatus": "ValidationFailed", "message": "Bad name."}, "RayJobInvalid", 1),
    ],
)
def test_an_end_with_work_left_is_tried_again_and_then_stalls(status, reason, tries):
    desired = DesiredWorkload(build(ray={}))
    body, attempts = desired.manifest, 0
    while attempts < 5:
        attempts += 1
        seen = body | {"metadata": made("")["metadata"] | body["metadata"], "status": status}
        workload = rayjobs.read(seen, [], {}, GracePeriods(), NOW)
        assert (
            plan_workloads(
                [DesiredWorkload(desired.manifest, has_work=False)], ObservedWorkloads([workload]), NOW
            ).blocker
            is None
        )
        if (plan := plan_workloads([desired], ObservedWorkloads([workload]), NOW)).blocker:
            break
        [body] = plan.create
    if reason is None:
        assert plan.blocker is None
        return
    shown = conditions.with_blocker(card(phase="Running"), plan.blocker, plan.blocker.grace == 0)
    assert (shown.phase, shown.reason, attempts) == ("Stalled", reason, tries)
    assert "sk-secret" not in shown.message


def test_a_wait_names_its_cause():
    starting = {"jobDeploymentStatus": "Initializing"}
    full = {"type": "ReplicaFailure", "status": "True", "message": "pods is forbidden: exceeded quota: small"}
    pending = made("pod", status={"phase": "Pending", "conditions": [{"reason": "Unschedulable", "message": "No GPU"}]})
    assert (read({}).blocked, read(starting).blocked) == (None, None)
    assert read({}, age=20).blocked.reason == "KubeRayMissing"
    assert read(starting, age=400).blocked.reason == "RayNotStarted"
    assert read(starting, [pending]).blocked.reason == "Unschedulable"
    assert read(starting | {"rayClusterStatus": {"conditions": [full]}}).blocked.reason == "QuotaExceeded"
    assert read({"jobDeploymentStatus": "Suspended"}).blocked.reason == "RayJobSuspended"


def test_a_head_that_kuberay_has_to_replace_is_a_crash():
    provisioned = {"type": "RayClusterProvisioned", "status": "True", "lastTransitionTime": timestamp(NOW - 60)}
    running = {"jobDeploymentStatus": "Running", "rayClusterStatus": {"conditions": [provisioned]}}

    def node(role, age, phase="Running"):
        pod = made(role, age, status={"phase": phase})
        pod["metadata"]["labels"] = {"ray.io/node-type": role}
        return pod

    assert read(running, [node("head", 70), node("worker", 5, "Pending")]).running
    assert read({"jobDeploymentStatus": "Running"}, [node("head", 70)]).running
    for heads in ([], [node("head", 70, "Failed")], [node("head", 5, "Pending")], [node("head", 5)]):
        assert read(running, [*heads, node("worker", 70)]).crash.reason == "RayHeadLost"
