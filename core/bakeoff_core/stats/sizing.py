"""How many cases a decision needs, and what a number of cases can decide."""

import math
from bisect import bisect_left
from statistics import NormalDist

from numpy.typing import ArrayLike

from bakeoff_core.stats.bound import Moments, lower_bound

MOST_CASES = 10_000_000
POWER = 0.8


def cases_to_decide(
    values: ArrayLike, threshold: float, alpha: float, *, lowest: float = 0.0, highest: float = 1.0
) -> int | None:
    """About how many units like these, in all, would put `threshold` outside the bound. None if no number would."""
    sample = Moments.of(values)
    if not sample.size or (sample.size == 1 and math.isinf(highest - lowest)):
        return None
    if sample.mean < threshold:
        sample, threshold, lowest = sample.mirrored(), -threshold, -highest

    def decides(size: int) -> bool:
        return lower_bound(sample._replace(size=size), alpha, lowest) > threshold

    needed = bisect_left(range(MOST_CASES + 1), True, lo=1, key=decides)
    return needed if needed <= MOST_CASES else None


def decidable_margin(n: int, alpha: float, disagreement: float) -> float:
    """The smallest `maxRegression` that an equally good candidate passes four times in five on `n` cases.

    `disagreement` is the share of cases that exactly one of the candidate and the baseline gets right.
    """
    if n < 1:
        return 1.0
    # The paired differences (-1, 0 or 1) of the unluckiest run that must still pass.
    mean = -min(NormalDist().inv_cdf(POWER) * math.sqrt(disagreement / n), disagreement)
    m2 = disagreement - mean**2
    m3 = mean * (1 - 3 * disagreement + 2 * mean**2)
    return -lower_bound(Moments(n, mean, m2, m3, -1.0, 1.0), alpha, -1.0)
