"""Sums up one Trial's scores over its cases: means with intervals, percentiles, pass rates and slices."""

import math

import numpy as np

from bakeoff_core.analysis.estimates import ALPHA, as_estimate, finite, holding, mean_with_copies
from bakeoff_core.analysis.layout import Floats, Layout, known
from bakeoff_core.analysis.state import TrialState
from bakeoff_core.spec.metrics import SCORE, UNBOUNDED, direction
from bakeoff_core.spec.scorecard import MetricResult, SliceResult
from bakeoff_core.stats.intervals import bounded_interval, unbounded_interval
from bakeoff_core.stats.repeats import pass_all_k, pass_at_k

MOST_SLICE_VALUES = 50
MOST_K = 10


def metric_result(trial: TrialState, metric: str, cases: range) -> MetricResult | None:
    layout = trial.tally.layout
    by_slot = trial.tally.by_slot(metric, cases)
    units = known(layout.by_unit(by_slot, cases))
    if not len(units):
        return None
    extras: dict[str, float | list[float]] = {}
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
    return MetricResult.model_validate(dict(as_estimate(interval)) | extras | {"cases": len(by_case)})


def as_chosen(found: MetricResult, trial: TrialState, metric: str, cases: range, among: int) -> MetricResult:
    """The best of many is likely to have been lucky, so the bound on that side must hold for all of them at once.

    It has the whole 5% to share among them, since a winner is as unlikely to have been unlucky.
    """
    lowest, highest = (-math.inf, math.inf) if metric in UNBOUNDED else (0, 1)
    units = known(trial.tally.by_unit(metric, cases))
    wide = bounded_interval(units, min(ALPHA, 2 * ALPHA / among), lowest=lowest, highest=highest)
    wide = holding(wide, found.mean)
    return found.model_copy(update={"low": wide.low} if direction(metric) > 0 else {"high": finite(wide.high)})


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
