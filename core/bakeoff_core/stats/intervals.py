"""Confidence intervals. `alpha` is the chance of a miss on each side, so the default gives 95%."""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bakeoff_core.stats.bound import Moments, lower_bound, upper_bound


class Interval(NamedTuple):
    """An estimate and its bounds. With no values, `mean` is NaN and the bounds are the whole range."""

    mean: float
    stderr: float
    low: float
    high: float


def bounded_interval(
    values: ArrayLike,
    alpha: float = 0.025,
    *,
    lowest: float = 0.0,
    highest: float = 1.0,
    weights: ArrayLike | None = None,
) -> Interval:
    """The mean of values with known limits: scores, or with `lowest=-1` their paired differences."""
    sample = Moments.of(values, weights)
    return Interval(sample.mean, sample.stderr, lower_bound(sample, alpha, lowest), upper_bound(sample, alpha, highest))


def unbounded_interval(values: ArrayLike, alpha: float = 0.025) -> Interval:
    """The mean of costs, latencies, token counts or their paired differences."""
    return bounded_interval(values, alpha, lowest=-math.inf, highest=math.inf)


def percentile_interval(values: ArrayLike, q: float, alpha: float = 0.025) -> Interval:
    """The `q` quantile (in `mean`) between two order statistics; a side is infinite when too few values bound it."""
    ordered = np.sort(np.asarray(values, dtype=float))
    n = ordered.size
    if not n:
        return Interval(math.nan, 0.0, -math.inf, math.inf)
    spread = math.sqrt(q * (1 - q) / n)  # the standard deviation of the quantile's rank, as a share
    below, estimate, above = np.quantile(ordered, np.clip([q - spread, q, q + spread], 0, 1)).tolist()
    stderr = (above - below) / 2
    if alpha >= 0.5:
        return Interval(estimate, stderr, estimate, estimate)
    from_bottom, from_top = _safe_rank(n, q, alpha), _safe_rank(n, 1 - q, alpha)
    low = float(ordered[from_bottom - 1]) if from_bottom else -math.inf
    high = float(ordered[-from_top]) if from_top else math.inf
    return Interval(estimate, stderr, min(low, estimate), max(high, estimate))


def _safe_rank(n: int, q: float, alpha: float) -> int:
    """The highest rank, from 1, whose value is above the `q` quantile with a chance of at most `alpha`; 0 if none."""
    from scipy.special import bdtr

    return bisect_left(range(n), True, key=lambda below: bdtr(below, n, q) > alpha)
