"""Replays recorded scores through the real engine, beside evaluating everything and Optuna's WilcoxonPruner.

usage: python -m benchmarks.racing MATRICES_FOLDER [SHUFFLES]

A matrix is a CSV file with the column `case` and then one column of scores for each variant.
"""

import csv
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import optuna

from bakeoff_core.store import Store
from tests.simulation import Runner, Simulation, spec_of

TOLERANCE = 0.01


def read(path):
    with path.open(newline="") as lines:
        return np.array([row[1:] for row in list(csv.reader(lines))[1:]], float)


def hard_case(dice, cases=500, variants=50):
    """All but one variant are exactly as good as each other, and that one is better by two points."""
    ease = dice.normal(0, 1.8, (cases, 1)) + dice.logistic(size=(cases, variants))
    shares = np.array([0.72] + [0.70] * (variants - 1))
    return (ease.argsort(axis=0).argsort(axis=0) >= np.round(cases * (1 - shares))).astype(float)


def bakeoff(matrix):
    """The coordinator, planner and store, with one runner that keeps the default 16 cases in flight."""
    cases, variants = matrix.shape
    spec = spec_of(*(f"v{index}" for index in range(variants)), race={"enabled": True, "tolerance": TOLERANCE})
    with tempfile.TemporaryDirectory() as folder, Store(folder) as store:
        live = Simulation(store).open(spec, cases)
        Runner(live, lambda variant, row, _: matrix[row, int(variant["name"][1:])]).work()
        card = live.refresh().scorecard
    return card.spent.evaluated, int(card.best[1:])


def wilcoxon(matrix):
    """With its default threshold. It too must finish the baseline."""
    # Asked after every case, it takes a minute for one shuffle.
    rungs = {int(16 * 1.25**power) for power in range(60)}
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.WilcoxonPruner())
    evaluated, finished = 0, {}
    for index, scores in enumerate(matrix.T):
        trial = study.ask()
        for step, score in enumerate(scores):
            evaluated += 1
            trial.report(score, step)
            if index and step + 1 in rungs and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            finished[index] = scores.mean()
            study.tell(trial, finished[index])
    return evaluated, max(finished, key=finished.get)


def everything(matrix):
    return matrix.size, int(matrix.mean(axis=0).argmax())


def replay(draw, method, shuffles):
    """The share of evaluations, and of winners more than the tolerance below the best. Every method sees the same."""
    shares, wrong = [], []
    for seed in range(shuffles):
        dice = np.random.default_rng(seed)
        matrix = dice.permutation(dice.permutation(draw(dice)), axis=1)
        evaluated, winner = method(matrix)
        means = matrix.mean(axis=0)
        shares.append(evaluated / matrix.size)
        wrong.append(means[winner] < means.max() - TOLERANCE - 1e-9)
    return np.mean(shares), np.mean(wrong)


def main(folder, shuffles="100"):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    recorded = {path.stem: read(path) for path in sorted(Path(folder).glob("*.csv")) if "repeats" not in path.stem}
    draws = {name: lambda _, matrix=matrix: matrix for name, matrix in recorded.items()} | {"hard case": hard_case}
    print("| matrix | method | evaluations | wrong winners |\n|---|---|---|---|")
    for method in (everything, bakeoff, wilcoxon):
        for name, draw in draws.items():
            share, wrong = replay(draw, method, int(shuffles))
            print(f"| {name} | {method.__name__} | {share:.1%} | {wrong:.0%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
