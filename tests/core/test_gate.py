"""A false pass is the worst fault that bakeoff can have."""

import numpy as np
import pytest

from bakeoff_core.records.evidence import Output, Usage
from tests.simulation import ERROR, MISSING, PAIRWISE, Runner, Simulation, by_name, spec_of

GOOD = [1] * 190 + [0] * 10
HALF = [1, 0] * 100


def gate(*rules, **fields):
    return {"rules": [{"metric": "quality"} | rule for rule in rules], **fields}


def costing(usd, latency=1.0, count=200):
    return [Output(1.0, usage=Usage(1, usd=usd * (1 + row % 3)), latency=latency) for row in range(count)]


VERDICTS = {
    "clearly above": (gate({"atLeast": 0.85}), HALF, GOOD, "Passed"),
    "above, but not surely": (gate({"atLeast": 0.94}), HALF, GOOD, "Inconclusive"),
    "plain means": (gate({"atLeast": 0.95}, confidence=0.5), HALF, GOOD, "Passed"),
    "clearly below": (gate({"atLeast": 0.85}), GOOD, HALF, "Failed"),
    "at most": (gate({"atMost": 0.6}), GOOD, HALF, "Passed"),
    "the same": (gate({"maxRegression": 0.02}), GOOD, GOOD, "Passed"),
    "the same, on too few cases": (gate({"maxRegression": 0.01}), GOOD, GOOD, "Inconclusive"),
    "a regression": (gate({"maxRegression": 0.05}), GOOD, HALF, "Failed"),
    "an improvement": (gate({"minImprovement": 0.3}), HALF, GOOD, "Passed"),
    "a relative improvement": (gate({"minImprovement": "50%"}), HALF, GOOD, "Passed"),
    "too small a relative one": (gate({"minImprovement": "150%"}), HALF, GOOD, "Failed"),
    "a relative regression": (gate({"maxRegression": "60%"}), GOOD, HALF, "Passed"),
    "one failed rule fails all": (gate({"atLeast": 0.1}, {"atLeast": 0.94}, {"atMost": 0.5}), HALF, GOOD, "Failed"),
    "missing is against the candidate": (gate({"atLeast": 0.96}), HALF, [MISSING] * 8 + [1] * 192, "Inconclusive"),
    "missing is for the baseline": (
        gate({"maxRegression": 0.02}),
        [MISSING] * 8 + [0] * 192,
        [0] * 200,
        "Inconclusive",
    ),
    "a broken baseline": (gate({"maxRegression": 0.05}), [ERROR] * 11 + GOOD[11:], GOOD, "Inconclusive"),
    "a lost baseline": (gate({"atLeast": 0.1}), [MISSING] * 200, GOOD, "Inconclusive"),
    "a lost candidate": (gate({"atLeast": 0}), GOOD, [MISSING] * 200, "Inconclusive"),
    "errors score 0": (gate({"atLeast": 0.5}), GOOD, [ERROR] * 200, "Failed"),
    "few errors": (gate({"metric": "errors", "atMost": 0.02}), GOOD, GOOD, "Passed"),
    "more errors": (gate({"metric": "errors", "maxRegression": 0.02}), GOOD, [ERROR] * 40 + [1] * 160, "Failed"),
    "cheaper": (gate({"metric": "cost", "minImprovement": "50%"}), costing(1), costing(0.4), "Passed"),
    "not cheap enough": (gate({"metric": "cost", "minImprovement": "50%"}), costing(1), costing(0.6), "Failed"),
    "failing is not cheap": (
        gate({"metric": "cost", "minImprovement": "50%"}),
        costing(1),
        [ERROR] * 200,
        "Inconclusive",
    ),
    "failing is not quick": (gate({"metric": "latency", "atMost": 1}), GOOD, [ERROR] * 200, "Inconclusive"),
    "no share of nothing": (gate({"metric": "cost", "minImprovement": "50%"}), costing(0), costing(0), "Inconclusive"),
    "an unknown price is not 0": (
        gate({"metric": "cost", "atMost": 1}),
        GOOD,
        [Output(1.0, usage=Usage(1, unpriced=1), latency=1.0)] * 200,
        "Inconclusive",
    ),
    "a quick p95": (gate({"metric": "latency", "statistic": "p95", "atMost": 3}), GOOD, costing(1, 2.0), "Passed"),
    "a slow tail": (
        gate({"metric": "latency", "statistic": "p95", "atMost": 3}),
        GOOD,
        costing(1, 0.1, 170) + costing(1, 9.0, 30),
        "Failed",
    ),
    "a relative p95": (
        gate({"metric": "latency", "statistic": "p95", "maxRegression": "10%"}),
        costing(1, 1.0),
        costing(1, 1.2),
        "Failed",
    ),
    "failing is not a low score": (gate({"atMost": 0.05}), GOOD, [ERROR] * 200, "Inconclusive"),
    "a low score with one failure": (gate({"atMost": 0.05}), GOOD, [ERROR] + [0] * 199, "Passed"),
    "the baseline against itself": (gate({"maxRegression": 0.5}, candidate="old"), GOOD, GOOD, "Inconclusive"),
    "a Trial that does not exist": (gate({"atLeast": 0}, candidate="new[k=1]"), GOOD, GOOD, "Inconclusive"),
}


@pytest.mark.parametrize(("rules", "old", "new", "verdict"), VERDICTS.values(), ids=VERDICTS)
def test_verdicts(store, rules, old, new, verdict):
    card = Simulation(store).run(spec_of("old", "new", gate=rules), 200, by_name(old=old, new=new))
    assert (card.verdict, card.ready) == (verdict, verdict == "Passed"), card.gate


def test_there_is_no_verdict_before_the_planned_size(store):
    runner = Runner(Simulation(store).open(spec_of("a", gate=gate({"atLeast": 0.1}, allCases=True)), 200), lambda *_: 1)
    for _ in range(5):
        runner.evaluate()
        runner.report()
    assert runner.live.refresh().scorecard.verdict is None


def test_inconclusive_says_how_many_cases_would_decide(store):
    spec = spec_of("old", "new", gate=gate({"maxRegression": 0.02}))
    needed = Simulation(store).run(spec, 50, lambda *_: 1).gate.rules[0].cases_needed
    assert 250 <= needed <= 275
    assert Simulation(store).run(spec, needed, lambda *_: 1).verdict == "Passed"


P95 = gate({"metric": "latency", "statistic": "p95", "atMost": 3})


@pytest.mark.parametrize(
    ("repeats", "rows", "group"), [(10, 100, lambda _: None), (1, 1000, lambda row: str(row // 10))]
)
def test_a_percentile_is_of_outputs_and_not_of_their_means(store, repeats, rows, group):
    def one_in_ten_is_slow(_, row, repeat):
        return Output(1.0, latency=9.0 if (row + repeat) % 10 == 0 else 0.1)

    card = Simulation(store).run(spec_of("a", gate=P95, repeats=repeats), rows, one_in_ten_is_slow, group=group)
    assert card.gate.rules[0].value == card.results[0].metrics["latency"].p95 == 9
    assert not card.ready


def test_repeats_make_a_percentile_no_surer(store):
    [rule] = Simulation(store).run(spec_of("a", gate=P95, repeats=10), 20, lambda *_: 1).gate.rules
    assert (rule.verdict, rule.cases_needed) == ("Inconclusive", 104)
    assert Simulation(store).run(spec_of("a", gate=P95, repeats=10), 104, lambda *_: 1).verdict == "Passed"


def test_a_single_case_is_decided_by_repeats(store):
    [rule] = Simulation(store).run(spec_of("a", gate=gate({"atLeast": 0.9}), repeats=10), 1, lambda *_: 1).gate.rules
    assert "About 51 repeats would decide; there are 10." in rule.message


@pytest.mark.parametrize("metric", ["quality", "score"])
@pytest.mark.parametrize(("old", "verdict"), [(0.5, "Passed"), (ERROR, "Inconclusive")])
def test_winning_a_pairwise_question_needs_a_working_baseline(store, metric, old, verdict):
    metrics = [{"name": "quality", "judge": {"name": "judge"}}]
    spec = spec_of("old", "new", metrics=metrics, gate=gate({"metric": metric, "atLeast": 0.5}))
    assert Simulation(store).run(spec, 50, by_name(old=[old] * 50, new=[1] * 50), judges=PAIRWISE).verdict == verdict


def test_the_best_of_many_is_held_to_a_wider_bound(store):
    names, rules = ["old", *"abcdefghij"], {"maxRegression": 0.02}
    chosen = Simulation(store).run(spec_of(*names, gate=gate(rules)), 200, lambda *_: 1)
    named = Simulation(store, name="in-advance").run(
        spec_of(*names, gate=gate(rules, candidate="c")), 200, lambda *_: 1
    )
    assert [(card.gate.comparisons, card.verdict) for card in (chosen, named)] == [(10, "Inconclusive"), (1, "Passed")]


@pytest.mark.parametrize(("candidates", "runs"), [(1, 200), (10, 60)])
def test_false_passes_at_the_margin_are_rare(store, candidates, runs):
    """Each candidate is truly worse by exactly the margin. benchmarks/gates.py does the same many more times."""
    from benchmarks.gates import false_passes

    assert false_passes(store, candidates, runs, cases=60, seed=1) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / runs)


def released(**recorded):
    variants = [{"name": "released", "recorded": {"run": "lastPassed", **recorded}}, "app"]
    return spec_of(*variants, gate=gate({"maxRegression": 0.05}))


def test_no_worse_than_the_last_release(store):
    sim = Simulation(store)

    def release(scores):
        return sim.run(released(ifNone="skip"), 200, by_name(app=scores), triggers={"rerun": str(sim.clock.now)})

    verdicts = []
    for scores in (GOOD, HALF, HALF, GOOD):
        sim.clock.now += 1
        verdicts.append(release(scores).verdict)
    assert verdicts == ["Passed", "Failed", "Failed", "Passed"]


def test_a_first_release_passes_only_if_asked_to_and_if_it_works(store):
    assert Simulation(store, name="a").run(released(), 200, by_name(app=GOOD)).verdict == "Inconclusive"
    broken = Simulation(store, name="b").run(released(ifNone="skip"), 200, lambda *_: ERROR)
    assert broken.verdict == "Inconclusive"


def test_a_tagged_run_can_be_the_baseline(store):
    sim = Simulation(store)
    sim.run(spec_of("x", "y"), 200, by_name(x=GOOD, y=HALF), tags=["v1"])
    sim.run(spec_of("z"), 200, by_name(z=[0] * 200))
    card = sim.run(released(run="v1", variant="y"), 200, by_name(app=GOOD))
    assert (card.result("released").metrics["score"].mean, card.verdict, card.best) == (0.5, "Passed", "app")
    assert sim.run(released(run="v1", variant="typo", ifNone="skip"), 200, by_name(app=GOOD)).verdict == "Inconclusive"


def test_pass_rates_weigh_groups_as_the_mean_does(store):
    card = Simulation(store).run(
        spec_of("a", repeats=2), 3, lambda _, row, __: row == 2, group=lambda row: str(row // 2)
    )
    found = card.results[0].metrics["quality"]
    assert (found.mean, found.pass_at_k, found.pass_all_k) == (0.5, [0.5, 0.5], [0.5, 0.5])


def test_unreported_tokens_are_not_zero(store):
    spec = spec_of("a", gate=gate({"metric": "tokens", "atMost": 10}))
    card = Simulation(store).run(spec, 50, lambda *_: Output(1.0, usage=Usage(1, unpriced=1), latency=1.0))
    assert (card.verdict, "tokens" in card.results[0].metrics) == ("Inconclusive", False)
