import json

import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_operator.controllers.activity import Activity
from bakeoff_operator.kube.objects import timestamp
from bakeoff_operator.settings import GracePeriods
from bakeoff_operator.workloads import jobs, sources
from bakeoff_runners.__main__ import PERMANENT
from tests.operator.objects import NOW, SETTINGS, experiment, made, order

CONTENT = {"code": {"data": {"app.py": "1"}}, "env": {"data": {"A": "1"}}}


def build(**fields):
    return jobs.build(order(**fields), SETTINGS)


def test_a_pod_reads_only_copies_which_change_with_their_content():
    fields = {
        "files": [{"configMap": "code", "at": "src"}, {"claim": "corpora", "at": "data"}],
        "envFrom": [{"configMapRef": {"name": "env"}}, {"configMapRef": {"name": "later", "optional": True}}],
        "env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "env", "key": "A"}}}],
    }
    asked = order(content=CONTENT, **fields)
    job = jobs.build(asked, SETTINGS)
    text = json.dumps(job["spec"])
    assert not any(f'"name": "{name}"' in text for name in ("code", "env", "later"))
    assert all(copy["immutable"] and copy["metadata"]["name"] in text for copy in asked.sources.copies())
    assert '"path": "src/app.py"' in text
    assert '{"claimName": "corpora", "readOnly": true}' in text
    assert sources.named(asked.files, [asked.runner]) == {"code": True, "env": True, "later": False}
    edited = build(content=CONTENT | {"code": {"data": {"app.py": "2"}}}, **fields)
    assert edited["metadata"]["generateName"] != job["metadata"]["generateName"]


def test_two_files_cannot_share_a_path():
    with pytest.raises(InvalidInput, match=r"2 ConfigMaps hold app\.py"):
        build(files=[{"configMap": "code"}, {"configMap": "more"}], content=CONTENT | {"more": CONTENT["code"]})


def test_sizing_makes_another_job():
    edits = [{}, {}, {"replicas": 2}, {"resources": {"limits": {"cpu": "1"}}}, {"pod": {"nodeSelector": {"a": "b"}}}]
    assert len({build(**edit)["metadata"]["generateName"] for edit in edits}) == 4


def test_a_spec_cannot_replace_what_the_operator_sets():
    pod = {"labels": {"bakeoff.dev/owner-uid": "other", "team": "a"}}
    template = build(pod=pod, env=[{"name": "BAKEOFF_API", "value": "http://other"}])["spec"]["template"]
    assert template["metadata"]["labels"].items() >= {"bakeoff.dev/owner-uid": "uid-team", "team": "a"}.items()
    assert "http://other" not in json.dumps(template)
    assert template["spec"]["automountServiceAccountToken"] is False


def test_the_longest_name_fits():
    metadata = build(owner=experiment(name="a.b" * 84))["metadata"]
    assert max(map(len, [metadata["generateName"] + "12345", *metadata["labels"].values()])) <= 63


def pod(phase, state=None, age=5, **status):
    containers = [{"name": "runner", "image": "app:1", "state": state}] if state else []
    status = {"phase": phase, "containerStatuses": containers, **status}
    return made("pod", age, status=status)


def waiting(reason, message=""):
    return pod("Pending", {"waiting": {"reason": reason, "message": message}})


def agent_waiting(reason, message=""):
    agent = {"name": "agent", "image": "app:1", "state": {"waiting": {"reason": reason, "message": message}}}
    return pod("Pending", {"waiting": {"reason": "PodInitializing"}}, initContainerStatuses=[agent])


def unschedulable(message):
    return pod("Pending", conditions=[{"type": "PodScheduled", "reason": "Unschedulable", "message": message}])


@pytest.mark.parametrize(
    ("pods", "warning", "reason", "grace"),
    [
        ([waiting("ContainerCreating")], "", None, None),
        ([], "", None, None),
        ([waiting("ImagePullBackOff"), pod("Running")], "", None, None),
        ([waiting("ImagePullBackOff")], "", "ImagePullFailed", 15),
        ([waiting("RegistryUnavailable")], "", "ImagePullFailed", 15),
        ([waiting("SignatureValidationFailed")], "", "ImagePullFailed", 15),
        ([agent_waiting("ErrImagePull")], "", "ImagePullFailed", 15),
        ([waiting("CreateContainerConfigError", 'secret "a" not found')], "", "SecretMissing", 15),
        ([waiting("CreateContainerConfigError", "couldn't find key k in Secret team/a")], "", "SecretMissing", 15),
        ([unschedulable('persistentvolumeclaim "a" not found')], "", "ClaimMissing", 15),
        ([unschedulable("1 Insufficient cpu")], "", "Unschedulable", 300),
        ([pod("Pending", age=301)], "", "PodNotStarted", 0),
        ([], 'pods "a" is forbidden: exceeded quota: small', "QuotaExceeded", 300),
        ([], 'pods "a" is forbidden: failed quota: small: must specify limits.cpu', "RunnerRefused", 15),
        ([], 'pods "a" is forbidden: violates PodSecurity "restricted:latest"', "PodSecurityRefused", 15),
    ],
)
def test_why_a_job_is_blocked(pods, warning, reason, grace):
    blocked = jobs.read(made("job"), pods, {"uid-job": warning}, GracePeriods(), NOW).blocked
    assert (blocked and blocked.reason, blocked and blocked.grace) == (reason, grace)


def test_a_job_that_waits_to_replace_a_deleted_pod_has_made_one():
    def blocked(**status):
        return jobs.read(made("job", 400, status=status), [], {}, GracePeriods(), NOW).blocked

    assert (blocked().reason, blocked(failed=1)) == ("PodNotStarted", None)


def ended(code, said="", reason="Error", status=None):
    state = {"exitCode": code, "message": said, "reason": reason, "finishedAt": timestamp(NOW - 1)}
    return pod("Failed", {"terminated": state}, **status or {})


def disrupted(by, **status):
    return ended(143, status={"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": by}], **status})


@pytest.mark.parametrize(
    ("pods", "reason", "words"),
    [
        ([ended(0, '{"reason": "Idle"}')], None, ""),
        ([], None, ""),
        ([pod("Running")], None, ""),
        ([disrupted("PreemptionByScheduler")], None, ""),
        ([disrupted("TerminationByKubelet", reason="Terminated")], None, ""),  # Its node shut down.
        ([disrupted("TerminationByKubelet", reason="Preempting")], None, ""),
        ([disrupted("TerminationByKubelet", reason="Evicted", message="Low on memory.")], "RunnerCrashed", "Low on"),
        ([ended(0)], "NoResult", "exited with 0"),
        ([ended(1, "not ours, and perhaps a key")], "RunnerCrashed", "exited with 1. See"),
        ([ended(137, reason="OOMKilled")], "RunnerCrashed", "out of memory"),
        ([ended(PERMANENT, '{"reason": "MissingKey", "message": "Set it."}')], "MissingKey", "Set it."),
    ],
)
@pytest.mark.parametrize("condition", ["Failed", "FailureTarget"])
def test_how_a_job_ended(condition, pods, reason, words):
    end = {"type": condition, "status": "True", "lastTransitionTime": timestamp(NOW)}
    workload = jobs.read(made("job", status={"conditions": [end]}), pods, {}, GracePeriods(), NOW)
    crash = workload.crash
    assert (workload.ended_at, crash and crash.reason) == (NOW, reason)
    assert words in (crash.message if crash else "")


@pytest.mark.parametrize(("proxy", "ended_at"), [("running", NOW - 1), ("terminated", None)])
def test_a_job_ends_with_its_runner_though_a_sidecar_goes_on(proxy, ended_at):
    meshed = ended(1)
    meshed["status"]["phase"] = "Running"
    meshed["status"]["containerStatuses"].append({"name": "proxy", "state": {proxy: {}}})
    workload = jobs.read(made("job"), [meshed], {}, GracePeriods(), NOW)
    assert (workload.running, workload.ended_at, bool(workload.crash)) == (False, ended_at, bool(ended_at))


def test_a_deleted_pod_on_a_lost_node_is_not_a_silent_one():
    activity, lost = Activity(heard={"uid-pod": 0}), pod("Running")
    assert [each.reason for each in activity.silent([lost])] == ["RunnerSilent"]
    lost["metadata"]["deletionTimestamp"] = timestamp(NOW)
    assert list(activity.silent([lost])) == []


@pytest.mark.parametrize("name", ["other/env", "..", "", 5, None])
def test_what_cannot_name_a_config_map_is_never_read_and_goes_into_the_job(name):
    asked = order(envFrom=[{"configMapRef": {"name": name}}])
    assert sources.named([], [asked.runner]) == {}
    [container] = jobs.build(asked, SETTINGS)["spec"]["template"]["spec"]["containers"]
    assert container["envFrom"] == [{"configMapRef": {"name": name}}]
