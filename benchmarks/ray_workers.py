"""A CPU-bound variant on one Ray worker and on two: `python benchmarks/ray_workers.py [CASES]`.

Each case takes 100 ms of CPU. Start-up is left out: the clock runs from when every worker has begun a case until the
last case ends, and counts the cases that ended in that time.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from bakeoff.local import engine
from bakeoff_core.spec import Experiment
from bakeoff_core.store import Store

APP = """
import os, time

def burn(case):
    began, spent = time.time(), time.thread_time()
    while time.thread_time() - spent < 0.1:
        sum(range(2000))
    with open("times.txt", "a") as times:
        print(os.getpid(), began, time.time(), file=times)
    return "done"
"""


def cases_a_second(workers: int, cases: int) -> float:
    spec = {
        "dataset": {"cases": [{"n": n, "answer": "done"} for n in range(cases)], "expected": "answer"},
        "variants": [{"name": "burn", "python": {"function": "app:burn"}}],
        "metrics": [{"name": "accuracy", "exact": {}}],
        "runner": {"ray": {"workers": workers}},
    }
    experiment = Experiment.model_validate({"metadata": {"name": "burn"}, "spec": spec})
    with tempfile.TemporaryDirectory() as name, Store(Path(name, "store")) as store:
        Path(name, "app.py").write_text(APP)
        [result] = asyncio.run(engine.run(engine.LocalRun(experiment, Path(name)), store)).results
        times = [tuple(map(float, line.split())) for line in Path(name, "times.txt").read_text().splitlines()]
    processes = {process for process, _, _ in times}
    assert (result.cases, result.errors, len(processes)) == (cases, 0, workers)
    start = max(min(began for process, began, _ in times if process == each) for each in processes)
    ends = [ended for _, _, ended in times if ended > start]
    return len(ends) / (max(ends) - start)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 300
    one, two = (cases_a_second(workers, count) for workers in (1, 2))
    print(f"{count} cases. One worker: {one:.1f} a second. Two: {two:.1f}. That is {two / one:.2f} times as fast.")
