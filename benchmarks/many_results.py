"""Stores many results in one run, and shows the memory and the CPU that each tenth of them takes.

usage: python -m benchmarks.many_results [RESULTS [STORE]]

This process is the operator's coordinator and store. It stands in for ten variants' runners too, whose messages go
through JSON as in a cluster; `benchmarks.cluster results` has real pods. RESULTS is a multiple of 10,000, and
10,000,000 by default. STORE is a folder or a postgresql:// URL, and by default a temporary folder.
"""

import itertools
import resource
import sys
import tempfile
import time

import msgspec
import psutil
import sqlalchemy as sa

from bakeoff_core.coordinator import Coordinator, Setup
from bakeoff_core.records import notes, wire
from bakeoff_core.records.evidence import Case, Output, Result, Score, Snapshot, Usage
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.store import Store, schema

VARIANTS = [f"v{number}" for number in range(10)]
CASES = 1000


def send(live, variant, request):
    caller = wire.Caller(live.id, wire.Pool("evaluate", variant), variant)
    answer = live.handle(caller, msgspec.json.decode(msgspec.json.encode(request), type=wire.AnyRequest))
    return msgspec.json.decode(msgspec.json.encode(answer), type=request.answer)


def start(store, repeats):
    spec = {
        "dataset": {"path": "cases.csv", "expected": "answer"},
        "variants": [{"name": name, "chat": {"model": "openai/stub", "prompt": name}} for name in VARIANTS],
        "metrics": [{"name": "right", "exact": {}}],
        "repeats": repeats,
    }
    live = Coordinator(store).open(Setup("team", "many", ExperimentSpec.model_validate(spec)), reopen_finished=False)
    cases = [Case(str(number), str(number), {"word": f"w{number}"}, {"answer": "yes"}) for number in range(CASES)]
    send(live, "v0", wire.Hello())
    send(live, "v0", wire.AddCases(0, cases))
    send(live, "v0", wire.FinishLoad(Snapshot("cases", CASES, ["word", "answer"])))
    return live


def answered(task):
    """Nine in ten are right. Each has a note, as those of a variant that reports no trajectory do."""
    latency, unknown = 0.2 + task.slot % 97 / 100, {"trajectory": notes.NOT_REPORTED}
    is_right = (task.slot + task.trial) % 10
    output = Output("yes" if is_right else "no", usage=Usage(1, 90, 10, 1e-4), latency=latency, unknown=unknown)
    score = Score(1.0) if is_right else Score(0.0, "expected 'yes'")
    return Result(task.trial, task.slot, output, scores={"right": score})


def fill(live):
    """Yields the number of results after each report."""
    held, done = {variant: [] for variant in VARIANTS}, 0
    for sequence in itertools.count(1):
        for variant, tasks in list(held.items()):
            grant = send(live, variant, wire.Report(variant, sequence, list(map(answered, tasks)), prefetch=500))
            held[variant], done = grant.tasks, done + len(tasks)
            if grant.done:
                del held[variant]
            yield done
        if not held:
            return


def main(total, location):
    with Store(location) as store:
        live = start(store, total // CASES // len(VARIANTS))
        print("| results | seconds | CPU a result, ms | MiB |\n|---|---|---|---|")
        began, cpu, shown = time.perf_counter(), time.process_time(), 0
        for done in fill(live):
            if done * 10 // total > shown * 10 // total:
                card = live.refresh().scorecard  # As the operator does for status.
                each, memory = (time.process_time() - cpu) / (done - shown), psutil.Process().memory_info().rss
                print(
                    f"| {done:,} | {time.perf_counter() - began:.0f} | {each * 1e3:.3f} | {memory >> 20} |", flush=True
                )
                cpu, shown = time.process_time(), done
        with store.read() as db:
            stored = db.scalar(sa.select(sa.func.count(schema.results.c.output)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{card.phase}. The store holds {stored:,} outputs. The most memory was {peak} MiB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000, sys.argv[2] if sys.argv[2:] else folder)
