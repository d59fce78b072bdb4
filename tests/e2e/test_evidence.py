"""Whose the evidence is, who may drive the store, and what counts as the last release."""

import json
import subprocess
import sys

from tests.e2e.cluster import HOME, Namespace, kubectl, manifest

OPERATOR = ("-n", HOME, "exec", "deployment/bakeoff-operator", "--", "python")
AT_LEAST = {"metric": "accuracy", "atLeast": 0.5}
# It stands for a lost store, and leaves other tests' evidence alone.
FORGET = """
import os, sys
from bakeoff_core.store import Store, schema
with Store(os.environ["BAKEOFF_STORE"]) as store, store.write() as db:
    db.execute(schema.experiments.delete().filter_by(namespace=sys.argv[1]))
"""


def release(quality):
    right = {"good": 10, "worse": 6}[quality]
    cases = [{"id": f"c{n}", "word": f"w{n}", "said": "yes" if n < right else "no", "answer": "yes"} for n in range(10)]
    released = {"name": "released", "recorded": {"run": "lastPassed", "ifNone": "skip"}}
    rules = [AT_LEAST, {"metric": "accuracy", "maxRegression": 0.1}]
    spec = {
        "dataset": {"expected": "answer", "cases": cases},
        "variants": [released, {"name": "candidate", "recorded": {"column": "said"}}],
        "baseline": "released",
        "metrics": [{"name": "accuracy", "exact": {}}],
        "gate": {"candidate": "candidate", "confidence": 0.5, "rules": rules},
    }
    return manifest("Experiment", "app", spec=spec)


def bakeoff(namespace, *arguments):
    command = [sys.executable, "-m", "bakeoff", *arguments, "-n", namespace.name]
    return subprocess.run(command, text=True, capture_output=True)


def test_neither_an_override_nor_a_lost_store_lets_a_worse_release_pass(namespace, tmp_path):
    def verdict(*arguments):
        done = bakeoff(namespace, *arguments, "--wait", "--timeout", "120s", "--output", "json")
        assert done.stdout, done.stderr
        return json.loads(done.stdout)["verdict"]

    for quality in ("good", "worse"):
        (tmp_path / f"{quality}.yaml").write_text(json.dumps(release(quality)))
    assert verdict("apply", tmp_path / "good.yaml") == "Passed"
    assert verdict("apply", tmp_path / "worse.yaml", "--set", f"gate.rules={json.dumps([AT_LEAST])}") == "Passed"
    assert verdict("rerun", "app", "--keep") == "Passed"
    assert verdict("apply", tmp_path / "worse.yaml") == "Failed"
    kubectl(*OPERATOR, "-c", FORGET, namespace.name)
    assert verdict("rerun", "app") == "Inconclusive"


def test_a_new_namespace_of_an_old_name_reads_nothing_until_it_adopts():
    old = Namespace()
    old.apply(release("good"))
    old.wait("app")
    uid = old.get("namespace", old.name)["metadata"]["uid"]
    assert "c7" in bakeoff(old, "cases", "app").stdout
    kubectl("delete", "namespace", old.name, "--timeout=120s")
    with Namespace(old.name) as new:
        refused = bakeoff(new, "cases", "app")
        assert (refused.returncode, refused.stdout) == (2, "")
        assert f"{old.name}.{uid}" in kubectl(*OPERATOR, "-m", "bakeoff_operator.adopt").split()
        kubectl(*OPERATOR, "-m", "bakeoff_operator.adopt", f"{old.name}.{uid}")
        assert "c7" in bakeoff(new, "cases", "app").stdout
        new.apply(release("worse"))
        new.wait("app", "Stalled", "GateFailed")
