"""What a rule or a ranking may rest on, and what the report says was counted."""

import numpy as np
import pytest

from bakeoff_core.records.evidence import Output, Usage
from bakeoff_views.report import scorecard
from bakeoff_views.report.blocks import Paragraph
from bakeoff_views.report.headline import headline
from benchmarks import gates
from benchmarks.gates import JUDGED, labels_of
from tests.simulation import MISSING, Simulation, by_name, spec_of

ALL, HALF = [1] * 200, [1, 0] * 100


def gate(metric="quality", **rule):
    return {"rules": [{"metric": metric, **rule}]}


@pytest.mark.parametrize("metric", ["quality", "score"])
@pytest.mark.parametrize(
    ("human", "labels", "verdict"),
    [(HALF, 60, "Failed"), (HALF, 12, "Failed"), ([0] * 200, 4, "Failed"), (ALL, 12, "Passed"), (ALL, 60, "Passed")],
)
def test_the_gate_goes_by_peoples_labels(store, metric, human, labels, verdict):
    spec = spec_of("a", metrics=JUDGED, gate=gate(metric, atLeast=0.9))
    assert (
        Simulation(store).run(spec, 200, by_name(a=ALL), **labels_of(range(labels), a=(ALL, human))).verdict == verdict
    )


@pytest.mark.parametrize(
    ("metric", "old", "new", "verdict"),
    [
        ("quality", [0] * 200, [0] * 200, "Inconclusive"),
        ("score", [0] * 200, [0] * 200, "Inconclusive"),
        ("quality", [0] * 200, HALF, "Passed"),
        ("errors", [0] * 200, [0] * 200, "Passed"),
    ],
)
def test_to_match_a_baseline_that_scores_nothing_is_no_pass(store, metric, old, new, verdict):
    spec = spec_of("old", "new", gate=gate(metric, maxRegression=0.1))
    assert Simulation(store).run(spec, 200, by_name(old=old, new=new)).verdict == verdict


def test_fifty_labels_that_agree_bound_the_score_as_the_report_does(store):
    spec = spec_of("a", metrics=JUDGED, gate=gate(atLeast=0.97))
    few, enough = (
        Simulation(store, name=str(count)).run(spec, 200, by_name(a=ALL), **labels_of(range(count), a=(ALL, ALL)))
        for count in (49, 50)
    )
    assert (few.verdict, enough.verdict) == ("Passed", "Inconclusive")
    assert enough.gate.rules[0].low == pytest.approx(enough.results[0].metrics["quality"].corrected.low, abs=0.02)


@pytest.mark.parametrize(
    ("people", "verdict"),
    [
        ({"old": ALL, "new": HALF}, "Failed"),
        ({"old": HALF, "new": ALL}, "Passed"),
        ({"new": HALF}, "Inconclusive"),
        ({"new": ALL}, "Passed"),
    ],
)
def test_labels_correct_both_sides_of_a_relative_rule(store, people, verdict):
    spec = spec_of("old", "new", metrics=JUDGED, gate=gate(maxRegression=0.1))
    labels = labels_of(range(60), **{name: (ALL, human) for name, human in people.items()})
    assert Simulation(store).run(spec, 200, by_name(old=ALL, new=ALL), **labels).verdict == verdict


@pytest.mark.parametrize(("name", "outputs", "verdict"), [("b", ALL, "Failed"), ("a", [0.99, *ALL], "Inconclusive")])
def test_labels_outlast_a_new_name_and_one_changed_output(store, name, outputs, verdict):
    spec, labels = spec_of(name, metrics=JUDGED, gate=gate(atLeast=0.9)), labels_of(range(60), a=(ALL, HALF))
    assert Simulation(store).run(spec, 200, by_name(**{name: outputs}), **labels).verdict == verdict


def test_corrected_intervals_hold_for_groups_of_alike_cases(store):
    assert gates.coverage_of_corrected_scores(store, runs=50, sizes=[10] * 20, seed=1) >= 0.94


def test_a_large_group_is_likelier_to_be_labelled_but_counts_no_more(store):
    """Ten bad groups of ten, and a hundred good single cases, of which a tenth are labelled."""
    human = [0] * 100 + [1] * 100
    labels = labels_of(range(0, 200, 10), a=(ALL, human))
    card = Simulation(store).run(
        spec_of("a", metrics=JUDGED),
        200,
        by_name(a=ALL),
        group=lambda row: str(row // 10) if row < 100 else None,
        **labels,
    )
    assert card.results[0].metrics["quality"].corrected.mean == pytest.approx(100 / 110, abs=0.05)


def test_the_interval_of_the_best_of_twenty_holds(store):
    assert gates.coverage_of_the_best_of_twenty(store, runs=30, cases=60, seed=1) >= 0.93


@pytest.mark.parametrize("baseline", ["a", "b"])
def test_trials_are_ranked_on_the_cases_that_both_have(store, baseline):
    a, b = [1] * 160 + [0] * 30 + [MISSING] * 10, [1] * 166 + [0] * 34
    card = Simulation(store).run(spec_of("a", "b", baseline=baseline), 200, by_name(a=a, b=b))
    assert card.best == "b"
    assert "worse" not in headline(card)
    assert "did better" not in headline(card)


def test_a_gap_that_could_be_chance_is_a_tie(store):
    answer = by_name(a=HALF, b=[0, 0, *HALF[2:]], c=[0] * 200)
    card = Simulation(store).run(spec_of("a", "b", "c"), 200, answer)
    assert (card.best, card.tied) == ("a", ["b"])
    assert headline(card).startswith("No clear winner.")


def test_the_headline_says_what_was_averaged(store):
    answer = by_name(a=[0] * 100 + [1] * 100)
    card = Simulation(store).run(spec_of("a"), 200, answer, group=lambda row: "one" if row < 100 else None)
    assert "on 200 cases in 101 groups. Each group counts once; over single cases it is 0.500." in headline(card)


def test_a_few_copies_count_in_the_reported_mean_but_not_in_the_gate(store):
    spec = spec_of("old", "new", gate=gate(atLeast=0.5))
    answer = by_name(old=[0] * 5 + [1] * 95, new=[1] * 97 + [0] * 3)
    card = Simulation(store).run(spec, 100, answer, group=lambda row: "copies" if row < 5 else None)
    found = card.result("new").metrics["score"]
    assert (card.best, found.mean, found.vs_baseline.delta) == ("new", 0.97, pytest.approx(0.02))
    assert card.gate.rules[0].value == 93 / 96


def test_a_cost_that_is_mostly_unknown_does_not_win(store):
    def answer(variant, row, _):
        unreported = variant["name"] == "a" and row
        return Output(
            1.0, latency=1.0, usage=Usage(1, 5, 5, {"a": 0.001, "b": 0.01}[variant["name"]], int(bool(unreported)))
        )

    spec = spec_of("a", "b", metrics=[{"name": "quality", "value": {}, "weight": 0}], gate=gate("cost", atMost=1))
    card = Simulation(store).run(spec, 50, answer)
    assert (card.best, card.tied) == ("b", ["a"])
    assert "did better" not in headline(card)


def test_usage_that_was_not_reported_is_not_said_to_be_none(store):
    card = Simulation(store).run(spec_of("a"), 5, lambda *_: 1)
    card = card.model_copy(update={"spent": card.spent.model_copy(update={"usd": None})})
    [last] = [block.text for block in scorecard.blocks(card) if isinstance(block, Paragraph)][-1:]
    assert last.startswith("Spent: usage not reported, cost unknown.")


def taking(seconds):
    return lambda *_: Output(1.0, latency=seconds)


def test_times_from_different_runs_are_not_compared(store):
    sim = Simulation(store)
    sim.run(spec_of("old"), 50, taking(1.0))
    card = sim.run(spec_of("old", "new"), 50, taking(0.5))
    assert card.result("new").metrics["latency"].vs_baseline is None
    assert card.result("new").metrics["score"].vs_baseline.delta == 0
    assert not sim.run(spec_of("old", "new", gate=gate("latency", minImprovement="30%")), 50, taking(0.5)).ready


def test_a_score_that_weighs_time_is_not_compared_across_runs_either(store):
    sim, metrics = Simulation(store), [{"name": "quality", "latency": {"atMost": 1}}]
    sim.run(spec_of("old", metrics=metrics), 50, lambda *_: 0)
    card = sim.run(spec_of("old", "new", metrics=metrics), 50, lambda *_: 1)
    assert card.result("new").metrics["score"].vs_baseline is None
    assert card.tied == ["old"]
    assert any("timed in different runs" in finding for finding in card.findings)


def test_times_from_a_log_are_compared_and_said_to_be_apart(store):
    log = {"name": "log", "recorded": {"column": "label", "latencyColumn": "seconds"}}
    spec = spec_of(log, "new", gate=gate("latency", minImprovement="30%"))
    card = Simulation(store).run(spec, 50, lambda variant, *_: Output(1.0, latency=1.0 + (variant["name"] == "log")))
    assert card.verdict == "Passed"
    assert "not taken together" in card.gate.rules[0].message


def test_each_side_of_a_relative_percentile_has_half_the_chance_of_a_miss(store):
    times = np.arange(1.0, 101)
    spec = spec_of("old", "new", gate=gate("latency", statistic="p50", maxRegression=19))
    [rule] = Simulation(store).run(spec, 100, lambda _, row, __: Output(1.0, latency=float(times[row]))).gate.rules
    # A median of 100 lies between the 40th and the 61st at 2.5% a side, and the 42nd and the 59th at 5%.
    assert (rule.verdict, rule.low, rule.high) == ("Inconclusive", -21, 21)


def release(sim, rows, scores):
    variants = [
        {"name": "released", "recorded": {"run": "lastPassed", "ifNone": "skip"}},
        {"name": "app", "version": str(rows), "python": {"function": "app:f"}},
    ]
    rules = [{"metric": "quality", "maxRegression": 0.05}, {"metric": "quality", "atLeast": 0.8}]
    return sim.run(spec_of(*variants, gate={"rules": rules}), rows, by_name(app=scores))


@pytest.mark.parametrize(
    ("rows", "scores", "verdicts", "said"),
    [
        (103, ALL, ["Passed", "Passed"], "had 100 of the 103 cases"),
        (150, [1] * 100 + [0] * 50, ["Passed", "Failed"], "had 100 of the 150 cases"),
        (103, [0] * 20 + ALL, ["Failed", "Inconclusive"], "had 100 of the 103 cases"),
        (range(30, 200), ALL, ["Inconclusive", "Passed"], "had only 70 of these 170 cases"),
    ],
)
def test_rules_against_an_earlier_run_use_the_cases_that_it_had(store, rows, scores, verdicts, said):
    sim = Simulation(store)
    assert release(sim, 100, ALL).ready
    rules = release(sim, rows, scores).gate.rules
    assert [rule.verdict for rule in rules] == verdicts
    assert said in rules[0].message
