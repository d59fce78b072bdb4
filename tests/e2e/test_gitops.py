"""What pipelines read from an Experiment, also while the operator is down, upgraded or removed."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from bakeoff.local import loading
from bakeoff_core import kubeyaml
from tests.client.test_gitops import EXAMPLES, argo_health, read
from tests.e2e.cluster import HOME, Namespace, config_map, echo_spec, kubectl, manifest, scale_operator
from tests.e2e.test_commands import ALONE, FAILS, PASSES, Project

CHART = Path(__file__).parents[2] / "charts" / "bakeoff"
STEP = EXAMPLES / "step" / "wait.sh"


@pytest.fixture
def project(tmp_path, namespace):
    return Project(tmp_path / "app", namespace)


def helm(*arguments, given=None):
    return subprocess.check_output(["helm", "-n", HOME, *arguments], input=given, text=True)


def flux_health(resource):
    """The rules of Flux's kstatus for a kind that it does not know. The first that matches counts."""
    status = resource.get("status", {})
    if status.get("observedGeneration", resource["metadata"]["generation"]) != resource["metadata"]["generation"]:
        return "InProgress"
    conditions = [(each["type"], each["status"]) for each in status.get("conditions", ())]
    for condition in conditions:
        if condition in (("Reconciling", "True"), ("Stalled", "True")):
            return "InProgress" if condition[0] == "Reconciling" else "Failed"
    return "InProgress" if {("Ready", "False"), ("Ready", "Unknown")} & set(conditions) else "Current"


def rollout_goes_on(project, version):
    """Runs the analysis's containers in turn, each with a short timeout."""
    pod = read("rollouts/analysis.yaml")[0]["spec"]["metrics"][0]["provider"]["job"]["spec"]["template"]["spec"]
    for container in (*pod["initContainers"], *pod["containers"]):
        filled = json.dumps(container["args"]).replace("{{args.experiment}}", "quickstart")
        arguments = json.loads(filled.replace("{{args.version}}", version))
        identity = f"--as=system:serviceaccount:{project.namespace.name}:{pod['serviceAccountName']}"
        if container["command"] == ["kubectl"]:
            command = ["kubectl", *arguments, "--timeout=2s"]
        else:
            command = ["sh", STEP, arguments[0], "0"]
        if project.call(*command, identity).returncode:
            return False
    return True


def test_an_edited_file_changes_the_experiment_that_kustomize_builds(tmp_path):
    folder = shutil.copytree(EXAMPLES / "gate", tmp_path / "gate")

    def build():
        kubectl("kustomize", folder, "-o", built := tmp_path / "built.yaml")
        config_map, experiment = kubeyaml.load_all(built.read_text(), "built")
        assert experiment["spec"]["files"] == [{"configMap": config_map["metadata"]["name"]}]
        with loading.load([built]) as work:
            assert work.experiments[0].check() == 24
        return experiment["spec"]

    before = build()
    (folder / "prompt.txt").write_text("Which team? {{ ticket }}")
    assert build() != before


def test_a_chart_without_its_crds_does_not_install(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart", ignore=shutil.ignore_patterns("crds"))
    assert "has no files/crds" in subprocess.run(["helm", "template", chart], text=True, capture_output=True).stderr


def test_argo_cd_applies_the_gate_then_runs_the_hook():
    built = kubeyaml.load_all(kubectl("kustomize", EXAMPLES / "argocd"), "built")
    notes = {each["kind"]: each["metadata"]["annotations"] for each in built}
    assert notes.pop("Job") == {"argocd.argoproj.io/hook": "Sync", "argocd.argoproj.io/sync-wave": "-1"}
    assert notes["Experiment"] == notes["ConfigMap"] == notes["Role"] == {"argocd.argoproj.io/sync-wave": "-2"}


def test_an_edit_while_the_operator_is_down_never_reads_as_ready(project):
    def apply(threshold, version):
        variants = (
            f"variants=[{{name: candidate, version: '{version}', python: {{config: {{bm25: true, fragment: 4}}}}}}]"
        )
        gate = f"gate={{rules: [{{metric: accuracy, atLeast: {threshold}}}]}}"
        assert project.call("bakeoff", "apply", "experiment.yaml", "--set", variants, "--set", gate).returncode == 0

    def readings(version):
        resource = project.namespace.get("bexp", "quickstart")
        ready = project.call("kubectl", "wait", "bexp/quickstart", "--for=condition=Ready", "--timeout=2s")
        waited = project.call("bakeoff", "wait", "quickstart", "--timeout", "1s").returncode
        return (
            not ready.returncode,
            flux_health(resource),
            argo_health(resource),
            rollout_goes_on(project, version),
            waited,
        )

    project.namespace.kubectl("apply", "-k", STEP.parent)
    apply(0.7, "1.0")
    project.json("wait", "quickstart", "--timeout", "200s")
    assert readings("1.0") == (True, "Current", "Healthy", True, 0)
    assert not rollout_goes_on(project, "2.0")

    try:
        scale_operator(0)
        assert project.call("bakeoff", "rerun", "quickstart", "--wait", "--timeout", "1s").returncode == 3
        apply(1, "2.0")
        assert project.namespace.get("bexp", "quickstart")["status"]["verdict"] == "Passed"
        assert readings("2.0") == (False, "InProgress", "Progressing", False, 3)
    finally:
        scale_operator(1)

    project.json("wait", "quickstart", "--timeout", "200s", status=1)
    assert readings("2.0") == (False, "Failed", "Degraded", False, 1)


def test_an_edit_that_moves_no_generation_never_reads_as_passed(project, echo):
    namespace = project.namespace
    files = config_map("files", {"prompt.txt": "{{ word }}", "note": "é <&>\n\n"}) | {"binaryData": {"b": "/w=="}}
    judge = {"model": "openai/stub", "baseUrl": echo, "questions": [{"name": "good", "ask": "Is it good?"}]}
    spec = echo_spec(
        echo,
        files=[{"configMap": "files"}],
        variants=[{"name": "right", "chat": {"promptFile": "prompt.txt"}}],
        gate={"confidence": 0.5, "rules": [{"metric": "accuracy", "atLeast": 0.9}]},
        runner={"envFrom": [{"configMapRef": {"name": "later", "optional": True}}]},
    )
    good = {"name": "good", "judge": {"name": "judge"}}
    namespace.apply(files, manifest("Judge", "judge", spec=judge))
    namespace.experiment("gate", spec)
    namespace.experiment("judged", echo_spec(echo, metrics=[good], suspend=True))

    def readings(name, seconds=0):
        waited = project.call("bakeoff", "wait", name, "--timeout", str(seconds or 1))
        return waited.returncode, project.call("sh", STEP, name, str(seconds)).returncode

    assert readings("gate", 90) == (0, 0)
    assert readings("judged", 90) == (3, 1)
    try:
        scale_operator(0)
        namespace.kubectl("annotate", "bexp/gate", "example.com/owner=anyone")
        assert readings("gate") == (0, 0)
        namespace.kubectl("annotate", "bexp/gate", "bakeoff.dev/rerun=now")
        assert readings("gate") == (3, 3)
        namespace.kubectl("annotate", "bexp/gate", "bakeoff.dev/rerun-")
        namespace.apply(config_map("later", {}))
        assert readings("gate") == (3, 3)
        namespace.kubectl("delete", "configmap", "later")
        assert readings("gate") == (0, 0)
        namespace.patch("configmap", "files", {"data": {"prompt.txt": "wrong {{ word }}"}})
        assert readings("gate") == (3, 3)
        namespace.patch("judge", "judge", {"spec": {"temperature": 1}})
        assert readings("judged") == (3, 3)
    finally:
        scale_operator(1)
    assert readings("gate", 90) == (1, 1)


@pytest.mark.timeout(600)
def test_an_upgrade_keeps_results_and_an_uninstall_blocks_no_deletion(tmp_path):
    project = Project(tmp_path / "app", Namespace())  # Deleting it is the test.
    values = helm("get", "values", "bakeoff", "--output=yaml")

    def install(*options):
        helm("upgrade", "--install", "bakeoff", CHART, "--values=-", *options, given=values)
        kubectl("-n", HOME, "rollout", "status", "deployment/bakeoff-operator", "--timeout=120s")

    def evidence():
        return project.json("show", "quickstart"), project.json("cases", "quickstart", "--limit", "100")

    card = project.finish("apply", "experiment.yaml", *ALONE, *PASSES)
    before = evidence()
    try:
        install("--set-string", "podAnnotations.upgraded=yes")
        assert evidence() == before
        # A new gate is decided from the stored results, by the new operator.
        stricter = project.finish("apply", "experiment.yaml", *ALONE, *FAILS, status=1)
        assert [stricter[key] for key in ("run", "spent", "results")] == [
            card[key] for key in ("run", "spent", "results")
        ]

        helm("uninstall", "bakeoff", "--wait")
        assert project.namespace.get("bexp", "quickstart")["status"]["run"] == 1
        kubectl("delete", "namespace", project.namespace.name, "--timeout=120s")
    finally:
        install()
