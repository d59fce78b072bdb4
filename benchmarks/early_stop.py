"""What a gate that stops early saves and risks, through the real planner, beside the gate that looks once.

usage: python -m benchmarks.early_stop RUNS SIZES [PART OF A ROW'S NAME]
       python -m benchmarks.early_stop RUNS MATRIX.csv...

SIZES is as 200,1000,5000. A matrix has the column `case`, and then one column of scores for each variant. Where those
are named `model/prompt`, only the prompts of one model are paired.
"""

import itertools
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from bakeoff_core.analysis.state import TrialState
from bakeoff_core.analysis.tally import Tally
from bakeoff_core.coordinator.ledger import Ledger
from bakeoff_core.planner.planning import plan
from bakeoff_core.scorecard.gate import decide
from bakeoff_core.store import Store
from tests.simulation import Simulation, spec_of


class Replay:
    """One loaded run, whose planner is shown one set of scores after another. It judges each look on its own cases."""

    def __init__(self, rule, size, confidence=0.95):
        self.size = size
        gate = {"rules": [{"metric": "quality", **rule}], "confidence": confidence}
        self.spec, self.once = (spec_of("old", "new", gate=gate | {"allCases": each}) for each in (False, True))
        with tempfile.TemporaryDirectory() as folder, Store(folder) as store:
            record = Simulation(store).open(self.spec, size).record
            with store.read() as db:
                self.run = Ledger(db, record, 0).run

    def __call__(self, old, new):
        """The share of the cases that it used, its verdict, and the verdict of one look."""
        trials = [self._trial(*each) for each in zip(self.run.trials, (old, new), strict=True)]
        runs = [replace(self.run, spec=spec, trials=trials, early_verdicts={}) for spec in (self.spec, self.once)]
        (verdict, gate), (once, _) = (decide(run, plan(run), {}) for run in runs)
        return gate.early.cases / self.size if gate.early else 1, verdict, once

    def _trial(self, trial, scores):
        tally = Tally(self.run.layout)
        for slot, score in enumerate(scores.tolist()):
            tally.add(slot, {"quality": score, "score": score, "errors": 0}, reused=False, truncated=False)
        trial.record.target = self.size
        return TrialState(trial.record, trial.variant, tally)


def as_scores(gaps):
    return np.maximum(-gaps, 0), np.maximum(gaps, 0)


def flips(differ, gap):
    chances = [(differ - gap) / 2, 1 - differ, (differ + gap) / 2]
    return lambda dice, size: as_scores(dice.choice([-1.0, 0.0, 1.0], size, p=chances))


def graded(gap):
    """Differences in tenths, with a standard deviation of 0.22."""
    return lambda dice, size: as_scores(dice.binomial(20, (1 + gap) / 2, size) / 10 - 1)


def right(rate):
    return lambda dice, size: (np.ones(size), (dice.random(size) < rate).astype(float))


def scenarios():
    """Each is a name, a rule, a confidence, and what draws the baseline's and the candidate's scores."""
    narrow = [(0.2, -0.2), (0.1, -0.1), (0.02, -0.02), (0.3, -0.02), (0.02, 0), (0.1, 0), (0.1, 0.05), (0.3, 0.2)]
    wide = [(0.3, -0.2), (0.1, -0.05), (0.02, 0), (0.1, 0), (None, -0.1), (None, -0.05), (None, 0)]
    for margin, confidence, truths in ((0.02, 0.95, narrow), (0.05, 0.95, wide), (0.05, 0.995, wide[1:4:2])):
        rule = f"maxRegression {margin}" + ", at the level of ten candidates" * (confidence > 0.95)
        for differ, gap in truths:
            truth = f"{100 * gap:+.0f}, " + (f"{differ:.0%} differ" if differ else "graded")
            name = f"{rule} | {truth}" + " (the margin)" * (gap == -margin)
            yield name, {"maxRegression": margin}, confidence, flips(differ, gap) if differ else graded(gap)
    for rate in (0.7, 0.9, 0.93, 0.98):
        yield f"atLeast 0.9 | {rate:.0%} right" + " (the margin)" * (rate == 0.9), {"atLeast": 0.9}, 0.95, right(rate)


def cell(outcomes):
    shares, verdicts, once = map(np.array, zip(*outcomes, strict=True))
    figures = shares, verdicts == "Passed", once == "Passed", verdicts == "Failed", once == "Failed"
    return "**{:.0f}** / {:.1f} ({:.1f}) / {:.1f} ({:.1f})".format(*(100 * each.mean() for each in figures))


def pairs_of(path):
    names = path.read_text().partition("\n")[0].split(",")[1:]
    columns = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, len(names) + 1), comments=None).T
    models = [name.rpartition("/")[0] for name in names]
    return [columns[[a, b]] for a, b in itertools.permutations(range(len(names)), 2) if models[a] == models[b]]


def show_table(runs, sizes, wanted):
    print("| Rule | Truth |", " | ".join(f"{size:,} cases" for size in sizes), "|\n" + "|---" * (2 + len(sizes)) + "|")
    for name, rule, confidence, draw in scenarios():
        if wanted in name:
            dice, replays = np.random.default_rng(0), [Replay(rule, size, confidence) for size in sizes]
            cells = (cell([replay(*draw(dice, replay.size)) for _ in range(runs)]) for replay in replays)
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


def show_matrices(runs, paths):
    print("| Matrix | Cases | Pairs | maxRegression 0.02 | maxRegression 0.05 |\n" + "|---" * 5 + "|")
    for path in paths:
        pairs, dice = pairs_of(path), np.random.default_rng(0)
        size, shuffles = pairs[0].shape[1], max(runs // len(pairs), 1)
        replays = [Replay({"maxRegression": margin}, size) for margin in (0.02, 0.05)]
        cells = (cell([replay(*dice.permutation(pair, axis=1)) for pair in pairs * shuffles]) for replay in replays)
        print(f"| {path.stem} | {size:,} | {len(pairs):,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    print("Cases used / Passed (with one look) / Failed (with one look), all in percent.\n")
    if sys.argv[2].endswith(".csv"):
        show_matrices(int(sys.argv[1]), map(Path, sys.argv[2:]))
    else:
        show_table(int(sys.argv[1]), [int(size) for size in sys.argv[2].split(",")], "".join(sys.argv[3:4]))
