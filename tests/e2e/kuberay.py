"""A stand-in for KubeRay's controller, for a cluster that cannot pull it. It makes pods as KubeRay 1.7 does."""

import copy
import gzip
import json
import secrets
import subprocess
from datetime import UTC, datetime

from tests.e2e.cluster import eventually, kubectl, manifest

CRDS = ("rayjobs.ray.io", "rayclusters.ray.io")
# Runs in the head pod, and calls the Jobs API as the controller would.
JOBS_API = """
import os, sys, urllib.request
headers = {"Authorization": "Bearer " + os.environ["RAY_AUTH_TOKEN"], "Content-Type": "application/json"}
body = sys.argv[2].encode() if sys.argv[2:] else None
request = urllib.request.Request("http://127.0.0.1:8265/api/jobs/" + sys.argv[1], body, headers)
print(urllib.request.urlopen(request).read().decode())
"""


def is_installed():
    return bool(kubectl("get", "deployments", "-A", "-oname", "-lapp.kubernetes.io/name=kuberay-operator"))


def install_crds(folder):
    """The real RayJob, and a RayCluster that is only a link in the chain of owners."""
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "ray.io",
        "scope": "Namespaced",
        "names": {"kind": "RayCluster", "plural": "rayclusters"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": anything}],
    }
    kubectl("create", "-f-", given=manifest("CustomResourceDefinition", CRDS[1], "apiextensions.k8s.io/v1", spec=spec))
    crd = gzip.decompress((folder / "rayjobs-crd.yaml.gz").read_bytes())
    subprocess.run(["kubectl", "create", "-f-"], input=crd, check=True)
    eventually(lambda: kubectl("wait", "--for=condition=Established", "crd", *CRDS))


def remove_crds():
    kubectl("delete", "crd", "--ignore-not-found", *CRDS)


def _stamp(milliseconds):
    return datetime.fromtimestamp(milliseconds / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Controller:
    """Of one RayJob. The test calls each step."""

    def __init__(self, namespace, job):
        self._namespace, self._job, self._spec = namespace, job, job["spec"]["rayClusterSpec"]
        self._name = f"{job['metadata']['name']}-{secrets.token_hex(2)}"
        self._head = f"{self._name}-head"
        self._address = f"{self._head}.{namespace.name}.svc.cluster.local:6379"

    def start(self):
        self._cluster = self._create(manifest("RayCluster", self._name, "ray.io/v1", spec=self._spec), self._job)
        self._set_status(jobDeploymentStatus="Initializing", rayClusterName=self._name)
        self._create(manifest("Secret", self._name, "v1", stringData={"auth_token": secrets.token_hex()}))
        selector = {"ray.io/cluster": self._name, "ray.io/node-type": "head"}
        service = {"clusterIP": "None", "selector": selector, "publishNotReadyAddresses": True}
        self._create(manifest("Service", self._head, "v1", spec=service))
        self._add_pod(self._head, "head", self._spec["headGroupSpec"], {"dashboard-host": "0.0.0.0"})
        self._wait_until_ready()
        [workers] = self._spec["workerGroupSpecs"]
        for _ in range(workers["replicas"]):
            self._add_pod(f"{self._name}-{secrets.token_hex(2)}", "worker", workers, {"address": self._address})
        self._wait_until_ready()
        self._call("", json.dumps({"entrypoint": self._job["spec"]["entrypoint"], "submission_id": "job"}))
        self._set_status(jobDeploymentStatus="Running", jobStatus="RUNNING")

    def finish(self, seconds=120):
        """Waits for the driver's end, and copies it to the RayJob."""
        info = eventually(lambda: (found := json.loads(self._call("job")))["end_time"] and found, seconds)
        failed = info["status"] == "FAILED"
        self._set_status(
            jobDeploymentStatus="Failed" if failed else "Complete",
            jobStatus=info["status"],
            reason="AppFailed" if failed else "",
            message=info["message"],
            endTime=_stamp(info["end_time"]),
            rayJobInfo={"startTime": _stamp(info["start_time"]), "endTime": _stamp(info["end_time"])},
        )

    def _set_status(self, **status):
        patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": status})]
        self._namespace.kubectl("patch", "rayjob", self._job["metadata"]["name"], *patch)

    def _call(self, *arguments):
        command = ["exec", self._head, "--", "python", "-c", JOBS_API, *arguments]
        return eventually(lambda: self._namespace.kubectl(*command))

    def _wait_until_ready(self):
        self._namespace.kubectl(
            "wait", "--for=condition=Ready", "pod", f"-lray.io/cluster={self._name}", "--timeout=2m"
        )

    def _create(self, body, owner=None):
        owner = owner or self._cluster
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
        body["metadata"]["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
        return json.loads(self._namespace.kubectl("create", "-f-", "-ojson", given=body))

    def _add_pod(self, name, role, group, params):
        pod = {"apiVersion": "v1", "kind": "Pod"} | copy.deepcopy(group["template"])
        pod["metadata"]["name"] = name
        pod["metadata"]["labels"] |= {"ray.io/cluster": self._name, "ray.io/node-type": role}
        [container] = pod["spec"]["containers"]
        params = params | {"metrics-export-port": 8080, "dashboard-agent-listen-port": 52365} | group["rayStartParams"]
        flags = ["--head"] * (role == "head") + ["--block", *(f"--{key}={value}" for key, value in params.items())]
        steps = [*container.get("command", ()), f"ulimit -n 65536; ray start {' '.join(flags)}"]
        container["command"], container["args"] = ["/bin/bash", "-c", "--"], [" && ".join(steps)]
        container["env"] += [
            {"name": "RAY_ADDRESS", "value": self._address if role == "worker" else "127.0.0.1:6379"},
            {"name": "RAY_AUTH_MODE", "value": self._spec["authOptions"]["mode"]},
            {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": {"name": self._name, "key": "auth_token"}}},
        ]
        if role == "worker":
            shared = {key: container[key] for key in ("image", "env", "securityContext", "volumeMounts")}
            wait = ["/bin/bash", "-c", f"until ray health-check --address {self._address}; do sleep 5; done"]
            pod["spec"]["initContainers"] = [copy.deepcopy(shared) | {"name": "wait-gcs-ready", "command": wait}]
        probe = {"httpGet": {"path": "/api/healthz", "port": 52365}, "periodSeconds": 1, "timeoutSeconds": 5}
        container["readinessProbe"] = probe
        container["volumeMounts"].append({"name": "shared-mem", "mountPath": "/dev/shm"})
        pod["spec"]["volumes"].append({"name": "shared-mem", "emptyDir": {"medium": "Memory"}})
        self._create(pod)
