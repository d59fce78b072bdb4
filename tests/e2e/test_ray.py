"""Real Ray pods, made from the operator's own RayJob: by KubeRay if the cluster has it, or else by a stand-in."""

import pytest

from tests.e2e import kuberay
from tests.e2e.cluster import config_map, eventually, manifest

# On Ray, each worker finishes a few cases and then holds the rest until the test lets it go on.
APP = """
import os, time
from pathlib import Path

def parity(case):
    if "RAY_AUTH_MODE" in os.environ and case["n"] >= 20:
        Path("/tmp/holding").touch()
        while not Path("/tmp/go").exists():
            time.sleep(0.1)
    if case["n"] == 7:
        raise ValueError("seven")
    return str(case["n"] % 3)

def deadly(case):
    runner, own = os.getpid(), Path("/proc/self/cmdline").read_bytes()
    while Path(f"/proc/{runner}/cmdline").read_bytes() == own:  # User code runs in a fork of the runner's child.
        runner = int(Path(f"/proc/{runner}/stat").read_text().rpartition(")")[2].split()[1])
    os.kill(runner, 9)
    time.sleep(60)
"""
SPEC = {
    "dataset": {"expected": "answer", "cases": [{"n": n, "answer": str(n % 2)} for n in range(100)]},
    "files": [{"configMap": "app"}],
    "variants": [{"name": "parity", "python": {"function": "app:parity"}}],
    "metrics": [{"name": "accuracy", "exact": {}}],
}


@pytest.fixture
def ray_data(request):
    """The folder with KubeRay's CRD, or None where KubeRay itself is installed."""
    if kuberay.is_installed():
        yield None
        return
    kuberay.remove_crds()
    yield request.getfixturevalue("shared_data") / "kuberay"
    kuberay.remove_crds()


def outcome(card):
    """All but the timings."""
    [result] = card["results"]
    scores = {name: metric for name, metric in result["metrics"].items() if name != "latency"}
    return card["phase"], card["best"], card["spent"], result | {"metrics": scores}


def workers(namespace):
    pods = namespace.all("pods", "-lray.io/node-type=worker")
    return [pod["metadata"]["name"] for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def holding_workers(namespace, count):
    found = eventually(lambda: len(found := workers(namespace)) == count and found, 180)
    for pod in found:
        eventually(lambda pod=pod: namespace.kubectl("exec", pod, "-c", "runner", "--", "ls", "/tmp/holding"), 300)
    return found


def let_finish(namespace):
    def is_ready():
        for pod in workers(namespace):  # KubeRay replaces one that is lost.
            namespace.kubectl("exec", pod, "-c", "runner", "--", "touch", "/tmp/go")
        return namespace.conditions("ray")["Ready"]["status"] == "True"

    eventually(is_ready, 300)


@pytest.mark.timeout(600)
def test_a_killed_worker_changes_no_score(ray_data, namespace):
    namespace.apply(config_map("app", {"app.py": APP}))
    namespace.experiment("plain", SPEC)
    namespace.experiment("ray", SPEC | {"runner": {"ray": {"workers": 2, "cpus": 0.1}}})
    if ray_data:
        assert "Install KubeRay" in namespace.wait("ray", "Stalled", "KubeRayMissing")["message"]
        kuberay.install_crds(ray_data)
    [job] = eventually(lambda: namespace.all("rayjobs"))
    copy = manifest("RayJob", "copy", "ray.io/v1", spec=job["spec"])
    namespace.kubectl("create", "--dry-run=server", "--validate=strict", "-f-", given=copy)
    if ray_data:
        kuberay.Controller(namespace, job).start()

    victim, _ = holding_workers(namespace, 2)
    namespace.kubectl("delete", "pod", victim, "--grace-period=1")
    let_finish(namespace)
    namespace.wait("plain")
    assert outcome(namespace.results("ray")) == outcome(namespace.results("plain"))
    assert [(each["cases"], each["errors"]) for each in namespace.results("ray")["results"]] == [(100, 1)]
    eventually(lambda: not namespace.all("rayjobs") and not workers(namespace))


@pytest.mark.timeout(600)
def test_a_failed_driver_names_the_cause(ray_data, namespace):
    deadly = SPEC | {"variants": [{"name": "deadly", "python": {"function": "app:deadly"}}]}
    namespace.apply(config_map("app", {"app.py": APP}))
    if ray_data:
        kuberay.install_crds(ray_data)
    namespace.experiment("nowhere", deadly | {"runner": {"ray": {"address": "ray://127.0.0.1:10001"}}})
    namespace.experiment("deadly", deadly | {"runner": {"ray": {"workers": 1, "cpus": 0.1}}})
    if ray_data:
        controller = kuberay.Controller(namespace, *eventually(lambda: namespace.all("rayjobs")))
        controller.start()
        controller.finish()
    assert "lost 4 actors" in namespace.wait("deadly", "Stalled", "RayWorkersLost", seconds=240)["message"]
    assert [(each["cases"], each["errors"]) for each in namespace.results("deadly")["results"]] == [(0, 0)]
    namespace.wait("nowhere", "Stalled", "RayUnavailable")
