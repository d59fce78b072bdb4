"""Nothing hangs. All the faults are planted at once, so that their waits overlap."""

import pytest

from tests.e2e.cluster import Namespace, config_map, echo_spec, eventually, manifest

QUIT = "import os\nos._exit({})\n"
LIGHT = {"requests": {"cpu": "10m"}}


def quota(**hard):
    return manifest("ResourceQuota", "small", "v1", spec={"hard": hard})


def starting_with(name):
    """Python runs sitecustomize.py before the runner."""
    variables = [{"name": "PYTHONPATH", "value": "/bakeoff/files"}]
    return {"files": [{"configMap": name}], "runner": {"env": variables, "resources": LIGHT}}


UNCONFINED = {"container.apparmor.security.beta.kubernetes.io/runner": "unconfined"}
# By name: what is wrong with it, the reason that it gets, and a part of the message.
FAULTS = {
    "spec": ({"variants": [{"name": "a", "chat": {"prompt": "{{ wrod }}"}}]}, "InvalidSpec", "word"),
    "matrix": (
        {"variants": [{"name": "a", "chat": {"prompt": "{{ word }}"}, "matrix": {"chat.temprature": [0]}}]},
        "InvalidSpec",
        "temperature",
    ),
    "taken": ({}, "ResultsNameTaken", "taken-results"),
    "map": ({"files": [{"configMap": "absent"}]}, "ConfigMapMissing", "absent"),
    "judge": ({"metrics": [{"name": "good", "judge": {"name": "absent"}}]}, "JudgeMissing", "absent"),
    "claim": ({"files": [{"claim": "absent", "at": "data"}]}, "ClaimMissing", "absent"),
    "secret": ({"runner": {"envFrom": [{"secretRef": {"name": "absent"}}]}}, "SecretMissing", "absent"),
    "image": ({"runner": {"image": "Not An Image"}}, "ImagePullFailed", "Not An Image"),
    "account": ({"runner": {"pod": {"serviceAccountName": "absent"}}}, "RunnerRefused", "absent"),
    "unsafe": ({"runner": {"pod": {"annotations": UNCONFINED}}}, "PodSecurityRefused", "AppArmor"),
    "crash": (starting_with("crash"), "RunnerCrashed", "exited with 7"),
    "silent": (starting_with("silent"), "NoResult", "exited with 0"),
}


@pytest.fixture(scope="module")
def broken(echo):
    with Namespace() as namespace:
        namespace.apply(
            config_map("crash", {"sitecustomize.py": QUIT.format(7)}),
            config_map("silent", {"sitecustomize.py": QUIT.format(0)}),
            config_map("taken-results", {"mine": "precious"}),
            *(manifest("Experiment", name, spec=echo_spec(echo, **fault)) for name, (fault, *_) in FAULTS.items()),
        )
        yield namespace


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_stalls_with_its_cause(broken, name):
    _, reason, cause = FAULTS[name]
    assert cause in broken.wait(name, "Stalled", reason)["message"]
    assert {broken.conditions(name)[each]["status"] for each in ("Ready", "Reconciling")} == {"False"}
    eventually(lambda: reason in broken.warnings(name))
    if name == "taken":
        assert broken.get("configmap", "taken-results")["data"] == {"mine": "precious"}
    else:
        assert broken.results(name)["reason"] == reason


def test_it_goes_on_when_the_cause_goes(broken):
    for name in ("map", "secret", "account", "taken", "crash", "image"):
        broken.wait(name, "Stalled")
    broken.apply(
        config_map("absent", {"unused": ""}),
        manifest("Secret", "absent", "v1"),
        manifest("ServiceAccount", "absent", "v1"),
        config_map("crash", {"sitecustomize.py": ""}),
    )
    broken.kubectl("delete", "configmap", "taken-results")
    broken.patch("experiment", "image", {"spec": {"runner": None}})
    for name in ("map", "secret", "account", "taken", "crash", "image"):
        broken.wait(name, seconds=120)


def test_a_pod_with_no_node_says_why_and_a_sizing_edit_continues_the_run(namespace, echo):
    namespace.experiment("huge", echo_spec(echo, runner={"resources": {"requests": {"cpu": "1000"}}}))
    assert "Insufficient cpu" in namespace.wait("huge", "Reconciling", "Unschedulable")["message"]
    namespace.patch("experiment", "huge", {"spec": {"runner": None}})
    assert namespace.finished_run("huge", 1)["phase"] == "Succeeded"


def test_variants_take_turns_under_a_small_quota(namespace, echo):
    variants = [{"name": name, "chat": {"prompt": f"{name} {{{{ word }}}}"}} for name in "abc"]
    namespace.apply(quota(pods="0"))
    eventually(lambda: namespace.get("resourcequota", "small")["status"]["used"])
    namespace.experiment("turns", echo_spec(echo, variants=variants))
    assert "small" in namespace.wait("turns", "Reconciling", "QuotaExceeded")["message"]
    namespace.apply(quota(pods="1"))
    namespace.wait("turns")
    assert [result["cases"] for result in namespace.results("turns")["results"]] == [4, 4, 4]
