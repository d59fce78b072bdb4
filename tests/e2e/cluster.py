"""The cluster in KUBECONFIG, through kubectl."""

import json
import os
import subprocess
import time
import uuid

API = "bakeoff.dev/v1alpha1"
HOME = os.environ.get("BAKEOFF_OPERATOR_NAMESPACE", "bakeoff-system")
RUNNER_IMAGE = os.environ.get("BAKEOFF_TEST_RUNNER_IMAGE", "bakeoff-runner:dev")
OPERATOR = f"/api/v1/namespaces/{HOME}/services/bakeoff-operator"


class KubectlError(Exception):
    pass


def kubectl(*arguments, given=None):
    text = None if given is None else json.dumps(given)
    done = subprocess.run(["kubectl", *arguments], input=text, text=True, capture_output=True, check=False)
    if done.returncode:
        raise KubectlError(done.stderr)
    return done.stdout


def eventually(probe, seconds=60):
    """What `probe` gives, once that is true and it raises nothing."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if found := probe():
                return found
            assert time.monotonic() < deadline, f"Still {found!r} after {seconds} s."
        except (AssertionError, KubectlError, KeyError):
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.4)


def scale_operator(replicas):
    kubectl("-n", HOME, "scale", "deployment/bakeoff-operator", f"--replicas={replicas}")
    if replicas:
        kubectl("-n", HOME, "rollout", "status", "deployment/bakeoff-operator", "--timeout=120s")
    else:
        eventually(lambda: not kubectl("-n", HOME, "get", "pods", "-oname", "-lapp.kubernetes.io/component=operator"))


def metrics():
    return kubectl("get", "--raw", f"{OPERATOR}:metrics/proxy/metrics")


def manifest(kind, name, api=API, **content):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **content}


def config_map(name, data):
    return manifest("ConfigMap", name, "v1", data=data)


def echo_spec(url, cases=4, **changes):
    """Against a model that echoes, `right` scores 1."""
    return {
        "dataset": {"expected": "answer", "cases": [{"word": f"w{n}", "answer": f"w{n}"} for n in range(cases)]},
        "defaults": {"chat": {"model": "openai/stub", "baseUrl": url}},
        "variants": [{"name": "right", "version": "1", "chat": {"prompt": "{{ word }}"}}],
        "metrics": [{"name": "accuracy", "exact": {}}],
    } | changes


def restricted_pod(name, command, volumes=(), mounts=()):
    container = {
        "name": "main",
        "image": RUNNER_IMAGE,
        "imagePullPolicy": "IfNotPresent",
        "command": command,
        "volumeMounts": list(mounts),
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "containers": [container],
        "volumes": list(volumes),
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    return manifest("Pod", name, "v1", spec=spec)


class Namespace:
    """A new one, which enforces the `restricted` Pod Security level."""

    def __init__(self, name=None):
        self.name = name or f"e2e-{uuid.uuid4().hex[:8]}"
        body = manifest("Namespace", self.name, "v1")
        body["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "restricted"}
        kubectl("create", "-f-", given=body)
        eventually(lambda: self.get("serviceaccount", "default"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kubectl("delete", "namespace", self.name, "--wait=false")

    def kubectl(self, *arguments, given=None):
        return kubectl("-n", self.name, *arguments, given=given)

    def apply(self, *bodies):
        self.kubectl("apply", "-f-", given={"apiVersion": "v1", "kind": "List", "items": bodies})

    def experiment(self, name, spec):
        self.apply(manifest("Experiment", name, spec=spec))

    def patch(self, kind, name, patch):
        self.kubectl("patch", kind, name, "--type=merge", "-p", json.dumps(patch))

    def get(self, kind, name):
        return json.loads(self.kubectl("get", kind, name, "-ojson"))

    def all(self, kind, *selectors):
        return json.loads(self.kubectl("get", kind, "-ojson", *selectors))["items"]

    def conditions(self, name, kind="experiment"):
        """Those of its current generation, by type."""
        body = self.get(kind, name)
        found = body["status"].get("conditions", ())
        return {each["type"]: each for each in found if each["observedGeneration"] == body["metadata"]["generation"]}

    def wait(self, name, condition="Ready", reason=None, kind="experiment", seconds=90):
        def holds():
            found = self.conditions(name, kind)[condition]
            assert found["status"] == "True", found
            assert reason in (None, found["reason"]), found
            return found

        return eventually(holds, seconds)

    def results(self, name):
        return json.loads(self.get("configmap", f"{name}-results")["data"]["results.json"])

    def finished_run(self, name, run):
        eventually(lambda: self.get("experiment", name)["status"]["run"] == run)
        self.wait(name, "Complete")
        return self.results(name)

    def warnings(self, name):
        events = self.all("events", f"--field-selector=involvedObject.name={name},type=Warning")
        return {event["reason"] for event in events}

    def serve(self, name, script, *arguments):
        """Runs a script that listens on port 8080, and gives its address."""
        volumes, mounts = [{"name": "code", "configMap": {"name": name}}], [{"name": "code", "mountPath": "/code"}]
        pod = restricted_pod(name, ["python", "/code/main.py", *arguments], volumes, mounts)
        pod["metadata"]["labels"] = {"app": name}
        pod["spec"]["containers"][0]["readinessProbe"] = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
        service = manifest("Service", name, "v1", spec={"selector": {"app": name}, "ports": [{"port": 8080}]})
        self.apply(config_map(name, {"main.py": script}), pod, service)
        self.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=90s")
        return f"http://{name}.{self.name}.svc:8080"

    def calls(self, service):
        """How many requests a stub model has had."""
        path = f"/api/v1/namespaces/{self.name}/services/{service}:8080/proxy/stats"
        return json.loads(kubectl("get", "--raw", path))["calls"]
