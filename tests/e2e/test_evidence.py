"""Whose the evidence is, who may drive the store, and what counts as the last release."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, suppress

from aiohttp.test_utils import unused_port

from tests.e2e.cluster import HOME, Namespace, eventually, kubectl, manifest
from tests.operator.test_leading import stopped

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
    return subprocess.run(["bakeoff", *arguments, "-n", namespace.name], text=True, capture_output=True)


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


def test_after_postgres_restarts_only_one_of_two_operators_goes_on(namespace, new_postgres, tmp_path):
    location = new_postgres()

    def start(name):
        port, log = unused_port(), tmp_path / name
        settings = {"url": "http://unused", "namespace": namespace.name, "apiPort": unused_port(), "metricsPort": port}
        variables = os.environ | {"BAKEOFF_STORE": location, "BAKEOFF_SETTINGS": json.dumps(settings)}
        command, stderr = [sys.executable, "-m", "bakeoff_operator"], stack.enter_context(log.open("w"))
        process = stack.enter_context(subprocess.Popen(command, env=variables, stderr=stderr))
        stack.callback(process.kill)

        def is_ready():
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz", timeout=5):
                return True

        return process, is_ready, log

    with ExitStack() as stack:
        first, first_is_ready, first_log = start("first")
        eventually(first_is_ready)
        _, second_is_ready, second_log = start("second")
        eventually(lambda: "Waiting for another operator" in second_log.read_text())
        first.send_signal(signal.SIGSTOP)  # So that the second wins the race.
        with stopped(location):
            assert not second_is_ready()
        eventually(second_is_ready)
        first.send_signal(signal.SIGCONT)
        assert first.wait(30) == 1
        assert first_log.read_text().endswith("Another operator has taken over the store. This one stops.\n")
