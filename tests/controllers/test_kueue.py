"""Jobs and RayJobs that wait in a queue of Kueue's."""

import base64
import subprocess

import pytest

from bakeoff_core import kubeyaml
from tests.controllers.programs import applied, built, crds_of, free_port, running, wait_for
from tests.e2e.cluster import Namespace, echo_spec, eventually, kubectl, manifest

API = "kueue.x-k8s.io/v1beta2"
WEBHOOKS = ("job", "rayjob", "raycluster", "pod", "workload")


def webhooks(port, certificate, namespace):
    """Kueue's own, for this namespace alone."""
    found = kubeyaml.load_all(built("kueue.webhooks.yaml").read_text(), "webhooks")
    for each in found:
        each["webhooks"] = [hook for hook in each["webhooks"] if hook["name"][1:].partition(".")[0] in WEBHOOKS]
        for hook in each["webhooks"]:
            url = f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
            hook["clientConfig"] = {"url": url, "caBundle": base64.b64encode(certificate.read_bytes()).decode()}
            hook["namespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}}
    return {"apiVersion": "v1", "kind": "List", "items": found}


@pytest.fixture(scope="module")
def queueing(kuberay, tmp_path_factory):
    """A namespace with the queue `evals`."""
    program, folder, port = built("kueue"), tmp_path_factory.mktemp("kueue"), free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=kueue"
    subprocess.run([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True)
    settings = {
        "apiVersion": f"config.{API}",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(folder)},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
        "featureGates": {"VisibilityOnDemand": False},
        "integrations": {"frameworks": ["batch/job", "ray.io/rayjob", "ray.io/raycluster", "pod"]},
    }
    (folder / "config.yaml").write_text(kubeyaml.dump(settings))
    # It also wants a certificate at a fixed path.
    mounts = ("--dev-bind", "/", "/", "--tmpfs", "/etc", "--bind", folder, "/etc/kueue/metrics/certs")
    room = [{"name": "cpu", "nominalQuota": 2}, {"name": "memory", "nominalQuota": "8Gi"}]
    groups = [{"coveredResources": ["cpu", "memory"], "flavors": [{"name": "any", "resources": room}]}]
    with (
        crds_of("kueue"),
        running("bwrap", "--die-with-parent", *mounts, program, f"--config={folder}/config.yaml"),
        applied("-f-", given=manifest("ResourceFlavor", "any", API)),
        applied(
            "-f-", given=manifest("ClusterQueue", "all", API, spec={"namespaceSelector": {}, "resourceGroups": groups})
        ),
    ):
        wait_for(port)
        namespace = Namespace()
        with applied("-f-", given=webhooks(port, folder / "tls.crt", namespace)):
            namespace.apply(manifest("LocalQueue", "evals", API, spec={"clusterQueue": "all"}))
            yield namespace
            kubectl("delete", "namespace", namespace.name, "--timeout=180s")


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("name", "ray", "cases"), [("job", None, 100), ("rayjob", {"workers": 1, "cpus": 0.1}, 220)])
def test_work_waits_for_its_turn_and_goes_on_after_it_is_preempted(queueing, slow_echo, name, ray, cases):
    """Ray's pods work on through their 30 s of grace, so their run must last longer than that."""

    def set_queue(policy):
        queueing.patch("clusterqueue", "all", {"spec": {"stopPolicy": policy}})

    def waits():
        assert "evals" in queueing.wait(name, "Reconciling", "Queued")["message"]
        eventually(lambda: not queueing.all("pods", f"-lbakeoff.dev/experiment={name}"), 120)
        [workload] = queueing.all(name, f"-lbakeoff.dev/experiment={name}")
        return workload["metadata"]["uid"]

    set_queue("Hold")
    runner = {"pod": {"labels": {"kueue.x-k8s.io/queue-name": "evals"}}} | ({"ray": ray} if ray else {})
    queueing.experiment(name, echo_spec(slow_echo, cases, runner=runner, limits={"concurrency": 1}))
    first = waits()
    set_queue("None")
    eventually(lambda: not queueing.get("bexp", name)["status"]["progress"].startswith("0/"), 300)
    set_queue("HoldAndDrain")
    assert waits() == first
    set_queue("None")
    queueing.wait(name, seconds=300)
    [result] = queueing.results(name)["results"]
    assert (result["cases"], result["metrics"]["accuracy"]["mean"], queueing.warnings(name)) == (cases, 1, set())
