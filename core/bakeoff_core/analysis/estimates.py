"""Intervals as the scorecard gives them, and the paired difference between two Trials."""

import math

import numpy as np

from bakeoff_core import stats
from bakeoff_core.analysis import classes
from bakeoff_core.analysis.case_changes import fixed_and_broke
from bakeoff_core.analysis.layout import Floats, Layout, known
from bakeoff_core.analysis.state import TrialState
from bakeoff_core.spec.metrics import direction
from bakeoff_core.spec.scorecard import Difference, Estimate

ALPHA = 0.025


def finite(bound: float) -> float | None:
    return bound if math.isfinite(bound) else None


def as_estimate(interval: stats.Interval) -> Estimate:
    return Estimate(mean=interval.mean, stderr=interval.stderr, low=finite(interval.low), high=finite(interval.high))


def holding(interval: stats.Interval, mean: float | None) -> stats.Interval:
    """The interval of the units, stretched if need be to hold a mean that counts copies."""
    if mean is None:
        return interval
    return stats.Interval(mean, interval.stderr, min(interval.low, mean), max(interval.high, mean))


def mean_with_copies(layout: Layout, by_slot: Floats, cases: range) -> float | None:
    return layout.mean(by_slot, cases) if layout.means_count_copies else None


def difference(
    trial: TrialState,
    other: TrialState,
    metric: str,
    cases: range,
    comparisons: int,
    *,
    timed: bool = False,
    sign: int | None = None,
) -> Difference | None:
    """Paired, on the cases that both have, and corrected for the number of comparisons.

    `sign` is the direction of a variant's own measure, which its name does not tell.
    """
    sign = sign or direction(metric)
    layout = trial.tally.layout
    by_slot = trial.tally.by_slot(metric, cases) - other.tally.by_slot(metric, cases)
    if timed:
        by_slot[~trial.timed_with(other, cases)] = np.nan
    units = known(layout.by_unit(by_slot, cases))
    if metric in layout.classes and len(units):
        average, ours, theirs = classes.shared(trial.tally, other.tally, metric, cases)
        return as_difference(sign, average.gap(ours, theirs, ALPHA / max(comparisons, 1)), layout.by_case(by_slot))
    mean = mean_with_copies(layout, by_slot, cases)
    return paired(sign, trial.tally.is_measure(metric), units, layout.by_case(by_slot), comparisons, mean)


def paired(
    sign: int, is_measure: bool, by_unit: Floats, by_case: Floats, comparisons: int, mean: float | None = None
) -> Difference | None:
    """From the gaps between two sets of values: the units give the interval, and the cases are counted."""
    if not len(by_unit):
        return None
    limit = math.inf if is_measure else 1
    found = holding(stats.bounded_interval(by_unit, ALPHA / max(comparisons, 1), lowest=-limit, highest=limit), mean)
    return as_difference(sign, found, by_case)


def as_difference(sign: int, found: stats.Interval, by_case: Floats) -> Difference:
    fixed, broke = fixed_and_broke(sign, by_case)
    return Difference(
        delta=found.mean,
        stderr=found.stderr,
        low=finite(found.low),
        high=finite(found.high),
        fixed=int(fixed.sum()),
        broke=int(broke.sum()),
    )
