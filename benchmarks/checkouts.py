"""Compares the CPU that `bakeoff run` uses here with what it uses in another installation, such as the last release.

usage: python -m benchmarks.checkouts OTHER_BAKEOFF [--rounds N] [--only KIND]...

OTHER_BAKEOFF is the other's `bakeoff` program. The two take turns, each with an empty store, after one round that is
not counted. CPU is user and system time, with that of child processes and without the stub model's. The cost of an
added case is the difference from a run of a tenth of the cases, over the difference in cases.
"""

import argparse
import compileall
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.interfaces import BAKEOFF, ROOT, timed
from tests.e2e.cluster import manifest

VERDICT = json.dumps({"reason": "", "verdict": "yes"})
PARAGRAPH = "The parcel came on Tuesday, two days late, and the box was dented; what it held was unharmed. " * 6


def kinds(url):
    """Each kind's number of cases, its variant and its check. Half of the answers to `exact` are right."""
    chat = {"chat": {"model": "openai/stub", "baseUrl": url, "prompt": "Classify: {{ review }}"}}
    paragraph = {"recorded": {"column": "paragraph"}}
    return {
        "start": (1, chat, {"exact": {}}),
        "chat": (2000, chat, {"exact": {}}),
        "recorded": (20_000, {"recorded": {"column": "answer"}}, {"exact": {}}),
        "python": (2000, {"python": {"function": "app:answer"}}, {"exact": {}}),
        "contains": (5000, paragraph, {"contains": {}}),
        "fuzzy": (5000, paragraph, {"fuzzy": {}, "expected": "reference"}),
        "judge": (2000, paragraph, {"judge": {"name": "j"}}),
    }


def write(count, variant, check, judge_url):
    with Path("cases.jsonl").open("w") as file:
        for n in range(count):
            row = {"review": f"This is review {n}, about a parcel.", "label": ("positive", "negative")[n % 2]}
            row["answer"] = "positive"
            if variant.get("recorded") == {"column": "paragraph"}:
                row |= {"paragraph": f"{PARAGRAPH}So review {n} is positive.", "reference": f"{n}: {PARAGRAPH}"}
            print(json.dumps(row), file=file)
    Path("app.py").write_text("def answer(case):\n    return 'positive'\n")
    spec = {
        "dataset": {"path": "cases.jsonl", "expected": "label"},
        "variants": [{"name": "a", **variant}],
        "metrics": [{"name": "m", **check}],
        "limits": {"concurrency": 64},
    }
    documents = [manifest("Experiment", "e", spec=spec)]
    if "judge" in check:
        judge = {"model": "openai/stub", "baseUrl": judge_url, "questions": [{"name": "m", "ask": "Is it good?"}]}
        documents.append(manifest("Judge", "j", spec=judge))
    Path("e.yaml").write_text("\n---\n".join(map(json.dumps, documents)))


def cpu(program):
    with tempfile.TemporaryDirectory() as store:
        return timed(program, "run", "e.yaml", BAKEOFF_STORE=store).cpu


def compared(other, this):
    return f"{other:.3f} | {this:.3f} | {this / other:.2f}"


@contextlib.contextmanager
def stub(reply):
    command = [sys.executable, ROOT / "tests/stub_model.py", "127.0.0.1", "0", "--reply", reply]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("other", type=lambda path: Path(path).absolute())
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", action="append", choices=kinds(""))
    given = parser.parse_args()
    for package in (
        "client",
        "core",
        "llm",
        "runners",
        "views",
    ):  # As pip does, and as Python may have been told not to.
        compileall.compile_dir(ROOT / package, quiet=1)
    with (
        stub("positive") as url,
        stub(VERDICT) as judge_url,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
    ):
        print("| kind | cases | other, CPU s | this | ratio | an added case: other, ms | this | ratio | load |")
        print("|---" * 9 + "|")
        for name in given.only or kinds(url):
            count, variant, check = kinds(url)[name]
            sizes, rounds = [count, count // 10] if count > 1 else [count], []
            for _ in range(given.rounds + 1):
                rounds.append([])
                for size in sizes:
                    write(size, variant, check, judge_url)
                    rounds[-1] += cpu(given.other), cpu(BAKEOFF)
            other, this, *small = map(median, zip(*rounds[1:], strict=True))
            added = "| |"
            if small:
                per_case = 1000 / (count - sizes[1])
                added = compared((other - small[0]) * per_case, (this - small[1]) * per_case)
            print(f"| {name} | {count:,} | {compared(other, this)} | {added} | {os.getloadavg()[0]:.1f} |", flush=True)
