"""Variants that call a Service whose pods are being replaced."""

import json

import pytest

from tests.e2e.cluster import echo_spec, eventually, manifest, restricted_pod

# It answers as a model would. Release 1 echoes, and any other is broken.
BOT = """
import json, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Bot(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
        message = {"role": "assistant", "content": asked if sys.argv[1] == "1" else "broken"}
        time.sleep(0.2)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode())

ThreadingHTTPServer(("", 8080), Bot).serve_forever()
"""
GATE = {"confidence": 0.5, "rules": [{"metric": "accuracy", "atLeast": 0.9}]}
KINDS = {kind.lower(): kind for kind in ("Deployment", "StatefulSet", "DaemonSet")}


def bot(name, release, held=False):
    """A held pod is not scheduled until its gate is lifted."""
    pod = restricted_pod(name, ["python", "-c", BOT, release])["spec"]
    pod |= {"restartPolicy": "Always", "terminationGracePeriodSeconds": 2}
    pod["schedulingGates"] = [{"name": "example.com/held"}] * held
    pod["containers"][0]["readinessProbe"] = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
    labels = {"app": name}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    service = manifest("Service", name, "v1", spec={"selector": labels, "ports": [{"port": 8080}]})
    return manifest(KINDS[name], name, "apps/v1", spec=spec), service


def gate(name, release, cases=4, **changes):
    url = f"http://{name}:8080/v1"
    body = {"messages": [{"content": "{{ word }}"}]}
    asks = {"http": {"url": url, "body": body, "output": "choices[0].message.content"}}
    variant = {"name": "bot", "version": release} | (
        asks if name == "deployment" else {"chat": {"prompt": "{{ word }}"}}
    )
    return manifest("Experiment", name, spec=echo_spec(url, cases, variants=[variant], gate=GATE, **changes))


def settle(namespace, *names):
    namespace.apply(*(each for name in names for each in bot(name, "1")))
    for name in names:
        namespace.kubectl("rollout", "status", f"{name}/{name}", "--timeout=120s")


def accuracy(namespace, name):
    namespace.wait(name, "Stalled", "GateFailed", seconds=150)
    card = namespace.results(name)
    return card["run"], card["results"][0]["metrics"]["accuracy"]["mean"]


@pytest.mark.timeout(400)
def test_a_broken_release_does_not_pass_on_its_old_pods(namespace):
    settle(namespace, *KINDS)
    namespace.apply(*(each for name in KINDS for each in (*bot(name, "2", held=True), gate(name, "2"))))
    for name, kind in KINDS.items():
        assert f"the {kind} {name}" in namespace.wait(name, "Reconciling", "RolloutInProgress", seconds=30)["message"]
    assert not namespace.all("jobs")
    for name in KINDS:
        [held] = eventually(
            lambda name=name: [
                pod for pod in namespace.all("pods", f"-lapp={name}") if "schedulingGates" in pod["spec"]
            ]
        )
        lift = json.dumps([{"op": "remove", "path": "/spec/schedulingGates"}])
        namespace.kubectl("patch", "pod", held["metadata"]["name"], "--type=json", "-p", lift)
    assert [accuracy(namespace, name) for name in KINDS] == [(1, 0)] * 3


def test_a_paused_rollout_is_not_waited_for(namespace):
    settle(namespace, "deployment")
    namespace.apply(*bot("deployment", "2", held=True), gate("deployment", "1"))
    namespace.wait("deployment", "Reconciling", "RolloutInProgress")
    namespace.kubectl("rollout", "pause", "deployment/deployment")
    namespace.wait("deployment")


def test_a_rollout_during_a_run_starts_it_again_without_the_old_pods_outputs(namespace):
    settle(namespace, "deployment")
    namespace.apply(gate("deployment", "2", cases=40, limits={"concurrency": 1}))
    eventually(lambda: not namespace.get("bexp", "deployment")["status"]["progress"].startswith("0/"))
    namespace.apply(*bot("deployment", "2"))
    assert accuracy(namespace, "deployment") == (2, 0)
