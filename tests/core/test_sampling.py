"""What Optuna is told, and what it is asked."""

import pytest

from bakeoff_core.analysis.space import Space
from bakeoff_core.planner import sampling
from bakeoff_core.planner.sampling import Observation
from tests.core.test_search import K, searching

RATE = "python.config.rate"


@pytest.mark.parametrize(("low", "high", "step"), [(0, 0.9, 0.3), (0.1, 1, 0.3), (0, 0.3, 0.1), (0.7, 0.8, 0.1)])
def test_both_ends_of_a_range_with_steps_are_proposed(low, high, step):
    spec = searching({RATE: {"min": low, "max": high, "step": step}, K: {"min": 1, "max": 10**6}}, algorithm="random")
    rates = {params[RATE] for params in sampling.propose(spec, Space(spec), [], set(), 40)}
    assert (min(rates), max(rates), len(rates)) == (low, high, round((high - low) / step) + 1)


def test_tpe_learns_that_the_last_step_is_best():
    spec = searching({RATE: {"min": 0, "max": 0.9, "step": 0.3}, K: {"min": 1, "max": 10**6}})
    space = Space(spec)
    points = [{RATE: rate, K: k} for k in range(1, 10**6, 10**5) for rate in (0, 0.3, 0.6, 0.9)]
    seen = [Observation(space.locate(params), [params[RATE]], {}) for params in points]
    assert sampling.propose(spec, space, seen, {each.coordinates for each in seen}, 1)[0][RATE] == 0.9


def test_a_long_search_keeps_the_middle_of_its_front_and_its_best_feasible_trials():
    spec = searching({K: {"min": 0, "max": 10**6}}, pareto=["score", "cost"])
    seen = [Observation((n,), [n / 1000, n / 1000], {"rule": n - 900}) for n in range(1000)]
    seen[501] = Observation((501,), [0.8, 0.1], {"rule": -1})
    kept = {each.coordinates[0] for each in sampling.thinned(spec.search.pareto, seen)}
    assert {501, 899, 1} <= kept
    assert 999 not in kept
    assert len(kept) < 500
