"""The chart's defaults, the fields of `runner.pod`, and queues."""

# ruff: noqa: F811

import json

import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.runner import Runner
from bakeoff_operator.controllers.judges import Judges
from bakeoff_operator.kube.objects import Key, timestamp
from bakeoff_operator.settings import GracePeriods, Settings
from bakeoff_operator.workloads import diagnosis, jobs, rayjobs
from bakeoff_operator.workloads.reconcile import build_workload
from tests.operator.objects import NOW, SETTINGS, experiment, judge_spec, made, order
from tests.operator.test_reconcile import cluster  # noqa: F401

QUEUE = {"kueue.x-k8s.io/queue-name": "evals"}
CERTIFICATES = {
    "volumes": [{"name": "ca", "secret": {"secretName": "ca"}}],
    "volumeMounts": [{"name": "ca", "mountPath": "/ca"}],
}
DEFAULTS = {
    "env": [{"name": "SSL_CERT_FILE", "value": "/ca/ca.crt"}, {"name": "REGION", "value": "eu"}],
    "pod": CERTIFICATES | {"nodeSelector": {"pool": "evals"}, "labels": QUEUE},
}


def restart_with(cluster, defaults):
    settings = Settings(url=SETTINGS.url, runner={"defaults": defaults}, stall_after={"capacity": 1e-6})
    object.__setattr__(cluster.context, "settings", settings)


def pods(workload):
    if workload["kind"] == "Job":
        return [workload["spec"]["template"]["spec"]]
    ray = workload["spec"]["rayClusterSpec"]
    return [group["template"]["spec"] for group in (ray["headGroupSpec"], *ray["workerGroupSpecs"])]


async def test_an_experiment_and_then_its_variant_are_laid_over_the_defaults(cluster):
    restart_with(cluster, DEFAULTS)
    own = {"volumes": [{"name": "cache", "emptyDir": {}}], "volumeMounts": [{"name": "cache", "mountPath": "/cache"}]}
    [variant] = cluster.body["spec"]["variants"]
    cluster.edit(
        runner={"env": [{"name": "REGION", "value": "us"}], "pod": own | {"nodeSelector": {"disk": "ssd"}}},
        variants=[variant | {"runner": {"pod": {"volumes": [{"name": "cache", "emptyDir": {"medium": "Memory"}}]}}}],
    )
    await cluster.reconcile()
    [pod] = pods(*cluster.all("Job"))
    [container] = pod["containers"]
    assert pod["nodeSelector"] == {"pool": "evals", "disk": "ssd"}
    assert pod["volumes"][-2:] == [*CERTIFICATES["volumes"], {"name": "cache", "emptyDir": {"medium": "Memory"}}]
    assert [each["mountPath"] for each in container["volumeMounts"][-2:]] == ["/ca", "/cache"]
    assert container["env"][-2:] == [DEFAULTS["env"][0], {"name": "REGION", "value": "us"}]


async def test_a_calibration_gets_the_defaults(cluster):
    restart_with(cluster, DEFAULTS)
    judge = cluster.put(experiment() | {"kind": "Judge", "spec": judge_spec().written()})
    await Judges(cluster.context).reconcile(Key.of(judge))
    assert pods(*cluster.all("Job"))[0]["nodeSelector"] == {"pool": "evals"}


@pytest.mark.parametrize(
    ("defaults", "run", "paid"),
    [
        ({"pod": {"nodeSelector": {"pool": "evals"}, "labels": QUEUE, "securityContext": {"fsGroup": 1}}}, 1, 0),
        ({"env": DEFAULTS["env"]}, 2, 10),
        ({"pod": CERTIFICATES}, 2, 0),
        ({"pod": {"initContainers": [{"name": "fetch", "command": ["true"]}]}}, 2, 0),
    ],
)
async def test_only_defaults_that_can_change_an_output_start_another_run(cluster, defaults, run, paid):
    await cluster.finish(1)
    restart_with(cluster, defaults)
    await cluster.reconcile()
    assert (cluster.body["status"]["run"], cluster.work(1) if run == 2 else 0) == (run, paid)


def test_settings_without_the_new_fields_keep_their_digest():
    assert Runner(pod={"nodeSelector": {"a": "b"}, "volumes": []}).behaviour() == {
        "image": "",
        "env": [],
        "envFrom": [],
    }


@pytest.mark.parametrize("ray", [None, {}])
def test_an_init_container_is_as_restricted_as_the_runner_unless_it_says_otherwise(ray):
    writes = {"name": "own", "image": "tool:1", "securityContext": {"readOnlyRootFilesystem": False}}
    settings = {"initContainers": [{"name": "fetch", "command": ["true"]}, writes], "securityContext": {"fsGroup": 7}}
    for pod in pods(build_workload(order(pod=settings, ray=ray), SETTINGS)):
        [runner], [fetch, own] = pod["containers"], pod["initContainers"]
        assert (fetch["image"], fetch["securityContext"]) == (runner["image"], runner["securityContext"])
        assert (own["image"], own["securityContext"]) == (
            "tool:1",
            runner["securityContext"] | writes["securityContext"],
        )
        assert "volumeMounts" not in fetch
        assert pod["securityContext"].items() >= {"fsGroup": 7, "runAsNonRoot": True}.items()


def test_an_agent_starts_last_and_gets_none_of_the_pods_volumes():
    template = jobs.build(order(pod=CERTIFICATES | {"initContainers": [{"name": "fetch"}]}), SETTINGS)["spec"][
        "template"
    ]
    fetch, agent = jobs.with_agent(template, ["agent"])["spec"]["initContainers"]
    assert (fetch["name"], [each["name"] for each in agent["volumeMounts"]]) == ("fetch", ["invitation", "agent-tmp"])


@pytest.mark.parametrize(
    "pod",
    [
        {"volumes": [{"name": "v", "configMap": {"name": "notes"}}]},
        {"volumes": [{"name": "v", "projected": {"sources": [{"configMap": {"name": "notes"}}]}}]},
        {"initContainers": [{"name": "c", "envFrom": [{"configMapRef": {"name": "notes"}}]}]},
        {"initContainers": [{"name": "c", "env": [{"valueFrom": {"configMapKeyRef": {"name": "notes"}}}]}]},
    ],
)
async def test_a_config_map_that_the_pod_names_is_copied_and_an_edit_starts_another_run(cluster, pod):
    cluster.edit(runner={"pod": pod})
    for run in (1, 2):
        metadata = {"name": "notes", "namespace": "team"}
        cluster.put({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"run": str(run)}})
        await cluster.reconcile()
        [copy] = (each for each in cluster.all("ConfigMap") if each.get("immutable"))
        assert (cluster.body["status"]["run"], copy["data"]) == (run, {"run": str(run)})
        assert copy["metadata"]["name"] in json.dumps(cluster.all("Job"))


@pytest.mark.parametrize(
    "pod",
    [
        *({"volumes": [{"name": name}]} for name in ("identity", "tmp", "files", "claim-0", "invitation")),
        *({"volumeMounts": [{"mountPath": path}]} for path in ("/tmp/", "/bakeoff", "/bakeoff/files/data")),
        *({"initContainers": [{"name": name}]} for name in ("runner", "agent")),
    ],
)
def test_what_bakeoff_puts_in_the_pod_cannot_be_replaced(pod):
    with pytest.raises(InvalidInput, match=rf"runner\.pod\.{next(iter(pod))}: bakeoff"):
        jobs.build(order(pod=pod), SETTINGS)


@pytest.mark.parametrize(("ray", "kind"), [(None, "Job"), ({}, "RayJob")])
async def test_a_workload_in_a_queue_never_stalls(cluster, ray, kind):
    priority = {"kueue.x-k8s.io/priority-class": "low"}
    restart_with(cluster, DEFAULTS)
    cluster.edit(runner={"ray": ray, "pod": {"labels": priority | {"team": "a"}}})
    await cluster.reconcile()
    [workload] = cluster.all(kind)
    assert workload["metadata"]["labels"].items() >= (QUEUE | priority).items()
    assert "team" not in workload["metadata"]["labels"]
    workload["spec"]["suspend"] = True
    workload["metadata"]["creationTimestamp"] = timestamp(0)
    assert [await cluster.reconcile() for _ in range(2)] == [("Reconciling", "Queued")] * 2
    assert cluster.all(kind) == [workload]


@pytest.mark.parametrize(("kind", "reason"), [(jobs, "PodNotStarted"), (rayjobs, "RayNotStarted")])
def test_time_in_a_queue_does_not_count_towards_a_stall(kind, reason):
    def blocked(seconds):
        status = {"startTime": timestamp(NOW - seconds), "jobDeploymentStatus": "Initializing"}
        return kind.read(made("job", 9000, status=status), [], {}, GracePeriods(), NOW).blocked

    assert (blocked(5), blocked(400).reason) == (None, reason)


@pytest.mark.parametrize(
    ("kind", "status"),
    [
        (jobs, {"conditions": [{"type": "Suspended", "status": "True"}]}),
        (rayjobs, {"jobDeploymentStatus": "Suspended", "startTime": timestamp(0)}),
        (rayjobs, {"startTime": timestamp(0)}),
    ],
)
def test_a_workload_whose_turn_has_just_come_does_not_stall(kind, status):
    workload = made("job", 9000, status=status, spec={"suspend": False})
    workload["metadata"]["labels"] = QUEUE
    assert kind.read(workload, [], {}, GracePeriods(), NOW).blocked.reason == "Queued"


def test_the_init_container_that_failed_or_hangs_is_named():
    def pod(phase, **states):
        found = [{"name": name, "state": state, "ready": name == "proxy"} for name, state in states.items()]
        return made("pod", 400, status={"phase": phase, "initContainerStatuses": found})

    failed = pod("Failed", proxy={"terminated": {"exitCode": 143}}, fetch={"terminated": {"exitCode": 3}}, last={})
    assert (
        diagnosis.crash(failed).message
        == "The init container fetch exited with 3. See `kubectl logs -n team pod -c fetch`."
    )
    hung = pod("Pending", proxy={"running": {}}, fetch={"running": {}}, last={})
    assert diagnosis.blocked(hung, {}, GracePeriods(), NOW).message.endswith("its init container fetch.")
