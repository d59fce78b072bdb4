import math

import numpy as np
import pytest

from bakeoff_core.planner.racing import Entrant, first_rung, race
from bakeoff_core.store import Store
from benchmarks.racing import hard_case, raced

TOLERANCE = 0.01


def entrant(tenths, n, **state):
    """One that gets `tenths` of every ten units right, evenly spread."""
    return Entrant((np.arange(n) * 3 % 10 < tenths).astype(float), **state)


DECISIONS = {
    "nobody entered": ([], set()),
    "a newcomer starts": ([entrant(9, 200), entrant(0, 0)], {1}),
    "a clear loser pauses": ([entrant(9, 40), entrant(2, 40)], {0}),
    "a close rival goes on": ([entrant(9, 20), entrant(8, 20)], {0, 1}),
    "a rival stays paused behind a strong leader": ([entrant(9, 200), entrant(4, 20)], set()),
    "it wakes when the leader fades": ([entrant(4, 200), entrant(4, 20)], {1}),
    "the busy get no new target": ([entrant(9, 20, busy=True), entrant(8, 20)], {1}),
    "one with no runner holds nobody back": ([entrant(0, 0, busy=True), entrant(2, 40)], {1}),
    "nor does one lucky score": ([entrant(10, 1, busy=True), entrant(2, 40)], {1}),
    "a fast poor one waits for a better one": ([entrant(9, 20, busy=True), entrant(4, 100)], set()),
    "the baseline is the engine's to run": ([entrant(9, 20, finishes=True), entrant(8, 20)], {1}),
    "a finished poor baseline is no bar": ([entrant(2, 200, finishes=True), entrant(9, 40), entrant(5, 40)], {1}),
    "a finished good baseline is": ([entrant(9, 200, finishes=True), entrant(5, 40)], set()),
    "a twin cannot win by the tolerance": ([entrant(7, 200), entrant(7, 150)], set()),
    "missing scores are not zeros": ([entrant(9, 200), Entrant(np.array([1] + [math.nan] * 19))], {1}),
    "nothing but missing scores": ([entrant(9, 200), Entrant(np.full(8, math.nan))], {1}),
}


@pytest.mark.parametrize(("entrants", "advancing"), DECISIONS.values(), ids=DECISIONS)
def test_who_advances(entrants, advancing):
    assert set(race(entrants, 200, TOLERANCE).advance) == advancing


@pytest.mark.parametrize(
    ("done", "total", "target"), [(0, 3, 3), (0, 200, 8), (8, 200, 12), (80, 200, 100), (90, 99, 99)]
)
def test_rungs(done, total, target):
    assert race([entrant(5, done)], total, TOLERANCE).advance == {0: target}


def test_an_estimate_discounts_an_easy_prefix():
    ease = np.linspace(1, 0.2, 400)
    entrants = [Entrant(ease), Entrant(ease[:300] - 0.1), entrant(0, 0)]
    leader, rival, newcomer = race(entrants, 400, TOLERANCE).estimates
    assert entrants[1].scores.mean() == pytest.approx(0.6, abs=0.001)
    assert (leader, rival) == pytest.approx((0.6, 0.5), abs=0.006)
    assert math.isnan(newcomer)


def replay(scores, speeds):
    """Race the rows, each scoring `speeds` units a tick. Gives the share evaluated, and whether the winner is wrong."""
    count, total = scores.shape
    done, targets = np.zeros(count, dtype=int), np.full(count, first_rung(total))
    targets[0] = total  # the baseline
    while (done < targets).any():
        done = np.minimum(done + speeds, targets)
        entrants = [Entrant(scores[i, :n], busy=n < targets[i], finishes=i == 0) for i, n in enumerate(done)]
        for index, target in race(entrants, total, TOLERANCE).advance.items():
            targets[index] = target
    means = scores.mean(axis=1)
    return done.sum() / scores.size, means[done == total].max() < means.max() - TOLERANCE - 1e-9


def simulate(draw, runs, uneven=False):
    rng = np.random.default_rng(0)
    outcomes = []
    for _ in range(runs):
        scores = draw(rng)
        count, total = scores.shape
        speeds = np.ceil(rng.lognormal(0, 0.7, count) * total / 25).astype(int) if uneven else total
        outcomes.append(replay(scores, speeds))
    return np.mean(outcomes, axis=0)


@pytest.mark.parametrize(
    ("name", "uneven", "runs", "most"),
    [
        ("llmbar_model_x_prompt", False, 100, 0.13),
        ("llmbar_model_x_prompt", True, 40, 0.14),
        ("gsm8k_4models", False, 40, 0.53),
    ],
)
def test_recorded_scores(shared_data, name, uneven, runs, most):
    scores = np.genfromtxt(shared_data / "matrices" / f"{name}.csv", delimiter=",", skip_header=1)[:, 1:].T
    share, wrong = simulate(lambda rng: rng.permutation(scores, axis=1), runs, uneven)
    assert share <= most
    assert wrong <= 0.05


def passes(rates, total, shared=1.8):
    """Each row passes exactly its rate of the cases, whose difficulty (sd `shared`) all rows have in common."""

    def draw(rng):
        ease = rng.normal(0, shared, total) + rng.logistic(size=(len(rates), total))
        return (ease.argsort().argsort() < np.round(np.array(rates) * total)[:, None]).astype(float)

    return draw


def graded(rng):
    logits = rng.normal(0.8, 0.15, (25, 1)) + rng.normal(0, 1, 300) + rng.normal(0, 0.7, (25, 300))
    return 1 / (1 + np.exp(-logits))


FAMILIES = {
    "one of fifty is better by two points": (passes([0.7] * 49 + [0.72], 500), 200, 0.75),
    "near the ceiling": (passes([0.95] * 19 + [0.97], 400), 60, 0.5),
    "near the floor": (passes([0.05] * 19 + [0.08], 400), 60, 0.7),
    "uncorrelated": (passes(np.linspace(0.4, 0.6, 20), 400, shared=0), 60, 0.5),
    "graded scores": (graded, 60, 0.35),
}


@pytest.mark.parametrize(("draw", "runs", "most"), FAMILIES.values(), ids=FAMILIES)
def test_synthetic_scores(draw, runs, most):
    share, wrong = simulate(draw, runs)
    assert share <= most
    assert wrong <= 0.05


def test_the_leader_advances_first_and_then_the_highest_bound():
    entrants = [entrant(7, 20), entrant(8, 20), entrant(9, 100), entrant(8, 10)]
    assert list(race(entrants, 200, TOLERANCE).advance) == [2, 3, 1]


def test_rivals_that_ask_one_model_take_turns_which_saves_calls_and_idles_no_connection(tmp_path):
    """The best of 20 has an ordinary start."""
    matrix = hard_case(np.random.default_rng(0), cases=120, variants=20)
    matrix[8:, 1] = 1
    evaluated, reports = {}, {}
    for one_model in (False, True):
        with Store(tmp_path / str(one_model)) as store:
            runner = raced(store, matrix, one_model).work()
            assert runner.live.refresh().scorecard.best == "v1"
        evaluated[one_model], reports[one_model] = len(runner.produced), runner.sequence
    assert evaluated[True] < 0.9 * evaluated[False]
    assert reports[True] < reports[False]
