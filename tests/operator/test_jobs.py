import json

import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_operator import jobs, sources
from bakeoff_operator.kube import timestamp
from bakeoff_operator.settings import Patience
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
    assert edited["metadata"]["name"] != job["metadata"]["name"]


def test_two_files_cannot_share_a_path():
    with pytest.raises(InvalidInput, match=r"2 ConfigMaps hold app\.py"):
        build(files=[{"configMap": "code"}, {"configMap": "more"}], content=CONTENT | {"more": CONTENT["code"]})


def test_sizing_makes_another_job():
    edits = [{}, {}, {"replicas": 2}, {"resources": {"limits": {"cpu": "1"}}}, {"pod": {"nodeSelector": {"a": "b"}}}]
    assert len({build(**edit)["metadata"]["name"] for edit in edits}) == 4


def test_a_spec_cannot_replace_what_the_operator_sets():
    pod = {"labels": {"bakeoff.dev/owner-uid": "other", "team": "a"}}
    template = build(pod=pod, env=[{"name": "BAKEOFF_API", "value": "http://other"}])["spec"]["template"]
    assert template["metadata"]["labels"].items() >= {"bakeoff.dev/owner-uid": "uid-team", "team": "a"}.items()
    assert "http://other" not in json.dumps(template)
    assert template["spec"]["automountServiceAccountToken"] is False


def test_the_longest_name_fits():
    metadata = build(owner=experiment(name="a.b" * 84))["metadata"]
    assert max(map(len, [metadata["name"], *metadata["labels"].values()])) <= 63


def pod(phase, state=None, age=5, **status):
    containers = [{"name": "runner", "state": state}] if state else []
    status = {"phase": phase, "containerStatuses": containers, **status}
    return made("pod", age, status=status, spec={"containers": [{"image": "app:1"}]})


def waiting(reason, message=""):
    return pod("Pending", {"waiting": {"reason": reason, "message": message}})


def unschedulable(message):
    return pod("Pending", conditions=[{"type": "PodScheduled", "reason": "Unschedulable", "message": message}])


@pytest.mark.parametrize(
    ("pods", "warning", "reason", "patience"),
    [
        ([waiting("ContainerCreating")], "", None, None),
        ([], "", None, None),
        ([waiting("ImagePullBackOff"), pod("Running")], "", None, None),
        ([waiting("ImagePullBackOff")], "", "ImagePullFailed", 15),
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
def test_why_a_job_is_blocked(pods, warning, reason, patience):
    blocked = jobs.read(made("job"), pods, {"uid-job": warning}, Patience(), NOW).blocked
    assert (blocked and blocked.reason, blocked and blocked.patience) == (reason, patience)


def ended(code, said="", reason="Error", **status):
    return pod("Failed", {"terminated": {"exitCode": code, "message": said, "reason": reason}}, **status)


@pytest.mark.parametrize(
    ("pods", "reason", "words"),
    [
        ([ended(0, '{"reason": "Idle"}')], None, ""),
        ([], None, ""),
        ([ended(143, conditions=[{"type": "DisruptionTarget", "status": "True", "reason": "Preempted"}])], None, ""),
        ([ended(0)], "NoResult", "exited with 0"),
        ([ended(1, "not ours, and perhaps a key")], "RunnerCrashed", "exited with 1. See"),
        ([ended(137, reason="OOMKilled")], "RunnerCrashed", "out of memory"),
        ([ended(PERMANENT, '{"reason": "MissingKey", "message": "Set it."}')], "MissingKey", "Set it."),
    ],
)
def test_how_a_job_ended(pods, reason, words):
    end = {"type": "Failed", "status": "True", "lastTransitionTime": timestamp(NOW)}
    crash = jobs.read(made("job", status={"conditions": [end]}), pods, {}, Patience(), NOW).crash
    assert (crash and crash.reason) == reason
    assert words in (crash.message if crash else "")


@pytest.mark.parametrize("name", ["other/env", "..", "", 5, None])
def test_what_cannot_name_a_config_map_is_never_read_and_goes_into_the_job(name):
    asked = order(envFrom=[{"configMapRef": {"name": name}}])
    assert sources.named([], [asked.runner]) == {}
    [container] = jobs.build(asked, SETTINGS)["spec"]["template"]["spec"]["containers"]
    assert container["envFrom"] == [{"configMapRef": {"name": name}}]
