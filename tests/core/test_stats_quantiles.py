"""Each quantile is SciPy's, or a hair further out, so that no bound is looser than the exact one."""

import numpy as np
import pytest
from scipy import stats

from bakeoff_core.stats.intervals import percentiles
from bakeoff_core.stats.quantiles import binomial_quantile, gamma_quantile, t_quantile

ALPHAS = [*np.geomspace(1e-30, 0.49, 40).tolist(), 0.005, 0.025, 0.05, 0.2]


@pytest.mark.parametrize("upper", [False, True])
def test_gamma_quantiles_are_exact(upper):
    for shape in np.geomspace(0.01, 1e5, 36).tolist():
        exact = ((stats.gamma.isf if upper else stats.gamma.ppf)(ALPHAS, shape) - shape) / shape**0.5
        ours = np.array([gamma_quantile(shape, alpha, upper=upper) for alpha in ALPHAS])
        further = ours - exact if upper else exact - ours
        assert -1e-11 < further.min() <= further.max() < 2e-8, shape


@pytest.mark.parametrize("shape", [1e7, 1e9, 4e10])
def test_a_nearly_symmetric_gamma_follows_the_normal(shape):
    """SciPy's own lower tail is too near the mean here, so the reference is Cornish and Fisher's series."""
    z, s = stats.norm.ppf(ALPHAS), shape**-0.5
    exact = z + s * (z**2 - 1) / 3 + s**2 * (z**3 - 7 * z) / 36 - s**3 * (3 * z**4 + 7 * z**2 - 16) / 810
    further = exact - [gamma_quantile(shape, alpha) for alpha in ALPHAS]
    assert 0 < further.min() <= further.max() < 2e-8


def test_t_quantiles_are_exact():
    for freedom in (*range(1, 12), 30, 199, 5000, 10**7):
        further = np.array([t_quantile(freedom, alpha) for alpha in ALPHAS]) / stats.t.isf(ALPHAS, freedom) - 1
        assert 0 < further.min() <= further.max() < 1e-7, freedom


@pytest.mark.parametrize("chance", [0, 0.001, 0.05, 0.5, 0.9, 0.99, 1])
def test_binomial_quantiles_are_exact(chance):
    for n in (1, 2, 5, 59, 72, 300, 20_000):
        cumulative = stats.binom.cdf(range(n + 1), n, chance)
        exact = [(cumulative <= alpha).sum() for alpha in ALPHAS]
        assert [binomial_quantile(n, chance, alpha) for alpha in ALPHAS] == exact


@pytest.mark.parametrize("size", [1, 2, 7, 100])
def test_percentiles_are_numpys(size):
    values, shares = np.random.default_rng(size).exponential(size=size), (0, 0.5, 0.95, 1)
    assert percentiles(values, shares) == pytest.approx(np.quantile(values, shares), rel=1e-12)
