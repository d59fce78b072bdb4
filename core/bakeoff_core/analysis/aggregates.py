"""Sums up one Trial's scores over its cases: means with intervals, percentiles, pass rates and slices."""

import math
from collections import Counter

import numpy as np

from bakeoff_core.analysis import classes
from bakeoff_core.analysis.estimates import ALPHA, as_estimate, finite, holding, mean_with_copies
from bakeoff_core.analysis.layout import Floats, Layout, known
from bakeoff_core.analysis.state import TrialState
from bakeoff_core.spec.gate import OF_A_CLASS
from bakeoff_core.spec.metrics import SCORE, UNBOUNDED, direction
from bakeoff_core.spec.scorecard import UNCLASSED, ClassResult, MetricResult, SliceResult
from bakeoff_core.stats.classification import NO_CLASS, Figure
from bakeoff_core.stats.intervals import bounded_interval, unbounded_interval
from bakeoff_core.stats.repeats import pass_all_k, pass_at_k

MOST_SLICE_VALUES = 50
MOST_CLASSES = 200
MOST_K = 10


def metric_result(trial: TrialState, metric: str, cases: range) -> MetricResult | None:
    layout = trial.tally.layout
    by_slot = trial.tally.by_slot(metric, cases)
    units = known(layout.by_unit(by_slot, cases))
    if not len(units):
        return None
    extras: dict[str, object] = {}
    if trial.tally.is_measure(metric):
        interval = unbounded_interval(units, ALPHA)
        if known(by_slot).min() >= 0:
            interval = interval._replace(low=max(interval.low, 0))
        extras = dict(zip(("p50", "p95"), map(float, np.percentile(known(by_slot), (50, 95))), strict=True))
    else:
        interval = bounded_interval(units, ALPHA)
        if layout.repeats > 1 and metric != "errors":
            extras = dict(_passes(layout, by_slot, cases))
    interval = holding(interval, mean_with_copies(layout, by_slot, cases))
    by_case = known(layout.by_case(by_slot))
    if len(units) < len(by_case):
        extras |= {"groups": len(units), "case_mean": float(by_case.mean())}
    if metric in layout.classes:
        found = classes.of_tally(trial.tally, metric, cases)
        predictions = found.predictions(found.scored)
        interval = found.average.interval(predictions, ALPHA)
        extras |= {"average": found.average.of, "class_count": np.count_nonzero(predictions.counts[1])}
        if "case_mean" in extras:
            extras["case_mean"] = found.average.value(found.predictions(found.scored, weigh="cases"))
    return MetricResult.model_validate(dict(as_estimate(interval)) | extras | {"cases": len(by_case)})


def as_chosen(found: MetricResult, trial: TrialState, metric: str, cases: range, among: int) -> MetricResult:
    """The best of many is likely to have been lucky, so the bound on that side must hold for all of them at once.

    It has the whole 5% to share among them, since a winner is as unlikely to have been unlucky.
    """
    lowest, highest = (-math.inf, math.inf) if metric in UNBOUNDED else (0, 1)
    units = known(trial.tally.by_unit(metric, cases))
    wide = bounded_interval(units, min(ALPHA, 2 * ALPHA / among), lowest=lowest, highest=highest)
    if metric in trial.tally.layout.classes:
        labelled = classes.of_tally(trial.tally, metric, cases)
        wide = labelled.average.interval(labelled.predictions(labelled.scored), min(ALPHA, 2 * ALPHA / among))
    wide = holding(wide, found.mean)
    return found.model_copy(update={"low": wide.low} if direction(metric) > 0 else {"high": finite(wide.high)})


def class_details(trial: TrialState, metric: str, cases: range) -> dict[str, object]:
    """The fields `classes` and `confusion` of a MetricResult. They hold only the dataset's own names."""
    found, names = classes.of_tally(trial.tally, metric, cases), trial.tally.layout.classes[metric].names
    predictions = found.predictions(found.scored)
    hits, present, predicted = predictions.counts
    shown = sorted(np.flatnonzero(present).tolist(), key=lambda at: hits[at] / (present[at] + predicted[at]))
    shown = shown[:MOST_CLASSES]
    repeats = trial.tally.layout.repeats
    sizes = np.bincount(found.truth[::repeats][found.scored.reshape(-1, repeats).any(axis=1)])

    def result(number: int) -> ClassResult:
        precision, recall, f1 = (Figure(each, number).interval(predictions, ALPHA) for each in OF_A_CLASS)
        return ClassResult(
            cases=int(sizes[number]),
            precision=as_estimate(precision) if predicted[number] else None,
            recall=as_estimate(recall),
            f1=as_estimate(f1),
        )

    cells = Counter(zip(predictions.truth.tolist(), predictions.predicted.tolist(), strict=True))
    mistakes = sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: (-cells[cell], cell))
    confusion = {names[number]: {names[number]: cells[number, number]} for number in shown}
    for truth, said in mistakes[:MOST_CLASSES]:
        confusion.setdefault(names[truth], {})[UNCLASSED if said == NO_CLASS else names[said]] = cells[truth, said]
    return {"classes": {names[number]: result(number) for number in shown}, "confusion": confusion}


def _passes(layout: Layout, by_slot: Floats, cases: range) -> dict[str, list[float]]:
    """pass@k and pass^k, for a metric that only passes or fails, on the cases that have every repeat."""
    successes = by_slot.reshape(-1, layout.repeats).sum(axis=1)
    whole = ~np.isnan(successes)
    if not whole.any() or not np.isin(known(by_slot), (0, 1)).all():
        return {}
    counts = successes[whole].astype(int), np.full(whole.sum(), layout.repeats)

    def over_units(rates: Floats) -> float:
        by_case = np.full(len(whole), np.nan)
        by_case[whole] = rates
        return layout.mean(by_case.repeat(layout.repeats), cases)

    return {
        name: [over_units(estimator(*counts, k)) for k in range(1, min(layout.repeats, MOST_K) + 1)]
        for name, estimator in (("pass_at_k", pass_at_k), ("pass_all_k", pass_all_k))
    }


def slice_results(trial: TrialState, cases: range) -> list[SliceResult]:
    """For the commonest values. A column with more is an id rather than a slice."""
    layout = trial.tally.layout
    if not layout.slices:
        return []
    scores = trial.tally.by_slot(SCORE, range(layout.size)).reshape(-1, layout.repeats)
    found = []
    commonest = sorted(layout.slices, key=lambda each: -len(layout.slices[each]))[:MOST_SLICE_VALUES]
    for column, value in sorted(commonest):
        positions = layout.slices[column, value]
        inside = np.full_like(scores, np.nan)
        inside[positions] = scores[positions]
        by_slot = inside[cases.start : cases.stop].ravel()
        if len(units := known(layout.by_unit(by_slot, cases))):
            interval = holding(bounded_interval(units, ALPHA), mean_with_copies(layout, by_slot, cases))
            count = len(known(layout.by_case(by_slot)))
            found.append(SliceResult(**dict(as_estimate(interval)), column=column, value=value, cases=count))
    return found
