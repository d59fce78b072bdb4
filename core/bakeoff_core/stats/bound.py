"""The one confidence bound on a mean, from which intervals, gates and sample sizes all follow."""

import math
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Moments(NamedTuple):
    """All that the bound needs to know of some values."""

    size: int
    mean: float
    m2: float  # central moments, with divisor `size`
    m3: float
    least: float
    greatest: float

    @classmethod
    def of(cls, values: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Unequal weights make the values worth fewer (Kish's formula)."""
        array = np.asarray(values, dtype=float)
        if not array.size:
            return cls(0, math.nan, 0.0, 0.0, math.nan, math.nan)
        least, greatest = float(array.min()), float(array.max())
        size, each = array.size, None
        if weights is not None:
            each = np.asarray(weights, dtype=float)
            size = round(each.sum() ** 2 / (each**2).sum())

        def average(terms: NDArray[np.float64]) -> float:
            return float(terms.mean() if each is None else terms @ each / each.sum())

        mean = min(max(average(array), least), greatest)  # rounding must not give equal values a spread
        centred = array - mean
        squares = centred * centred
        return cls(size, mean, average(squares), average(squares * centred), least, greatest)

    @property
    def stderr(self) -> float:
        return math.sqrt(self.m2 / (self.size - 1)) if self.size > 1 else 0.0

    def mirrored(self) -> "Moments":
        return Moments(self.size, -self.mean, self.m2, -self.m3, -self.greatest, -self.least)


def lower_bound(sample: Moments, alpha: float, lowest: float) -> float:
    """The true mean is below this with a chance of at most `alpha`. `lowest` is the least possible value, or -inf."""
    if not sample.size:
        return lowest
    if alpha >= 0.5:
        return sample.mean
    if math.isfinite(lowest):
        # The curve's tail is too thin at very small levels. No sample shows more than equal values with its mean do.
        of_equal_values = lowest + (sample.mean - lowest) * math.pow(alpha, 1 / sample.size)
        return min(_gaffke(sample, alpha, lowest), of_equal_values)
    if sample.size < 2:
        return lowest
    from scipy.special import stdtrit

    # With no known limit, allow for one unseen value half as far out again as the worst seen. That covers a
    # long tail, and Student's t covers a sample too small to show its spread.
    unseen = sample.least - (sample.mean - sample.least) / 2
    student = sample.mean + float(stdtrit(sample.size - 1, alpha)) * sample.stderr
    return min(_gaffke(sample, alpha, unseen), student)


def upper_bound(sample: Moments, alpha: float, highest: float) -> float:
    return 0.0 - lower_bound(sample.mirrored(), alpha, -highest)


def _gaffke(sample: Moments, alpha: float, worst: float) -> float:
    """A quantile of the Bayesian bootstrap of the values plus one worst value, from its first three moments."""
    n, size = sample.size, sample.size + 1
    shift = (sample.mean - worst) / size
    m2 = n / size * sample.m2 + n * shift**2
    m3 = n / size * (sample.m3 + 3 * sample.m2 * shift) - n * (n - 1) * shift**3
    if m2 == 0:
        return worst
    sd = math.sqrt(m2 / (size + 1))
    skew = 2 * (m3 / m2) / ((size + 2) * sd)
    return min(max(sample.mean - shift + sd * _pearson3_quantile(alpha, skew), worst), sample.mean)


def _pearson3_quantile(alpha: float, skew: float) -> float:
    if abs(skew) < 1e-5:
        return NormalDist().inv_cdf(alpha)
    from scipy.special import gammainccinv, gammaincinv

    shape = 4 / skew**2
    gamma = gammaincinv(shape, alpha) if skew > 0 else gammainccinv(shape, alpha)
    return float(gamma - shape) * skew / 2
