import math

import numpy as np
import pytest
from scipy import stats

from bakeoff_core.stats.intervals import bounded_interval, percentile_interval, unbounded_interval
from bakeoff_core.stats.repeats import pass_all_k, pass_at_k
from bakeoff_core.stats.sizing import cases_to_decide, decidable_margin

UNBOUNDED = {"lowest": -math.inf, "highest": math.inf}


def columns(path):
    return np.genfromtxt(path, delimiter=",", skip_header=1)[:, 1:].T


def test_gsm8k_means_and_paired_difference(shared_data):
    models = columns(shared_data / "matrices" / "gsm8k_4models.csv")
    expected = [(0.2168, 0.0114), (0.3904, 0.0134), (0.3472, 0.0131), (0.5625, 0.0137)]
    assert [bounded_interval(scores)[:2] for scores in models] == [pytest.approx(row, abs=5e-5) for row in expected]
    difference = bounded_interval(models[1] - models[2], lowest=-1)
    assert difference[:2] == pytest.approx((0.0432, 0.0144), abs=5e-5)
    assert difference.low > 0


def test_taubench_published_pass_k(shared_data):
    repeats = columns(shared_data / "matrices" / "taubench_airline_gpt4o_repeats.csv")
    successes, attempts = repeats.sum(axis=0).astype(int), np.full(50, 4)
    found = [pass_all_k(successes, attempts, k).mean() for k in (1, 2, 3, 4)]
    assert found == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)
    assert bounded_interval(repeats.mean(axis=0)).stderr == pytest.approx(0.0522, abs=5e-5)


def test_pass_at_k_is_unknown_with_too_few_attempts():
    found = pass_at_k(np.array([0, 1, 3, 1]), np.array([4, 4, 4, 1]), 2)
    assert found == pytest.approx([0, 0.5, 1, math.nan], nan_ok=True)


@pytest.mark.parametrize("alpha", [0.05, 0.025, 0.00005])
def test_bound_is_the_pearson3_quantile_of_the_values_and_one_worst(alpha):
    values = np.random.default_rng(0).beta(0.5, 3, 40)
    padded = np.append(values, 0)
    sd = math.sqrt(padded.var() / 42)
    skew = 2 * stats.moment(padded, 3) / (42 * 43 * sd**3)
    assert bounded_interval(values, alpha).low == pytest.approx(padded.mean() + sd * stats.pearson3.ppf(alpha, skew))
    assert bounded_interval(1 - values, alpha).high == pytest.approx(1 - bounded_interval(values, alpha).low)


@pytest.mark.parametrize("n", [20, 50, 200])
def test_exact_coverage_of_every_pass_rate(n):
    intervals = np.array([bounded_interval(np.arange(n) < passes) for passes in range(n + 1)])
    rates = np.linspace(0.001, 0.999, 999)[:, None]
    covered = (intervals[:, 2] <= rates) & (rates <= intervals[:, 3])
    assert (stats.binom.pmf(np.arange(n + 1), n, rates) * covered).sum(axis=1).min() >= 0.9495


@pytest.mark.parametrize("n", [20, 50, 200])
@pytest.mark.parametrize(("losses", "wins"), [(0.02, 0), (0.05, 0.01), (0.1, 0.2)])
def test_coverage_of_a_paired_difference(n, losses, wins):
    runs = np.random.default_rng(0).choice([-1.0, 0, 1], (500, n), p=[losses, 1 - losses - wins, wins])
    intervals = [bounded_interval(run, lowest=-1) for run in runs]
    assert np.mean([each.low <= wins - losses <= each.high for each in intervals]) >= 0.95


COSTS = {
    "normal": (lambda rng, size: rng.normal(5, 1, size), 5),
    "exponential": (lambda rng, size: rng.exponential(1, size), 1),
    "lognormal": (lambda rng, size: rng.lognormal(0, 1, size), math.exp(0.5)),
    "paired": (lambda rng, size: rng.lognormal(0, 1, size) - rng.lognormal(0, 1, size), 0),
}


@pytest.mark.parametrize("n", [20, 200])
@pytest.mark.parametrize(("draw", "truth"), COSTS.values(), ids=COSTS)
def test_coverage_of_a_cost(draw, truth, n):
    intervals = [unbounded_interval(run) for run in draw(np.random.default_rng(0), (1000, n))]
    assert np.mean([each.low <= truth <= each.high for each in intervals]) >= 0.94


def test_a_large_sample_of_costs_gets_the_normal_interval():
    found = unbounded_interval(np.random.default_rng(0).exponential(1e-6, 1_000_000), 0.00005)
    assert (found.high - found.low) / found.stderr == pytest.approx(2 * 3.89, rel=0.01)


@pytest.mark.parametrize(("q", "n"), [(0.5, 20), (0.95, 100), (0.95, 1000)])
def test_coverage_of_a_percentile(q, n):
    intervals = [percentile_interval(run, q) for run in np.random.default_rng(0).random((500, n))]
    assert np.mean([each.low <= q <= each.high for each in intervals]) >= 0.94


def test_percentile_bounds_are_the_tabulated_order_statistics():
    median = percentile_interval(np.arange(1.0, 101), 0.5)
    assert (median.mean, median.low, median.high) == (50.5, 40, 61)
    assert percentile_interval(np.arange(71.0), 0.95).high == math.inf
    assert percentile_interval(np.arange(72.0), 0.95).high == 71


EDGES = {
    "no scores": (lambda: bounded_interval([]), (math.nan, 0, 0, 1)),
    "no confidence": (lambda: bounded_interval([0, 1], 0.5), (0.5, 0.5, 0.5, 0.5)),
    "one cost": (lambda: unbounded_interval([3.0]), (3, 0, -math.inf, math.inf)),
    "equal costs": (lambda: unbounded_interval([0.1] * 3), (0.1, 0, 0.1, 0.1)),
    "no latencies": (lambda: percentile_interval([], 0.95), (math.nan, 0, -math.inf, math.inf)),
    "one latency": (lambda: percentile_interval([2.0], 0.5), (2, 0, -math.inf, math.inf)),
}


@pytest.mark.parametrize(("interval", "expected"), EDGES.values(), ids=EDGES)
def test_edges(interval, expected):
    assert interval() == pytest.approx(expected, nan_ok=True, abs=0)
    assert {type(value) for value in interval()} == {float}


def test_perfect_scores_leave_room_for_doubt():
    assert bounded_interval(np.ones(20))[2:] == pytest.approx((0.025 ** (1 / 20), 1), abs=0.002)


@pytest.mark.parametrize(
    ("alpha", "sizes"), [(0.05, [149, 440, 890, 1660, 3200]), (0.005, [263, 750, 1590, 3040, 5950])]
)
def test_cases_that_a_margin_of_two_points_needs(alpha, sizes):
    margins = [decidable_margin(n, alpha, share) for n, share in zip(sizes, [0, 0.02, 0.05, 0.1, 0.2], strict=True)]
    assert margins == pytest.approx([0.02] * 5, rel=0.01)


def test_an_equal_candidate_passes_the_decidable_margin_four_times_in_five():
    margin = decidable_margin(300, 0.05, 0.1)
    runs = np.random.default_rng(0).choice([-1.0, 0, 1], (1000, 300), p=[0.05, 0.9, 0.05])
    passed = [bounded_interval(run, 0.05, lowest=-1).low >= -margin for run in runs]
    assert np.mean(passed) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(("threshold", "limits"), [(0.7, {}), (0.8, {}), (0.7, UNBOUNDED), (0.8, UNBOUNDED)])
def test_cases_to_decide_is_where_the_bound_clears_the_threshold(threshold, limits):
    values = np.array([1.0, 1, 1, 0])
    copies = cases_to_decide(values, threshold, 0.05, **limits) // 4
    fewer, more = (bounded_interval(np.tile(values, n), 0.05, **limits) for n in (copies - 1, copies + 1))
    assert fewer.low < threshold < fewer.high
    assert not more.low <= threshold <= more.high


@pytest.mark.parametrize(
    ("values", "threshold", "limits"), [([0, 1], 0.5, {}), ([0, 1], 0.50001, {}), ([], 0.5, {}), ([3], 1, UNBOUNDED)]
)
def test_no_number_of_cases_decides(values, threshold, limits):
    assert cases_to_decide(values, threshold, 0.05, **limits) is None
