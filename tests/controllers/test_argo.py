"""The example's hook and health check through Argo CD, and its analysis through Argo Rollouts."""

import json
import os

import pytest

from tests.client.test_gitops import EXAMPLES, read
from tests.controllers.programs import applied, built, crds_of, free_port, running, wait_for
from tests.controllers.repository import BAD, GOOD, model_secret
from tests.e2e.cluster import Namespace, echo_spec, eventually, manifest, restricted_pod

API = "argoproj.io/v1alpha1"


def with_our_image(body):
    return json.loads(json.dumps(body).replace("alpine/kubectl:1.34.1", "bakeoff-kubectl:dev"))


def open_crd(kind):
    """Argo CD's program comes without its CRDs, and needs no schema in them."""
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "argoproj.io",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": anything}],
    }
    return manifest("CustomResourceDefinition", f"{kind.lower()}s.argoproj.io", "apiextensions.k8s.io/v1", spec=spec)


@pytest.fixture
def argocd(tmp_path):
    """The namespace of its application controller."""
    program, redis, repositories = built("argocd").resolve(), free_port(), free_port()
    variables = {
        "ARGOCD_FAKE_IN_CLUSTER": "true",
        "ARGOCD_GPG_ENABLED": "false",
        "ARGOCD_ASK_PASS_SOCK": str(tmp_path / "askpass"),
        "TMPDIR": str(tmp_path),
        "PATH": f"{program.parent}:{os.environ['PATH']}",  # kustomize and redis-server are beside it.
    }

    def component(name, *options):
        shared = (f"--redis=127.0.0.1:{redis}", f"--metrics-port={free_port()}")
        return running(program, *shared, *options, ARGOCD_BINARY_NAME=f"argocd-{name}", **variables)

    crds = {"apiVersion": "v1", "kind": "List", "items": [open_crd("Application"), open_crd("AppProject")]}
    with (
        applied("-f-", given=crds),
        Namespace() as home,
        running("redis-server", "--bind", "127.0.0.1", "--port", str(redis), "--save", "", **variables),
        component("repo-server", "--address=127.0.0.1", "--metrics-address=127.0.0.1", f"--port={repositories}"),
    ):
        settings = manifest("ConfigMap", "argocd-cm", "v1", **read("argocd/argocd-cm.yaml")[0])
        settings["metadata"]["labels"] = {"app.kubernetes.io/part-of": "argocd"}
        secret = manifest("Secret", "argocd-secret", "v1", stringData={"server.secretkey": "for this test"})
        anywhere = {"sourceRepos": ["*"], "destinations": [{"namespace": "*", "server": "*"}]}
        eventually(lambda: home.apply(settings, secret, manifest("AppProject", "default", API, spec=anywhere)) or True)
        wait_for(repositories)
        polling = ("--app-resync=5", "--app-resync-jitter=0")
        with component("application-controller", "-n", home.name, f"--repo-server=127.0.0.1:{repositories}", *polling):
            yield home


@pytest.mark.timeout(900)
def test_a_retried_sync_ships_no_commit_that_failed(argocd, repository, namespace, echo):
    def synced(revision):
        """How the sync of this commit ended, the Experiment's health, and the version that is shipped."""

        def ended():
            argocd.kubectl("annotate", "--overwrite", "application/support", "argocd.argoproj.io/refresh=normal")
            state = argocd.get("application", "support")["status"]["operationState"]
            assert state["syncResult"]["revision"] == revision
            assert "finishedAt" in state, state
            assert state["phase"] != "Running", state
            return state["phase"]

        phase = eventually(ended, 300)
        return phase, namespace.results("support")["verdict"], namespace.get("configmap", "app")["data"]["version"]

    namespace.apply(model_secret(echo))
    repository.write("argocd/hook.yaml", with_our_image(*read("argocd/hook.yaml")))
    repository.write("kustomization.yaml", {"resources": ["argocd", "app/app.yaml"]})
    good = repository.release("1", GOOD)
    retry = {"limit": 2, "backoff": {"duration": "1s"}}
    with repository.served() as url:
        spec = {
            "project": "default",
            "source": {"repoURL": url, "targetRevision": "main", "path": "."},
            "destination": {"server": "https://kubernetes.default.svc", "namespace": namespace.name},
            "syncPolicy": {"automated": {"prune": True}, "syncOptions": ["ApplyOutOfSyncOnly=true"], "retry": retry},
        }
        argocd.apply(manifest("Application", "support", API, spec=spec))
        assert synced(good) == ("Succeeded", "Passed", "1")
        assert synced(repository.release("2", BAD)) == ("Failed", "Failed", "1")
        status = argocd.get("application", "support")["status"]
        assert (status["operationState"]["retryCount"], status["health"]["status"]) == (2, "Degraded")
        assert synced(repository.revert()) == ("Succeeded", "Passed", "1")


@pytest.fixture
def rollouts():
    ports = (f"--metricsPort={free_port()}", f"--healthzPort={free_port()}")
    with crds_of("rollouts-controller"), running(built("rollouts-controller"), "--leader-elect=false", *ports):
        yield


@pytest.mark.timeout(900)
def test_a_rollout_goes_on_only_if_its_own_release_passed(rollouts, namespace, echo):
    def roll_out(version):
        """Gives the phase in which the Rollout ends."""
        pod = restricted_pod("app", ["sleep", "infinity"])["spec"] | {"restartPolicy": "Always"}
        arguments = [{"name": "experiment", "value": "support"}, {"name": "version", "value": version}]
        spec = {
            "selector": {"matchLabels": {"app": "app"}},
            "template": {"metadata": {"labels": {"app": "app", "version": version}}, "spec": pod},
            "strategy": {
                "canary": {
                    "steps": [{"analysis": {"templates": [{"templateName": "bakeoff-gate"}], "args": arguments}}]
                }
            },
        }
        namespace.apply(manifest("Rollout", "app", API, spec=spec))

    def ending():
        rollout = namespace.get("rollout", "app")
        assert rollout["status"]["observedGeneration"] == str(rollout["metadata"]["generation"])
        assert rollout["status"]["phase"] in ("Healthy", "Degraded"), rollout["status"]
        stable = namespace.get("replicaset", f"app-{rollout['status']['stableRS']}")
        return rollout["status"]["phase"], stable["spec"]["template"]["metadata"]["labels"]["version"]

    def gate(version, prompt):
        variants = [{"name": "candidate", "version": version, "chat": {"prompt": prompt}}]
        rules = {"confidence": 0.5, "rules": [{"metric": "accuracy", "atLeast": 0.9}]}
        namespace.experiment("support", echo_spec(echo, variants=variants, gate=rules))

    namespace.kubectl("apply", "-k", EXAMPLES / "step")
    namespace.apply(with_our_image(*read("rollouts/analysis.yaml")))
    roll_out("1")
    assert eventually(ending, 120) == ("Healthy", "1")
    gate("2", "{{ word }}")
    roll_out("2")
    assert eventually(ending, 240) == ("Healthy", "2")
    roll_out("3")  # The Experiment still shows the pass of version 2.
    eventually(lambda: len(namespace.all("analysisruns")) == 2)
    gate("3", "wrong {{ word }}")
    assert eventually(ending, 240) == ("Degraded", "2")
    assert namespace.results("support")["verdict"] == "Failed"
