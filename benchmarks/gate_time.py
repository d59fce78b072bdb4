"""How long a gate takes with a model that answers in 200 ms and 64 calls in flight, start-up included.

usage: python -m benchmarks.gate_time [CASES [PROMPTFOO]]

PROMPTFOO is the path of that program, which then gets the same cases and prompts. Its `node` must be on PATH.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.stub_model import StubModel

LATENCY, IN_FLIGHT = 0.2, 64
NO_WORSE = {"metric": "correct", "maxRegression": 0.02}
# A mean token count is judged only at the last look, so this gate takes every look and never stops early.
TO_THE_END = [NO_WORSE, {"metric": "tokens", "atMost": 1000}]


def answer(request):
    """The prompt `worse` gets every fifth case wrong."""
    prompt, number = request.prompt.split()
    return "no" if prompt == "worse" and int(number) % 5 == 0 else "yes"


def bakeoff(stub, folder, candidate, rules, *options):
    model = {"model": "openai/gpt-4o-mini", "baseUrl": stub.url}
    spec = {
        "dataset": {"path": "cases.csv", "expected": "expected"},
        "variants": [{"name": name, "chat": model | {"prompt": name + " {{ n }}"}} for name in ("old", candidate)],
        "metrics": [{"name": "correct", "exact": {}}],
        "gate": {"rules": rules},
        "limits": {"concurrency": IN_FLIGHT},
    }
    manifest = {"apiVersion": "bakeoff.dev/v1alpha1", "kind": "Experiment", "metadata": {"name": "gate"}, "spec": spec}
    (folder / "gate.yaml").write_text(json.dumps(manifest))
    seconds, printed = timed(
        [Path(sys.executable).with_name("bakeoff"), "run", "gate.yaml", "-o", "json", *options], folder
    )
    card = json.loads(printed)
    return seconds, f"{card['verdict']}. {card['message']}".strip()


def promptfoo(stub, folder, program):
    config = {
        "prompts": ["old {{n}}", "worse {{n}}"],
        "providers": [{"id": "openai:chat:gpt-4o-mini", "config": {"apiBaseUrl": stub.url}}],
        "defaultTest": {"assert": [{"type": "equals", "value": "{{expected}}"}]},
        "tests": "file://cases.csv",
    }
    (folder / "promptfoo.json").write_text(json.dumps(config))
    quiet = {f"PROMPTFOO_DISABLE_{what}": "1" for what in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")}
    # It reports "telemetry disabled" to its makers even so: have the stub refuse that.
    quiet |= {"HTTPS_PROXY": stub.origin, "NO_PROXY": "127.0.0.1"}
    options = ["-j", str(IN_FLIGHT), "--no-cache", "--no-table", "--no-progress-bar", "--no-share"]
    seconds, printed = timed([program, "eval", "-c", "promptfoo.json", *options], folder, **quiet)
    return seconds, " ".join(line.strip() for line in printed.splitlines() if "passed" in line or "failed" in line)


def timed(command, folder, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "OPENAI_API_KEY": "unused", **variables}
    began = time.perf_counter()
    ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    return time.perf_counter() - began, ended.stdout


def main(cases="5000", program=None):
    rows = {
        "20 points worse": (bakeoff, "worse", [NO_WORSE]),
        "20 points worse, with `--all-cases`": (bakeoff, "worse", [NO_WORSE], "--all-cases"),
        "To the last look": (bakeoff, "same", TO_THE_END),
        "To the last look, with `--all-cases`": (bakeoff, "same", TO_THE_END, "--all-cases"),
    }
    if program:
        rows["20 points worse, in promptfoo"] = (promptfoo, program)
    print("| Gate | Seconds | Calls | Result |\n|---|---|---|---|")
    for name, (run, *arguments) in rows.items():
        with StubModel(answer, delay=LATENCY, record=False) as stub, tempfile.TemporaryDirectory() as folder:
            Path(folder, "cases.csv").write_text("n,expected\n" + "".join(f"{n},yes\n" for n in range(int(cases))))
            seconds, result = run(stub, Path(folder), *arguments)
            print(f"| {name} | {seconds:.1f} | {stub.calls:,} | {result} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
