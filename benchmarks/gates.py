"""How often the real planner passes a candidate that is truly worse by exactly the margin.

usage: python -m benchmarks.gates [RUNS]
"""

import sys
import tempfile

import numpy as np

from bakeoff_core.store import Store
from tests.simulation import Simulation, by_name, spec_of

MARGIN = 0.1


def false_passes(store, candidates, runs, cases, seed, race=False):
    dice = np.random.default_rng(seed)
    names = [f"c{index}" for index in range(candidates)]
    gate = {"rules": [{"metric": "quality", "maxRegression": MARGIN}]}
    spec = spec_of("old", *names, gate=gate, race={"enabled": race}, limits={"concurrency": 2000})
    passes = 0
    for run in range(runs):
        old = dice.random(cases) < 0.8
        # Each breaks 0.8 * 0.2 of the cases and fixes 0.2 * 0.3 of them: a loss of 0.1.
        new = {name: np.where(old, dice.random(cases) >= 0.2, dice.random(cases) < 0.3) for name in names}
        answer = by_name(old=old.tolist(), **{name: scores.tolist() for name, scores in new.items()})
        passes += Simulation(store, name=f"{candidates}-{race}-{run}").run(spec, cases, answer).verdict == "Passed"
    return passes / runs


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| candidates | raced | false passes | standard error |\n|---|---|---|---|")
    for candidates, race in ((1, False), (10, False), (10, True)):
        with tempfile.TemporaryDirectory() as folder, Store(folder) as store:
            rate = false_passes(store, candidates, runs, cases=200, seed=0, race=race)
        print(f"| {candidates} | {race} | {rate:.1%} | {np.sqrt(rate * (1 - rate) / runs):.1%} |", flush=True)
