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


def raced(store, matrix, one_model=False, concurrency=16):
    """The coordinator, planner and store, with one runner that keeps `concurrency` cases in flight."""
    cases, count = matrix.shape
    variants = [
        {
            "name": f"v{n}",
            "chat": {"model": "openai/m" if one_model else f"openai/m{n}", "prompt": f"{n} {{{{ row }}}}"},
        }
        for n in range(count)
    ]
    spec = spec_of(*variants, race={"enabled": True, "tolerance": TOLERANCE}, limits={"concurrency": concurrency})
    live = Simulation(store, namespace="").open(spec, cases)
    return Runner(live, lambda variant, row, _: matrix[row, int(variant["name"][1:])])


def bakeoff(matrix, one_model=False):
    with tempfile.TemporaryDirectory() as folder, Store(folder) as store:
        card = raced(store, matrix, one_model).work().live.refresh().scorecard
    return card.spent.evaluated, int(card.best[1:])


def bakeoff_with_one_model(matrix):
    return bakeoff(matrix, one_model=True)


def simulated_time(matrix, one_model, concurrency, dice):
    """In calls of the median length. Their lengths are lognormal, and one in twenty takes over five times as long."""
    with tempfile.TemporaryDirectory() as folder, Store(folder) as store:
        runner, now, ends = raced(store, matrix, one_model, concurrency), 0, {}
        while runner.report().tasks or runner.tasks:
            for task in runner.tasks:
                ends.setdefault((task.trial, task.slot), now + dice.lognormal())
            now += 0.5
            runner.tasks.sort(key=lambda task: ends[task.trial, task.slot])
            runner.evaluate(sum(ends[task.trial, task.slot] <= now for task in runner.tasks))
    return now, len(runner.produced)


def show_times(draws, shuffles, concurrency=64):
    print(f"\n| matrix | rivals | evaluations | time, {concurrency} calls in flight |\n|---|---|---|---|")
    for name, draw in draws.items():
        for one_model in (False, True):
            dice = map(np.random.default_rng, range(shuffles))
            runs = [simulated_time(shuffled(draw, each), one_model, concurrency, each) for each in dice]
            time, evaluated = np.mean(runs, axis=0)
            print(f"| {name} | {'in turns' if one_model else 'at once'} | {evaluated:.0f} | {time:.1f} |", flush=True)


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


def shuffled(draw, dice):
    return dice.permutation(dice.permutation(draw(dice)), axis=1)


def replay(draw, method, shuffles):
    """The share of evaluations, and of winners more than the tolerance below the best. Every method sees the same."""
    shares, wrong = [], []
    for seed in range(shuffles):
        matrix = shuffled(draw, np.random.default_rng(seed))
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
    for method in (everything, bakeoff, bakeoff_with_one_model, wilcoxon):
        for name, draw in draws.items():
            share, wrong = replay(draw, method, int(shuffles))
            print(f"| {name} | {method.__name__} | {share:.1%} | {wrong:.0%} |", flush=True)
    show_times(draws, max(int(shuffles) // 5, 1))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
