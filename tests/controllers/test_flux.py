"""The example's Kustomizations and our chart, through Flux's controllers."""

import shutil
from contextlib import ExitStack

import pytest

from bakeoff_core import kubeyaml
from tests.client.test_gitops import read
from tests.controllers.programs import built, crds_of, free_port, running
from tests.controllers.repository import BAD, GOOD, model_secret
from tests.e2e.cluster import HOME, Namespace, echo_spec, eventually, kubectl, manifest
from tests.e2e.test_gitops import CHART, helm

NO_PORTS = ("--metrics-addr=0", "--health-addr=0")


@pytest.fixture
def flux(repository, tmp_path):
    """Starts the source controller and another, and gives a namespace with the repository as its source."""
    address, storage = f"127.0.0.1:{free_port()}", tmp_path / "artifacts"
    storage.mkdir()
    serving = (f"--storage-path={storage}", f"--storage-addr={address}", f"--storage-adv-addr={address}")
    with ExitStack() as stack:

        def start(name):
            programs = {"source-controller": serving, name: ("--requeue-dependency=2s",)}
            for each in programs:
                stack.enter_context(crds_of(each))
            for each, options in programs.items():
                stack.enter_context(running(built(each), *NO_PORTS, *options))
            home = Namespace()
            stack.callback(kubectl, "delete", "namespace", home.name, "--timeout=180s")  # Flux holds finalizers.
            source = {"url": stack.enter_context(repository.served()), "ref": {"branch": "main"}, "interval": "2s"}
            home.apply(manifest("GitRepository", "flux-system", "source.toolkit.fluxcd.io/v1", spec=source))
            return home

        yield start


def readiness(home, kind, name):
    return home.conditions(name, kind)["Ready"]


@pytest.mark.timeout(900)
def test_a_good_commit_ships_a_bad_one_is_held_and_its_revert_ships(flux, repository, namespace, echo):
    namespace.apply(model_secret(echo))
    good = repository.release("1", GOOD)
    home = flux("kustomize-controller")
    for each in read("flux/kustomizations.yaml"):
        del each["metadata"]["namespace"]
        home.apply(each | {"spec": each["spec"] | {"targetNamespace": namespace.name}})

    def shipped():
        revision = home.get("kustomization", "support-app")["status"]["lastAppliedRevision"]
        return revision.rpartition(":")[2], namespace.get("configmap", "app")["data"]["version"]

    def is_held():
        gate, app = (readiness(home, "kustomization", name) for name in ("support-gate", "support-app"))
        return (gate["reason"], app["reason"]) == ("HealthCheckFailed", "DependencyNotReady")

    eventually(lambda: shipped() == (good, "1"), 240)
    assert namespace.results("support")["verdict"] == "Passed"

    repository.release("2", BAD)
    eventually(is_held, 240)
    assert (namespace.results("support")["verdict"], shipped()) == ("Failed", (good, "1"))

    reverted = repository.revert()
    eventually(lambda: shipped() == (reverted, "1"), 240)
    card = namespace.results("support")
    assert (card["run"], card["verdict"], card["spent"]["calls"]) == (3, "Passed", 0)


@pytest.mark.timeout(900)
def test_the_chart_brings_its_crds_to_an_empty_cluster(flux, repository, echo):
    def crds():
        return [name for name in kubectl("get", "crds", "-oname").split() if name.endswith(".bakeoff.dev")]

    shutil.copytree(CHART, repository.folder / "chart", symlinks=True)
    repository.commit()
    home, before, values = flux("helm-controller"), crds(), helm("get", "values", "bakeoff", "--output=yaml")
    spec = {
        "chart": {"spec": {"chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}},
        "releaseName": "bakeoff",
        "targetNamespace": HOME,
        "storageNamespace": HOME,
        "interval": "10m",
        "values": next(iter(kubeyaml.load_all(values, "values")), None) or {},
    }
    try:
        helm("uninstall", "bakeoff", "--wait")
        kubectl("delete", *before)
        home.apply(manifest("HelmRelease", "bakeoff", "helm.toolkit.fluxcd.io/v2", spec=spec))
        home.wait("bakeoff", kind="helmrelease", seconds=300)
        assert crds() == before
        with Namespace() as namespace:
            namespace.experiment("first", echo_spec(echo))
            namespace.wait("first", seconds=180)
    finally:
        home.kubectl("delete", "helmrelease", "bakeoff", "--ignore-not-found")
        kubectl("delete", "--ignore-not-found", *before)  # Or Flux would still manage their fields.
        helm("upgrade", "--install", "bakeoff", CHART, "--values=-", "--wait", given=values)
