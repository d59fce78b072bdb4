"""The CPU that bakeoff adds to an app's own model call by seeing it, beside what Inspect's agent bridge adds.

usage: python benchmarks/peers/run.py install
       python -m benchmarks.seen [ROUNDS]

Each setup answers the same cases twice, with few calls to a case and with many. The difference in the CPU of all its
processes, divided by the difference in calls, is the cost of one call, without start-up or the cost of a case.
"""

import ctypes
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from statistics import median

from benchmarks.peers.run import HOME, TASKS, row
from tests.stub_model import StubModel

FEW, MANY = 1, 11  # Calls to a case.
CASES = {"alone": 512, "bakeoff": 512, "inspect": 64, "bridge": 64}  # A small difference needs more of them.
MOST_MS, MOST_SHARE = 0.5, 0.5
PR_SET_CHILD_SUBREAPER = 36
INSPECT = [HOME / "inspect/bin/python", "seen_inspect.py"]
SETUPS = {
    "alone": [sys.executable, "seen_app.py"],
    "bakeoff": [sys.executable, "-m", "bakeoff", "run", "experiment.yaml", "--output", "json"],
    "inspect": INSPECT,
    "bridge": [*INSPECT, "bridge"],
}
EXPERIMENT = {
    "apiVersion": "bakeoff.dev/v1alpha1",
    "kind": "Experiment",
    "metadata": {"name": "seen"},
    "spec": {
        "dataset": {"cases": [{"n": n, "answer": "Here."} for n in range(CASES["bakeoff"])], "expected": "answer"},
        # With a version, each reply is also stored for reuse, as a hosted model's is.
        "variants": [{"name": "app", "version": "1", "python": {"function": "seen_app:answer"}}],
        "metrics": [{"name": "right", "exact": {}}],
        "limits": {"concurrency": 64},
    },
}


def cpu_of_children():
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_seconds(setup, calls, stub):
    with tempfile.TemporaryDirectory() as folder:
        for script in TASKS.glob("seen_*.py"):
            shutil.copy(script, folder)
        Path(folder, "experiment.yaml").write_text(json.dumps(EXPERIMENT))
        environment = {"PATH": os.defpath, "HOME": folder, "DO_NOT_TRACK": "1"}
        environment |= {"CASES": str(CASES[setup]), "CALLS": str(calls)}
        environment |= {"OPENAI_BASE_URL": stub.url, "OPENAI_API_KEY": "unused"}
        stub.calls = stub.input_tokens = stub.output_tokens = 0
        before = cpu_of_children()
        done = subprocess.run(SETUPS[setup], cwd=folder, env=environment, capture_output=True, text=True)
        assert (done.returncode, stub.calls) == (0, CASES[setup] * calls), done.stderr
        assert setup != "bakeoff" or json.loads(done.stdout)["spent"]["tokens"] == stub.tokens, "The calls were unseen."
        return cpu_of_children() - before


def ms_a_call(setup, stub):
    more = cpu_seconds(setup, MANY, stub) - cpu_seconds(setup, FEW, stub)
    return 1000 * more / (CASES[setup] * (MANY - FEW))


def main(rounds=5):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # So a process that outlives its parent is counted too.
    with StubModel("Here.", record=False) as stub:
        # They take turns, so that a slow minute slows them all.
        measured = [{setup: ms_a_call(setup, stub) for setup in SETUPS} for _ in range(int(rounds))]
    row("harness", "CPU ms a call, unseen", "seen", "added", "added in each round", header=True)
    added = {}
    for name, unseen, seen in (("bakeoff", "alone", "bakeoff"), ("Inspect", "inspect", "bridge")):
        differences = [each[seen] - each[unseen] for each in measured]
        added[name] = median(differences)
        medians = [median(each[setup] for each in measured) for setup in (unseen, seen)]
        row(name, *(f"{ms:.2f}" for ms in (*medians, added[name])), ", ".join(f"{ms:.2f}" for ms in differences))
    if added["bakeoff"] > min(MOST_MS, MOST_SHARE * added["Inspect"]):
        sys.exit(f"bakeoff may add {MOST_MS} ms, and {MOST_SHARE:.0%} of what Inspect adds.")


if __name__ == "__main__":
    main(*sys.argv[1:])
