import random

import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_core.planner import racing
from bakeoff_core.records.evidence import Output, Usage
from bakeoff_core.records.wire import Fail, Pool
from tests.simulation import MISSING, Runner, Simulation, by_name, spec_of

K = "python.config.k"
APP = {"name": "app", "version": "1", "python": {"function": "app:f", "config": {"k": 1, "mode": "a", "rate": 0.5}}}


def searching(space, variants=(APP,), fields=None, **search):
    return spec_of(*variants, search={"space": space, **search}, **(fields or {}))


def config(variant):
    return variant["python"]["config"]


def peak_at_six(variant, row, _):
    return random.Random(row).random() < 0.95 - 0.1 * abs(config(variant)["k"] - 6)


@pytest.fixture
def sim(store):
    return Simulation(store)


@pytest.mark.parametrize("algorithm", ["tpe", "random", "grid"])
def test_tries_each_point_once_and_confirms_the_winner(sim, algorithm):
    card = sim.run(searching({K: {"min": 1, "max": 12}}, algorithm=algorithm, trials=50), 400, peak_at_six)
    assert (card.best, card.search.trials, card.search.original) == ("app[k=6]", 12, {K: 1})
    assert card.search.stopped == "All 12 points of the space were tried."
    assert sim.produced[0][0] == "app"
    assert len(sim.produced) == len(set(sim.produced)) < 12 * 280 * 0.6
    assert {name for name, slot in sim.produced if slot >= 280} == {"app", "app[k=6]"}
    assert [(result.split, result.cases) for result in card.results[:2]] == [("holdout", 120)] * 2
    assert card.best_variant["python"]["config"]["k"] == 6
    assert card.progress.saved == 12 * 280 + 2 * 120 - len(sim.produced)


def test_tpe_finds_what_matters_in_a_mixed_space(sim):
    space = {
        K: {"min": 1, "max": 12},
        "python.config.rate": {"min": 0.001, "max": 1, "log": True},
        "python.config.mode": {"values": [1, True, "a", {"nested": [1]}]},
    }
    card = sim.run(searching(space, trials=30), 100, peak_at_six)
    assert (card.search.trials, config(card.best_variant)["k"]) == (30, 6)
    assert max(card.search.importances, key=card.search.importances.get) == K


def test_no_more_than_parallel_trials_run_at_once(sim):
    runner = Runner(sim.open(searching({K: {"min": 1, "max": 12}}, parallel=3), 200), peak_at_six)
    most = 0
    while runner.report(prefetch=500).tasks or runner.tasks:
        most = max(most, len({task.trial for task in runner.tasks}))
        runner.evaluate(7)
    assert most == 3


def test_raising_trials_and_editing_the_space_keep_what_applies(sim):
    sim.run(searching({K: {"values": [1, 3, 6]}}, trials=3), 100, peak_at_six)
    card = sim.run(searching({K: {"values": [1, 3, 5]}, "python.config.mode": {"values": ["a"]}}), 100, peak_at_six)
    assert (card.run, config(card.best_variant)["k"], card.result("app[k=6]").phase) == (1, 5, "Pruned")
    assert "app" not in {name for name, _ in sim.produced}
    assert card.search.trials == 3


def test_each_trial_sent_to_the_holdout_widens_the_gate(sim):
    gate = {"gate": {"rules": [{"metric": "score", "minImprovement": 0}]}}
    assert sim.run(searching({K: {"values": [1, 4]}}, fields=gate), 200, peak_at_six).gate.comparisons == 1
    assert sim.run(searching({K: {"values": [1, 4, 6]}}, fields=gate), 200, peak_at_six).gate.comparisons == 2


@pytest.mark.parametrize(("holdout", "comparisons"), [(0, 3), (0.3, 2)])
def test_narrowing_the_space_forgets_no_try(sim, holdout, comparisons):
    gate = {"gate": {"rules": [{"metric": "score", "minImprovement": 0}]}}
    sim.run(searching({K: {"values": [3, 4, 6]}}, fields=gate, holdout=holdout), 200, peak_at_six)
    card = sim.run(searching({K: {"values": [4]}}, fields=gate, holdout=holdout), 200, peak_at_six)
    assert (card.gate.candidate, card.gate.comparisons) == ("app[k=4]", comparisons)


@pytest.mark.parametrize("algorithm", ["tpe", "grid"])
def test_a_choice_that_is_the_variant_as_written_is_not_tried_again(sim, algorithm):
    search_the_web = [{"builtin": "serper"}]
    team = {"name": "t", "team": {"task": "Go.", "agents": [{"name": "a", "model": "m", "tools": search_the_web}]}}
    spec = searching({"team.agents.a.tools": {"values": [[], search_the_web]}}, [team], algorithm=algorithm)
    card = sim.run(spec, 10, lambda *_: 1)
    assert (card.search.trials, card.search.stopped) == (2, "All 2 points of the space were tried.")


@pytest.mark.parametrize(("reason", "ending"), [("QuotaExhausted", "QuotaExhausted"), ("RequestRejected", "Finished")])
def test_spent_quota_stops_a_search_and_a_rejected_proposal_does_not(sim, reason, ending):
    runner = Runner(sim.open(searching({K: {"values": [1, 6]}}), 100), peak_at_six)
    proposal = next(id_ for id_, brief in runner.report().trials.items() if not brief.is_baseline)
    runner.send(Fail(reason, "No.", proposal))
    card = runner.work().live.refresh().scorecard
    assert card.reason == ending
    assert "app[k=6] failed, and so had no chance to win." in card.findings


def test_a_search_that_finds_nothing_says_so(sim):
    card = sim.run(searching({K: {"values": [1, 2]}}), 100, lambda *_: 1)
    assert (card.best, card.findings) == ("app", ["The search found nothing better than the baseline, so app stays."])


def test_a_winner_that_loses_on_the_holdout_is_not_best(sim):
    card = sim.run(searching({K: {"values": [1, 2]}}), 100, lambda v, row, _: (config(v)["k"] == 2) == (row < 70))
    assert card.best == "app"
    assert "did not beat app on the holdout" in card.findings[0]


def test_the_holdout_splits_no_group(sim):
    card = sim.run(searching({K: {"values": [1, 6]}}), 100, peak_at_six, group=lambda row: str(row // 8))
    assert (card.dataset.unit, card.dataset.holdout) == ("group", 28)


def test_an_invalid_proposal_fails_alone(sim):
    chat = {"name": "app", "chat": {"model": "openai/x", "prompt": "hi", "maxTokens": 5}}
    card = sim.run(searching({"chat.maxTokens": {"values": [0, 5, 9]}}, [chat]), 20, lambda *_: 1)
    assert (card.phase, card.result("app[maxTokens=0]").phase) == ("Succeeded", "Failed")


def priced(variant, row, _):
    k = config(variant)["k"]
    return Output(float(row % 10 < {1: 2, 2: 9, 3: 5, 4: 10}[k]), usage=Usage(1, usd=k), latency=1.0)


def test_the_pareto_front_leaves_out_what_is_beaten(sim):
    card = sim.run(searching({K: {"min": 1, "max": 4}}, pareto=["score", "cost"]), 100, priced)
    assert (card.search.front, card.progress.saved) == (["app[k=4]", "app[k=2]", "app"], 0)


@pytest.mark.parametrize(
    ("pareto", "rule"),
    [(["cost"], {"metric": "score", "atLeast": 0.7}), (["score"], {"metric": "cost", "atMost": 3.5})],
)
def test_absolute_rules_constrain_the_search(sim, pareto, rule):
    card = sim.run(searching({K: {"min": 1, "max": 4}}, pareto=pareto, fields={"gate": {"rules": [rule]}}), 300, priced)
    assert (card.best, card.gate.candidate, card.verdict) == ("app[k=2]", "app[k=2]", "Passed")


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"python.config.kk": {"min": 1, "max": 2}}, "Did you mean 'k'"),
        ({"chat.model": {"values": ["x"]}}, "chat.model"),
        ({"python.config.rate": {"min": 0, "max": 1}}, "a grid needs"),
    ],
)
def test_a_bad_space_is_refused(sim, space, message):
    with pytest.raises(InvalidInput, match=message):
        sim.open(searching(space, algorithm="grid"), 10)


def test_a_race_finishes_a_candidate_even_if_the_baseline_leads(sim):
    spec = spec_of("old", "a", "b", race={"enabled": True}, gate={"rules": [{"metric": "score", "maxRegression": 0}]})
    card = sim.run(spec, 200, by_name(old=[1] * 200, a=[0] * 200, b=[1, 0] * 100))
    assert (card.best, card.gate.candidate, card.verdict, card.result("a").phase) == ("old", "b", "Failed", "Pruned")


def test_a_trial_with_no_runner_holds_nobody_back(sim):
    live = sim.open(spec_of("old", "good", "late", race={"enabled": True}), 200)
    answer = by_name(old=[0] * 200, good=[1, 1, 0, 1] * 50, late=[1] * 200)
    assert len(Runner(live, answer, Pool("evaluate", "good")).work().produced) == 200
    assert Runner(live, answer).work().live.refresh().scorecard.best == "late"


def test_a_search_ends_as_soon_as_its_starting_point_is_lost(sim):
    card = sim.run(searching({K: {"min": 1, "max": 99}}, trials=50), 100, lambda *_: MISSING)
    assert (card.phase, card.reason) == ("Failed", "TrialFailed")
    assert card.search.trials <= 4


@pytest.mark.parametrize("algorithm", ["tpe", "random", "grid"])
def test_a_long_search_tries_each_point_once_and_does_not_race_them_all_at_each_step(sim, monkeypatch, algorithm):
    fields, race = [], racing.race
    monkeypatch.setattr(racing, "race", lambda entrants, *rest: fields.append(len(entrants)) or race(entrants, *rest))
    spec = searching({K: {"min": 1, "max": 120}}, algorithm=algorithm, trials=200, holdout=0)
    card = sim.run(spec, 12, lambda variant, *_: 0.1 + 0.8 * (config(variant)["k"] == 77))
    assert (card.best, card.search.stopped) == ("app[k=77]", "All 120 points of the space were tried.")
    assert len(sim.produced) == len(set(sim.produced))
    assert all(each.search_score is not None for each in card.results)
    assert (fields[-1], sum(size > 80 for size in fields) < 10) == (120, True)


def test_a_trial_that_a_long_search_set_aside_wins_once_the_leader_falls(sim):
    """The baseline leads on its first cases, and its others come last. The best Trial has the worst start."""

    def answer(variant, position, _):
        k = config(variant)["k"]
        return 0.5 * (position < 24) if k == 1 else 0.9 if k == 5 and position >= 8 else 0.1 - 0.01 * (k == 5)

    spec = searching({K: {"min": 1, "max": 70}}, algorithm="grid", holdout=0, fields={"limits": {"concurrency": 200}})
    runner = Runner(sim.open(spec, 80), answer, by_position=True)
    while runner.report():
        runner.tasks.sort(key=lambda task: task.slot >= 24)
        if not (quick := sum(task.slot < 24 for task in runner.tasks)):
            break
        runner.evaluate(quick)
    assert sim.live.refresh().scorecard.search.trials == 70
    runner.work()
    assert sim.live.refresh().scorecard.best == "app[k=5]"
