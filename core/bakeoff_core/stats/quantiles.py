"""Quantiles of the gamma, t and binomial distributions. Importing SciPy for them would take an eighth of a short run.

The tests hold each to SciPy's value, to about 1e-8, and on the side of it that gives the wider interval.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

# The trapezoid rule from 0 to infinity, after the substitution x = exp(t - exp(-t)).
_STEP = 1 / 32
_T = np.arange(-3.5, 12, _STEP)
_NODES = np.exp(_T - np.exp(-_T))
_WEIGHTS = _NODES * (1 + np.exp(-_T)) * _STEP
_SAFETY = 1e-9  # A tail is made smaller by this share, which is more than rounding can add to it.


def gamma_quantile(shape: float, alpha: float, *, upper: bool = False) -> float:
    """The point with a chance of `alpha` below it, or above it if `upper`, in standard deviations from the mean."""
    sd, depth = math.sqrt(shape), -math.log(alpha) / shape
    reach = math.sqrt(2 * depth) + depth  # From Chernoff's bound.
    sign, start = (1, math.log1p(reach)) if upper else (-1, reach)
    # The variable is log(x / shape), turned so that the tail is on the right.
    found = _tail_start(lambda y: shape * (sign * y - np.expm1(sign * y)), 1 / sd, alpha, start)
    return sd * math.expm1(sign * found)


@lru_cache(4096)
def t_quantile(freedom: int, alpha: float) -> float:
    """The point of Student's t with a chance of `alpha` above it."""
    root = math.sqrt(freedom)
    start = math.asinh(math.sqrt(math.expm1(-2 * math.log(alpha) / freedom)))
    # The variable is asinh(t / root).
    return root * math.sinh(_tail_start(lambda u: -freedom / 2 * np.log1p(np.sinh(u) ** 2), 1 / root, alpha, start))


def binomial_quantile(n: int, chance: float, alpha: float) -> int:
    """The least count of successes in `n` tries at which the cumulative chance passes `alpha`."""
    if chance in (0, 1):
        return round(n * chance)
    counts = np.arange(1, n + 1)
    logs = np.append(0, np.log((n + 1 - counts) / counts * (chance / (1 - chance))).cumsum())
    cumulative = np.exp(logs - logs.max()).cumsum()
    return int(cumulative.searchsorted(alpha * (1 - _SAFETY) * cumulative[-1], side="right"))


def _tail_start(log_density: Callable[[Any], Any], width: float, alpha: float, start: float) -> float:
    """The point with a share `alpha` of the area to its right, by Newton's method on the logarithm of that area.

    `log_density` is concave, with a peak at 0 of about this `width`. So no step from the right passes the answer.
    """
    nodes = width * _NODES
    with np.errstate(over="ignore"):
        whole = (np.exp(log_density(nodes)) + np.exp(log_density(-nodes))) @ _WEIGHTS
        wanted = math.log(alpha * whole) - _SAFETY
        point, step = start, math.inf
        while step > 1e-7 * width:
            logs = log_density(point + nodes)
            height = float(logs[0])  # The first node is as good as 0.
            area = float(np.exp(logs - height) @ _WEIGHTS)
            step = (wanted - height - math.log(area)) * area * width
            point -= step
    return point
