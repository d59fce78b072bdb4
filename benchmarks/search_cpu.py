"""How the CPU of a search grows with its Trials, and how TPE's compares with Optuna's own sampling.

usage: python -m benchmarks.search_cpu [TRIALS [ALGORITHM...]]

It runs TRIALS (100) and ten times as many, raced on 40 cases, through the coordinator, the planner and the store. The
runner is scripted, so no model call hides their cost. Optuna alone is asked and told as many times, on the same space.
"Proposing" is all that bakeoff does to choose the next points: it holds Optuna's sampling, and what Optuna is told.
"""

import sys
import tempfile
import time
from unittest import mock

import numpy as np
import optuna

from bakeoff_core.planner import planning
from bakeoff_core.store import Store
from tests.simulation import Simulation, spec_of

CASES = 40
STEPS = 99
HARDNESS = np.random.default_rng(0).random(CASES)


def quality(a, b):
    return 0.9 - ((a - 30) ** 2 + (b - 60) ** 2) / STEPS**2


def answer(variant, row, _):
    return HARDNESS[row] < quality(**variant["python"]["config"])


class Stopwatch:
    def __init__(self, function):
        self.function, self.seconds = function, 0.0

    def __call__(self, *arguments):
        start = time.process_time()
        result = self.function(*arguments)
        self.seconds += time.process_time() - start
        return result


def bakeoff(algorithm, trials):
    variant = {"name": "app", "version": "1", "python": {"function": "app:f", "config": {"a": 0, "b": 0}}}
    space = {f"python.config.{name}": {"min": 0, "max": STEPS, "step": 1} for name in "ab"}
    spec = spec_of(variant, search={"algorithm": algorithm, "trials": trials, "space": space, "holdout": 0})
    proposing = Stopwatch(planning._search)
    with (
        tempfile.TemporaryDirectory() as folder,
        Store(folder) as store,
        mock.patch.object(planning, "_search", proposing),
    ):
        card = Simulation(store).run(spec, CASES, answer)
    assert (card.phase, card.search.trials) == ("Succeeded", trials)
    return proposing.seconds, quality(**card.best_variant["python"]["config"])


def optuna_alone(_, trials):
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    optimize = Stopwatch(study.optimize)
    optimize(lambda trial: quality(*(trial.suggest_int(name, 0, STEPS) for name in "ab")), trials)
    return optimize.seconds, study.best_value


def main(trials="100", *algorithms):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    bakeoff("tpe", 20)  # Imports are paid for once.
    print("| | Trials | CPU s | ms a Trial | proposing, CPU s | the winner's quality |\n" + "|---" * 6 + "|")
    for algorithm in algorithms or ("random", "grid", "tpe", "optuna"):
        for size in (int(trials), 10 * int(trials)):
            search = Stopwatch(optuna_alone if algorithm == "optuna" else bakeoff)
            proposing, best = search(algorithm, size)
            figures = f"{search.seconds:.2f} | {1000 * search.seconds / size:.1f} | {proposing:.2f} | {best:.3f}"
            print(f"| {algorithm} | {size:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
