"""render, apply, wait, rerun and the reading commands, as a user types them."""

import hashlib
import json
import random
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.e2e.cluster import HOME, Namespace, kubectl, manifest

QUICKSTART = Path(__file__).parents[2] / "examples" / "quickstart"
GATE = "gate={candidate: bm25-fragments, rules: [{metric: accuracy, atLeast: %s}]}"
PASSES, FAILS = ("--set", GATE % 0.7), ("--set", GATE % 1)
# One variant is one pod, and the quickest run.
ALONE = ("--set", "variants=[{name: bm25-fragments, python: {config: {bm25: true, fragment: 4}}}]")


@dataclass
class Project:
    """A copy of the quick start, and a namespace to run it in."""

    folder: Path
    namespace: Namespace

    def __post_init__(self):
        shutil.copytree(QUICKSTART, self.folder, ignore=shutil.ignore_patterns(".*"))

    def call(self, program, *arguments):
        command = [program, *arguments, "-n", self.namespace.name]
        return subprocess.run(command, cwd=self.folder, text=True, capture_output=True)

    def json(self, *arguments, status=0):
        done = self.call("bakeoff", *arguments, "--output", "json")
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    def finish(self, *arguments, status=0):
        return self.json(*arguments, "--wait", "--timeout", "200s", status=status)

    def packed(self):
        return {each["metadata"]["name"] for each in self.namespace.all("configmaps", "-lbakeoff.dev/packed-for")}


@pytest.fixture
def project(tmp_path, namespace):
    return Project(tmp_path / "app", namespace)


def test_from_apply_to_rerun(project):
    first = project.finish("apply", "experiment.yaml", *ALONE, *PASSES, "--tag", "v1")
    assert (first["run"], first["verdict"], first["spent"]["evaluated"]) == (1, "Passed", 60)
    assert project.json("show", "quickstart@v1")["results"] == first["results"]

    stricter = project.finish("apply", "experiment.yaml", *ALONE, *FAILS, status=1)
    assert (stricter["run"], stricter["verdict"]) == (1, "Failed")

    assert project.call("bakeoff", "rerun", "quickstart").returncode == 0
    assert project.json("wait", "quickstart", "--timeout", "200s", status=1)["run"] == 2

    before = project.packed()
    (project.folder / "search.py").write_text("def best_article(case, config): return 'none'")
    broken = project.finish("apply", "experiment.yaml", *ALONE, *PASSES, status=1)
    assert (broken["run"], broken["results"][0]["metrics"]["accuracy"]["mean"]) == (3, 0)
    assert len(project.packed()) == len(project.packed() - before) == 1

    assert project.call("bakeoff", "prune", "quickstart", "--keep", "1").returncode == 0
    gone = project.call("bakeoff", "show", "quickstart@2")
    assert gone.returncode == 2, gone.stderr

    [files] = project.packed()
    project.namespace.kubectl("delete", "bexp", "quickstart")
    project.namespace.kubectl("wait", "--for=delete", f"configmap/{files}", "--timeout=60s")


def test_rendered_files_reach_the_pod_unchanged(project):

    blobs = {f"lib/data/{n}.bin": random.Random(n).randbytes(990_000) for n in range(2)}
    blobs |= {"lib/data/page.html": b"<p>&</p>\r\n" * 90_000, "lib/data/empty": b""}
    for name, content in blobs.items():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_bytes(content)
    (project.folder / "lib" / "sums.py").write_text(
        "import hashlib, pathlib\n"
        "def of(case, config): return hashlib.sha256(pathlib.Path(case['file']).read_bytes()).hexdigest()\n"
    )
    rows = "".join(f"{name},{hashlib.sha256(content).hexdigest()}\n" for name, content in blobs.items())
    (project.folder / "my cases.csv").write_text(f"file,sum\n{rows}")
    settings = "dataset={path: my cases.csv, expected: sum}", "variants=[{name: a, python: {function: 'lib.sums:of'}}]"
    command = ["bakeoff", "render", "experiment.yaml", *(f"--set={each}" for each in settings)]
    (project.folder / "rendered.yaml").write_bytes(subprocess.check_output(command, cwd=project.folder))
    project.namespace.kubectl("apply", "--server-side", "-f", project.folder / "rendered.yaml")

    card = project.json("wait", "quickstart", "--timeout", "200s")
    assert card["results"][0]["metrics"]["accuracy"]["mean"] == 1


def test_a_spec_that_only_a_runner_can_refuse_exits_2(project):
    dataset = {"cases": [{"answer": 1}], "expected": "anser"}
    project.namespace.experiment("quickstart", {"dataset": dataset, "variants": [{"name": "a", "anchor": "oracle"}]})
    card = project.json("wait", "quickstart", "--timeout", "200s", status=2)
    assert "Did you mean 'answer'" in card["message"]


def test_an_edited_judge_is_never_answered_by_the_old_run(project):
    def apply(ask):
        spec = {
            "model": "openai/smollm2",
            "baseUrl": "http://127.0.0.1:9/v1",
            "maxTokens": 1,
            "questions": [{"name": "ok", "ask": ask}],
        }
        (project.folder / "judge.yaml").write_text(json.dumps(manifest("Judge", "j", spec=spec)))
        # It judges only an earlier run that does not exist, so it is never called.
        metrics = "metrics=[{name: accuracy, exact: {}}, {name: ok, judge: {name: j}, variants: [old]}]"
        variants = "variants=[{name: a, anchor: oracle}, {name: old, recorded: {run: v0, ifNone: skip}}]"
        return project.finish("apply", "experiment.yaml", "judge.yaml", "--set", metrics, "--set", variants)

    first = apply("Fine?")["run"]
    assert apply("Fine?")["run"] == first
    assert apply("Good?")["run"] > first


def test_the_operator_is_not_root_and_has_no_litellm():
    program = "import importlib.util as u, os; print(os.getuid() > 0, u.find_spec('litellm'))"
    printed = kubectl("exec", "-n", HOME, "deployment/bakeoff-operator", "--", "python", "-c", program)
    assert printed.split() == ["True", "None"]
