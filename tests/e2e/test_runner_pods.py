"""Volumes, init containers and a security context in real pods, and what the cluster still refuses."""

from tests.e2e.cluster import config_map, echo_spec

APP = """
import os
from pathlib import Path

def answer(case):
    return f"{Path('/cache/word').read_text()} {Path('/notes/word').read_text()} {7 in os.getgroups()}"
"""
CACHE = {"name": "cache", "mountPath": "/cache"}


def test_an_init_container_fills_a_volume_for_the_runner(namespace):
    pod = {
        "securityContext": {"fsGroup": 7},
        "volumes": [{"name": "cache", "emptyDir": {}}, {"name": "notes", "configMap": {"name": "notes"}}],
        "volumeMounts": [CACHE, {"name": "notes", "mountPath": "/notes"}],
        "initContainers": [
            {"name": "fetch", "command": ["sh", "-c", "printf one >/cache/word"], "volumeMounts": [CACHE]}
        ],
    }
    spec = {
        "dataset": {"expected": "answer", "cases": [{"n": 1, "answer": "one two True"}]},
        "files": [{"configMap": "app"}],
        "variants": [{"name": "reads", "python": {"function": "app:answer"}}],
        "metrics": [{"name": "accuracy", "exact": {}}],
        "runner": {"pod": pod},
    }
    namespace.apply(config_map("app", {"app.py": APP}), config_map("notes", {"word": "two"}))
    namespace.experiment("filled", spec)
    namespace.wait("filled")
    assert namespace.get("bexp", "filled")["status"]["score"] == 1


def test_a_pod_that_cannot_run_says_why(namespace, echo):
    refused = {
        "host": {"volumes": [{"name": "host", "hostPath": {"path": "/var/empty"}}]},
        "root": {"securityContext": {"runAsUser": 0}},
        "capable": {"initContainers": [{"name": "init", "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}}]},
    }
    failing = {"initContainers": [{"name": "fetch", "command": ["sh", "-c", "exit 3"]}]}
    for name, pod in (refused | {"failing": failing}).items():
        namespace.experiment(name, echo_spec(echo, runner={"pod": pod}))
    namespace.experiment("unpacked", echo_spec(echo, dataset={"path": "cases.csv", "expected": "answer"}))
    for name in refused:
        namespace.wait(name, "Stalled", "PodSecurityRefused")
    assert "init container fetch exited with 3" in namespace.wait("failing", "Stalled", "RunnerCrashed")["message"]
    assert "no such file. A runner has only the files" in namespace.wait("unpacked", "Stalled")["message"]
    assert "PodSecurityRefused" in namespace.kubectl("get", "bexp", "host")
