"""How often the intervals of F1 and of each class cover the truth, and how often their rules pass at the margin.

python -m benchmarks.classes [RUNS]
"""

import sys
from typing import NamedTuple

import numpy as np

from bakeoff_core.analysis import rules
from bakeoff_core.analysis.layout import Layout
from bakeoff_core.analysis.state import TrialState
from bakeoff_core.analysis.tally import Tally
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import CLASS_OF
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.gate import Rule
from bakeoff_core.stats.classification import Figure, Predictions

CASES = 200


class Population(NamedTuple):
    """Each class's share and recall. A mistake goes to another class, by the shares. The last class is the rarest."""

    shares: list
    recalls: list
    group: int = 1  # Cases in a unit. They have one class, and half of the units are right or wrong as one.

    def confusion(self, drop=0.0):
        """With the rarest class's recall lower by `drop`."""
        shares, recalls = np.array(self.shares) / sum(self.shares), np.array(self.recalls)
        recalls[-1] -= drop
        others = shares * (1 - np.eye(len(shares)))
        return shares[:, None] * (np.diag(recalls) + (1 - recalls)[:, None] * others / others.sum(1, keepdims=True))

    def true(self, figure, drop=0.0):
        table = self.confusion(drop)
        truth, predicted = np.indices(table.shape).reshape(2, -1)
        return figure.value(Predictions(len(table), truth, predicted, np.arange(table.size), table.ravel()))

    def draw(self, rng, cases=CASES, drop=0.0, shared=0.7):
        """A baseline and a candidate, which have the same luck on the share `shared` of the units."""
        units, classes = cases // self.group, len(self.shares)
        unit = np.arange(units).repeat(self.group)
        truth = rng.choice(classes, units, p=self.confusion().sum(1))[unit]

        def luck():
            return np.where((rng.random(units) < 0.5)[unit], rng.random(units)[unit], rng.random(len(unit)))

        def predictions(table, draws):
            # The true class comes first, so that the same luck makes both right.
            order = (truth[:, None] + np.arange(classes)) % classes
            chances = np.take_along_axis(table[truth], order, 1).cumsum(1)
            predicted = order[np.arange(len(unit)), (chances < (draws * chances[:, -1])[:, None]).sum(1)]
            return Predictions(classes, truth, predicted, unit, np.full(len(unit), 1 / self.group))

        theirs = luck()
        ours = np.where((rng.random(units) < shared)[unit], theirs, luck())
        return predictions(self.confusion(), theirs), predictions(self.confusion(drop), ours)


POPULATIONS = {
    "2 classes, 10% rare": Population([90, 10], [0.97, 0.7]),
    "2 classes, 3% rare": Population([97, 3], [0.99, 0.6]),
    "2 classes, nearly perfect": Population([95, 5], [0.998, 0.95]),
    "3 classes, a poor rare one": Population([80, 15, 5], [0.95, 0.7, 0.3]),
    "5 classes": Population([60, 20, 10, 6, 4], [0.95, 0.85, 0.8, 0.7, 0.6]),
    "20 classes, a long tail": Population(list(1 / np.arange(1, 21)), list(np.linspace(0.95, 0.6, 20))),
    "77 classes": Population(list(np.linspace(3, 1, 77)), list(np.linspace(0.95, 0.6, 77))),
    "3 classes, in groups of 4": Population([70, 20, 10], [0.95, 0.8, 0.7], group=4),
}


def coverage(population, runs, rng):
    """By figure. A run in which the rarest class has no case, or is never predicted, gives no interval for it."""
    rare, drop = len(population.shares) - 1, 0.2
    figures = {average: Figure("f1", average) for average in ("macro", "weighted")}
    figures |= {statistic: Figure(statistic, rare) for statistic in ("precision", "recall", "f1")}
    truths = {name: population.true(figure) for name, figure in figures.items()}
    truths["macro gap"] = population.true(figures["macro"], drop) - truths["macro"]
    covered = {name: [] for name in truths}
    for _ in range(runs):
        theirs, ours = population.draw(rng, drop=drop)
        found = {name: figure.interval(theirs, 0.025) for name, figure in figures.items()}
        found["macro gap"] = figures["macro"].gap(ours, theirs, 0.025)
        for name, interval in found.items():
            if not np.isnan(interval.mean):
                covered[name].append(interval.low <= truths[name] <= interval.high)
    return {name: float(np.mean(each)) for name, each in covered.items()}


def trials_of(theirs, ours):
    """As the gate sees them. The slice `kind` is each case's class."""
    variants = [{"name": "any", "recorded": {"column": "said"}}]
    spec = ExperimentSpec(
        dataset={"path": "-", "group": "unit"}, variants=variants, metrics=[{"name": "f1", "classification": {}}]
    )
    strata = [
        (at, str(unit), {CLASS_OF + "f1": str(truth), "kind": str(truth)})
        for at, (truth, unit) in enumerate(zip(ours.truth, ours.unit, strict=True))
    ]
    layout = Layout(spec, len(strata), strata)
    for predictions in (ours, theirs):
        tally = Tally(layout)
        for slot, (truth, said) in enumerate(zip(predictions.truth, predictions.predicted, strict=True)):
            noted = None if truth == said else {"f1": f"{notes.TAKEN_FOR}{said}"}
            right = float(truth == said)
            tally.add(slot, {"f1": right, "score": right, "errors": 0}, False, False, notes=noted)
        record = TrialRecord(number=0, name="any", variant="any", params={}, origin="declared", point="")
        yield TrialState(record, spec.variants[0], tally)


def false_passes(population, runs, rng, cases=CASES):
    """By rule, each with its threshold on the true value. Only the rarest class is worse, and the others can pass."""
    rare, drop = len(population.shares) - 1, 0.2
    tests = {}
    for name in ("precision", "recall", "f1", "macro"):
        figure = Figure("f1", "macro") if name == "macro" else Figure(name, rare)
        about = {"metric": "f1"} | ({} if name == "macro" else {"class": str(rare), "statistic": name})
        before, after = population.true(figure), population.true(figure, drop)
        tests[f"{name} atLeast"] = about | {"atLeast": after}
        tests[f"{name} maxRegression"] = about | {"maxRegression": before - after}
    about = {"metric": "score", "eachSlice": "kind"}
    tests["eachSlice atLeast"] = about | {"atLeast": population.recalls[-1] - drop}
    tests["eachSlice maxRegression"] = about | {"maxRegression": drop}
    checked = {name: Rule.model_validate(rule) for name, rule in tests.items()}
    passed = dict.fromkeys(tests, 0)
    for _ in range(runs):
        theirs, ours = population.draw(rng, cases, drop)
        if rare not in ours.truth:  # A rule that names it is refused, and no other rule can know of it.
            continue
        candidate, baseline = trials_of(theirs, ours)
        for name, rule in checked.items():
            passed[name] += rules.evaluate_rule(rule, candidate, baseline, range(cases), 0.05).verdict == "Passed"
    return {name: count / runs for name, count in passed.items()}


def _print(title, rows):
    columns = list(next(iter(rows.values())))
    print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(f'{row[column]:.1%}' for column in columns)} |", flush=True)


if __name__ == "__main__":
    runs, rng = int(sys.argv[1]) if sys.argv[1:] else 2000, np.random.default_rng(0)
    _print("Coverage", {name: coverage(each, runs, rng) for name, each in POPULATIONS.items()})
    gated = {name: each for name, each in POPULATIONS.items() if len(each.shares) <= 5}
    for cases in (CASES, 1000):
        found = {name: false_passes(each, runs, rng, cases) for name, each in gated.items()}
        _print(f"False passes, {cases:,} cases", found)
