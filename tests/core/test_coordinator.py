"""Leases, reuse and the life of a run. It is also the store's contract: each test runs on SQLite and PostgreSQL."""

import random

import pytest

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Case, Output, Result, Score, Snapshot, Usage
from bakeoff_core.records.wire import (
    LEASE_SECONDS,
    AddCases,
    Amount,
    Conclude,
    Evaluate,
    Fail,
    FinishLoad,
    Funds,
    Hello,
    Pool,
    Recall,
    Refused,
    SearchCases,
)
from bakeoff_core.spec.trial import TrialSpec
from bakeoff_core.store import StoreError, retention, runs
from tests.simulation import ERROR, MISSING, Runner, Simulation, by_name, spec_of


@pytest.fixture
def sim(either_store):
    return Simulation(either_store)


def parity(variant, row, repeat):
    return float(row % 2 or variant["name"] == "b")


def means(card):
    return {result.name: result.metrics["score"].mean for result in card.results}


def test_runs_every_variant_on_every_case_once(sim):
    card = sim.run(spec_of("a", "b", repeats=2), 30, parity)
    assert (card.phase, card.best, card.tied, means(card)) == ("Succeeded", "b", [], {"b": 1, "a": 0.5})
    assert len(sim.produced) == len(set(sim.produced)) == card.spent.evaluated == 120
    assert card.results[0].metrics["quality"].vs_baseline.fixed == 15


def test_an_edit_pays_only_for_what_it_changed(sim):
    sim.run(spec_of("a", "b"), 10, parity)
    edited = {"name": "b", "version": "2", "python": {"function": "app:f"}}
    card = sim.run(spec_of("a", edited), [11, *reversed(range(10))], parity)
    assert (card.run, card.spent.reused, card.spent.evaluated) == (2, 10, 12)
    assert means(card)["a"] == pytest.approx(6 / 11)


def test_a_renamed_variant_is_free_and_twins_keep_their_own_outputs(sim):
    x, y, z = ({"name": name, "version": "1", "python": {"function": "app:f"}} for name in "xyz")
    sim.run(spec_of(x, y), 10, by_name(x=[0] * 10, y=[1] * 10))
    card = sim.run(spec_of(x, y, z), 10, None)
    assert (card.spent.reused, means(card)["x"], means(card)["y"]) == (30, 0, 1)


def test_more_repeats_reuse_the_first(sim):
    sim.run(spec_of("a"), 10, lambda variant, row, repeat: row / 10)
    card = sim.run(spec_of("a", repeats=3), 10, lambda variant, row, repeat: 0 if repeat else 1 / 0)
    assert (card.spent.reused, means(card)["a"]) == (10, pytest.approx(0.15))


def test_errors_and_missing_results_are_tried_again(sim):
    first = sim.run(spec_of("a"), 40, lambda variant, row, _: {0: ERROR, 1: MISSING}.get(row, 1))
    assert (first.results[0].errors, first.results[0].missing, means(first)["a"]) == (1, 1, 38 / 39)
    second = sim.run(spec_of("a"), 40, lambda *_: 1, triggers={"retry": "1"})
    assert (sim.produced, means(second)["a"]) == ([("a", 0), ("a", 1)], 1)


@pytest.mark.parametrize(
    "variant",
    [
        {"python": {"function": "app:f"}},
        {"http": {"url": "http://bot"}},
        {"chat": {"model": "openai/own", "baseUrl": "http://vllm", "prompt": "hi"}},
        {"chat": {"model": "ollama/llama3", "prompt": "hi"}},
        {"chat": {"model": "openai/own", "prompt": "hi"}, "runner": {"envFrom": [{"secretRef": {"name": "address"}}]}},
        {"chat": {"model": "openai/own", "prompt": "hi"}, "runner": {"image": "ours"}},
    ],
)
def test_what_can_change_unseen_is_not_reused(sim, variant):
    spec = spec_of({"name": "a", **variant})
    sim.run(spec, 5, parity)
    card = sim.run(spec, 5, parity, triggers={"retry": "1"})
    assert card.spent.reused == 0
    assert any("`version`" in finding for finding in card.findings)


def test_a_variant_with_another_secret_may_reach_another_model(sim):
    def reading(secret):
        chat = {"model": "openai/own", "prompt": "hi"}
        return spec_of(
            {"name": "a", "version": "1", "chat": chat, "runner": {"envFrom": [{"secretRef": {"name": secret}}]}}
        )

    assert [sim.run(reading(secret), 5, parity).spent.reused for secret in ("old", "new", "old")] == [0, 0, 5]


def test_a_rerun_reuses_nothing_older_even_later(sim):
    sim.run(spec_of("a"), 5, lambda *_: 0)
    assert sim.run(spec_of("a"), 3, lambda *_: 1, triggers={"rerun": "x"}).spent.reused == 0
    card = sim.run(spec_of("a"), 5, lambda *_: 1)
    assert (card.spent.reused, means(card)["a"]) == (3, 1)


def test_nothing_is_reused_across_namespaces_or_names(sim):
    sim.run(spec_of("a"), 5, parity)
    for other in (Simulation(sim.store, namespace="other"), Simulation(sim.store, name="other")):
        other.run(spec_of("a"), 1, parity)
        assert other.run(spec_of("a"), 5, parity).spent.reused == 1


@pytest.mark.parametrize(
    ("edit", "run"),
    [
        ({"gate": {"rules": [{"metric": "score", "atLeast": 0.1}]}}, 1),
        ({"budget": {"calls": 999}, "limits": {"concurrency": 2}, "description": "new"}, 1),
        ({"runner": {"replicas": 3, "resources": {"limits": {"cpu": 1}}}}, 1),
        ({"seed": 0, "repeats": 1}, 1),
        ({"runner": {"env": [{"name": "MODE", "value": "new"}]}}, 2),
        ({"seed": 1}, 2),
    ],
)
def test_which_edits_continue_a_run(sim, edit, run):
    sim.run(spec_of("a"), 20, parity)
    card = sim.run(spec_of("a", **edit), 20, parity)
    assert (card.run, card.phase, card.verdict) == (run, "Succeeded", "Passed" if "gate" in edit else None)


def test_an_invalid_edit_leaves_the_run_alone(sim):
    sim.open(spec_of("a"), 5)
    with pytest.raises(InvalidInput, match="no `model`"):
        sim.open(spec_of({"name": "a", "chat": {"prompt": "hi"}}), 5)
    assert sim.run(spec_of("a"), 5, parity).run == 1


def test_an_edit_stops_stale_work_and_keeps_what_was_in_flight(sim):
    runner = Runner(sim.open(spec_of("a"), 100), parity)
    runner.report()
    runner.evaluate(10)
    sim.open(spec_of("a", "b"), 100)
    assert runner.report().done
    assert runner.tasks == []
    assert runner.live.refresh().scorecard.reason == "Superseded"
    assert sim.run(spec_of("a", "b"), 100, parity).spent.reused == 10


def test_an_ended_run_is_not_written_again(sim, monkeypatch):
    spec = spec_of("a", "b")
    card = sim.run(spec, 5, parity)
    sim.restart()
    monkeypatch.setattr(sim.store, "write", None)
    live = sim.coordinator.latest("team", "test")
    assert live.adopt([TrialSpec(experiment="test", variant="a")]) == ["a"]
    assert live.refresh(alive=[]).scorecard == card


def test_a_lapsed_lease_is_handed_out_again_and_the_first_write_wins(sim):
    live = sim.open(spec_of("a"), 4)
    slow, other = Runner(live, lambda *_: 0), Runner(live, lambda *_: 1)
    slow.report()
    assert other.report().tasks == []
    sim.clock.now += LEASE_SECONDS + 1
    assert len(other.report().tasks) == 4
    other.evaluate(3)
    other.report()
    slow.work()
    other.work()
    card = live.refresh().scorecard
    assert (card.spent.evaluated, means(card)["a"]) == (4, 0.75)


def test_random_crashes_lose_nothing_and_count_nothing_twice(sim):
    spec, dice = spec_of("a", "b", "c", repeats=2), random.Random(0)
    expected = Simulation(sim.store, name="calm").run(spec, 40, parity)
    live = sim.open(spec, 40)
    runners = [Runner(live, parity) for _ in range(3)]
    while not (card := live.refresh(alive=[runner.name for runner in runners]).scorecard).ended:
        index, fault = dice.randrange(3), dice.random()
        runner = runners[index]
        runner.evaluate(dice.randrange(8))
        posted = list(runner.results)
        runner.report()
        if fault < 0.15:
            runners[index] = Runner(live, parity)
        elif fault < 0.3:  # The answer was lost: it posts the same again, and never learns of its new tasks.
            runner.results, runner.tasks = posted, runner.tasks[:2]
        elif fault < 0.45:
            sim.restart()
            live = sim.open(spec, 40)
            for each in runners:
                each.live = live
    assert (card.results, card.spent) == (expected.results, expected.spent)


def test_a_failed_write_changes_nothing(sim, monkeypatch):
    runner = Runner(sim.open(spec_of("a"), 4), parity)
    runner.report()
    runner.evaluate()
    unsent = list(runner.results)

    def full(*_):
        raise StoreError("StoreFull", "full")

    with monkeypatch.context() as patch:
        patch.setattr("bakeoff_core.store.leases.save", full)
        with pytest.raises(StoreError):
            runner.report()
    assert runner.live.refresh().scorecard.progress.done == 0
    runner.results = unsent
    assert runner.work().live.refresh().scorecard.progress.done == 4


def test_a_runner_may_post_only_what_it_was_handed(sim):
    live = sim.open(spec_of("a", "b"), 3)
    mine, theirs = (Runner(live, parity, Pool("evaluate", name)) for name in "ab")
    assert {brief.name for brief in mine.report().trials.values()} == {"a"}
    theirs.report()
    stolen = theirs.tasks[0]
    mine.results = [Result(stolen.trial, stolen.slot, Output(0), scores={"quality": Score(0)})]
    mine.report()
    assert live.refresh().scorecard.progress.done == 0
    with pytest.raises(Refused):
        mine.send(Fail("Sabotage", "no", stolen.trial))
    with pytest.raises(Refused):
        mine.send(SearchCases(0, 10))
    with pytest.raises(Refused):
        mine.send(AddCases(0, []))
    mine.name = theirs.name
    with pytest.raises(Refused):
        mine.report()


def test_an_own_image_sees_no_answer_and_gives_no_score(sim):
    own = {"name": "a", "python": {"function": "app:f"}, "runner": {"image": "mine"}}
    live = sim.open(spec_of(own, dataset={"cases": [{"row": 0, "label": "secret"}]}), 3)
    producer = Runner(live, parity, Pool("produce", "a"))
    assert "secret" not in repr(producer.send(Hello())) + repr(producer.report())
    task = producer.tasks[0]
    producer.results = [Result(task.trial, task.slot, Output(1), scores={"quality": Score(1)})]
    with pytest.raises(Refused):
        producer.report()
    producer.work()
    assert live.refresh().pools == {Pool("score"): 3}
    scorer = Runner(live, None, Pool("score"))
    scorer.report(memos={"verdict": "yes"})
    Runner(live, None, Pool("produce", "a")).report(memos={"reply": "its own"})
    assert producer.send(Recall(["verdict", "reply"])) == {"reply": "its own"}
    assert scorer.send(Recall(["verdict", "reply"])) == {"verdict": "yes"}
    assert scorer.work().produced == []
    assert means(live.refresh().scorecard) == {"a": 1 / 3}


def test_a_half_loaded_dataset_is_never_seen(sim):
    from bakeoff_core.coordinator import Setup

    live = sim.coordinator.open(Setup("team", "test", spec_of("a")), reopen_finished=True)
    first, second = Runner(live, parity), Runner(live, parity)
    assert (first.send(Hello()).load, second.send(Hello()).load) == (True, False)
    first.send(AddCases(0, [Case(str(row), str(row), {"row": 0}) for row in range(5)]))
    with pytest.raises(Refused):
        first.send(FinishLoad(Snapshot("d", 9)))
    assert live.refresh(alive=[second.name]).scorecard.phase == "Pending"
    assert second.send(Hello()).load
    second.send(AddCases(0, [Case("nul\x00", "k", {"row": 1, "text": "nul\x00"})]))
    second.send(FinishLoad(Snapshot("d", 1)))
    assert means(second.work().live.refresh().scorecard) == {"a": 1}


def test_too_many_missing_results_fail_the_trial_with_the_cause(sim):
    card = sim.run(spec_of("a", "b"), 200, by_name(a=[1] * 200, b=[MISSING] * 200))
    assert (card.phase, card.result("b").phase, card.result("a").phase) == ("Failed", "Failed", "Succeeded")
    assert "The server was down." in card.message
    assert card.result("b").metrics == {}
    assert sum(name == "b" for name, _ in sim.produced) < 30


@pytest.mark.parametrize(
    ("reason", "shown"),
    [
        ("ValueError: Ada Lovelace owes us £12 is no number", "ValueError: [left out] is no number"),
        ("KeyError: 'secret'", "KeyError: '[left out]'"),
        ("The judge's reply is no JSON: 'It says that she\\'s in debt'.", "The judge's reply is no JSON: [left out]."),
        ('503: {"error": "too busy"}', '503: {"error": "too busy"}'),
    ],
)
def test_the_cause_of_missing_results_quotes_no_case(sim, reason, shown):
    runner = Runner(sim.open(spec_of("a"), 1), None)
    task = runner.report().tasks[0]
    output = Output({"answer": ["Ada Lovelace owes us £12"]})
    runner.tasks, runner.results = [], [Result(task.trial, task.slot, output, scores={"quality": Score(None, reason)})]
    assert runner.work().live.refresh().scorecard.message.endswith(f"The last: quality: {shown}")


@pytest.mark.parametrize(
    ("ours", "finding"),
    [
        (0.25, "Every variant scores below always giving the commonest answer (floor): at best 0.25, against 0.50."),
        (0.5, "No variant is clearly better than always giving the commonest answer (floor)."),
    ],
)
def test_a_winner_that_does_not_clear_the_floor_is_told(sim, ours, finding):
    spec = spec_of("a", {"name": "floor", "anchor": "majority"}, dataset={"path": "cases.csv", "expected": "label"})
    card = sim.run(spec, 20, by_name(a=[ours] * 20, floor=[0.5] * 20))
    assert (card.findings, card.tied_with_floor) == ([finding], True)


def test_a_wrong_key_stops_the_run_at_once(sim):
    runner = Runner(sim.open(spec_of("a", "b"), 100), parity)
    runner.report()
    runner.send(Fail("WrongKey", "The key was refused.", runner.tasks[0].trial))
    assert runner.report().done
    card = runner.live.refresh().scorecard
    assert (card.phase, card.reason, card.best, runner.tasks) == ("Failed", "WrongKey", None, [])


def test_any_edit_starts_a_stopped_run_again(sim):
    Runner(sim.open(spec_of("a", budget={"usd": 1}), 5), None).send(Fail("InvalidSpec", "A usd budget needs a price."))
    assert sim.run(spec_of("a", budget={"usd": 1}), 5, parity).phase == "Failed"
    assert sim.run(spec_of("a"), 5, parity).phase == "Succeeded"


def test_hand_made_trials_join_fail_alone_and_stop(sim):
    sim.run(spec_of("a"), 20, parity)
    wanted = [
        TrialSpec(experiment="test", variant="a", params={"python.config.k": 2.0}),
        TrialSpec(experiment="test", variant="a", params={"python.nonsense": 1}),
        TrialSpec(experiment="test", variant="a", params={"python.config.k": 3}, stop=True),
        TrialSpec(experiment="test", variant="unknown"),
    ]
    assert sim.live.adopt(wanted) == ["a[k=2]", "a[nonsense=1]", "a[k=3]", None]
    assert not sim.live.refresh().scorecard.ended
    card = Runner(sim.live, lambda *_: 1).work().live.refresh().scorecard
    assert (card.phase, card.best) == ("Succeeded", "a[k=2]")
    assert [card.result(name).phase for name in ("a[nonsense=1]", "a[k=3]")] == ["Failed", "Pruned"]


def test_suspend_keeps_the_run(sim):
    runner = Runner(sim.open(spec_of("a"), 50), parity)
    runner.report()
    runner.evaluate()
    sim.open(spec_of("a", suspend=True), 50)
    view = runner.work().live.refresh()
    assert (view.scorecard.phase, view.scorecard.progress.done, view.pools) == ("Suspended", 16, {})
    assert (sim.run(spec_of("a"), 50, parity).run, len(sim.produced)) == (1, 34)


def asking(calls, spent=0, keeps=0):
    return Funds(Usage(spent), Amount(calls=spent), Amount(calls=keeps), Amount(calls=spent + calls), Amount(calls=1))


def test_allowances_never_pass_the_cap_and_a_lapsed_one_is_spent(sim):
    live = sim.open(spec_of("a", budget={"calls": 10}), 100)
    first, second = Runner(live, parity), Runner(live, parity)
    assert first.report(funds=asking(7)).ceiling.calls == 7
    assert second.report(funds=asking(7)).ceiling.calls == 3
    grant = second.report(funds=asking(7, spent=3, keeps=3))
    assert (grant.ceiling.calls, grant.exhausted) == (3, False), "the first may still give some back"
    live.refresh(alive=[second.name])
    assert second.report(funds=asking(7, spent=3, keeps=3)).exhausted
    second.report(funds=Funds(Usage(3)), leaving=True)
    card = live.refresh().scorecard
    assert (card.phase, card.reason, card.spent.calls) == ("Stalled", "BudgetExhausted", 3)
    assert card.spent.reserved["calls"] == 7
    assert sim.run(spec_of("a", budget={"calls": 500}), 100, parity).phase == "Succeeded"


def test_a_time_budget_counts_only_working_time(sim):
    runner = Runner(sim.open(spec_of("a", budget={"time": "10s"}), 1000), parity)
    sim.clock.now += 60  # Its pod is slow to start.
    while not runner.report().done:
        runner.evaluate()
        sim.clock.now += 2
    card = runner.work().live.refresh().scorecard
    assert (card.phase, card.progress.done) == ("Stalled", 80)
    sim.clock.now += 9999
    assert sim.run(spec_of("a", budget={"time": "20s"}), 1000, parity).phase == "Succeeded"


def test_limits_are_shared_by_all_runners(sim):
    live = sim.open(spec_of("a", limits={"concurrency": 9, "requestsPerMinute": 600}), 1000)
    runners, grants = [Runner(live, parity) for _ in range(3)], {}
    for runner in runners * 3:
        runner.evaluate()
        grants[runner] = runner.report()
        working = [grant for grant in grants.values() if grant.concurrency]
        assert sum(grant.concurrency for grant in working) <= 9
        assert sum(grant.requests_per_minute for grant in working) <= 600.001
    assert [grant.concurrency for grant in grants.values()] == [3, 3, 3]
    runners[0].report(throttled=5)
    assert runners[1].report().pause == 5


def test_an_uneven_share_leaves_no_runner_out(sim):
    live = sim.open(spec_of("a"), 1000)
    runners, shares = [Runner(live, parity) for _ in range(5)], {}
    for runner in runners * 3:
        runner.evaluate()
        shares[runner] = runner.report().concurrency
    assert list(shares.values()) == [4, 3, 3, 3, 3]


def test_a_hand_made_trial_takes_the_stored_verdict_away(sim):
    sim.run(spec_of("a", gate={"rules": [{"metric": "score", "atLeast": 0.1}]}), 20, parity)
    sim.live.adopt([TrialSpec(experiment="test", variant="a", params={"python.config.k": 2})])
    sim.live.refresh()
    with sim.store.read() as db:
        assert runs.scorecard(db, sim.live.id).verdict is None


def test_a_variant_that_hangs_does_not_shut_out_a_later_runner(sim):
    live = sim.open(spec_of("hangs", "quick"), 100)
    hanging = Runner(live, parity, Pool("evaluate", "hangs"))
    hanging.report(running=hanging.report().concurrency)
    assert len(Runner(live, parity, Pool("evaluate", "quick")).work().produced) == 100


def test_memos_last_until_a_rerun(sim):
    Runner(sim.open(spec_of("a"), 1), None).report(memos={"verdict": {"answer": "yes"}})
    assert Runner(sim.open(spec_of("b"), 1), None).send(Recall(["verdict", "new"])) == {"verdict": {"answer": "yes"}}
    assert Runner(sim.open(spec_of("b"), 1, triggers={"rerun": "1"}), None).send(Recall(["verdict"])) == {}


def test_an_optimizer_never_reaches_the_holdout(sim):
    search = {"algorithm": "gepa", "trials": 2, "space": {"python.config.text": {"text": {}}}}
    live = sim.open(
        spec_of({"name": "a", "python": {"function": "app:f", "config": {"text": "old"}}}, search=search), 10
    )
    optimizer, params = Runner(live, None, Pool("optimize")), {"python.config.text": "new"}

    def answer(variant, *_):
        return variant["python"]["config"]["text"] == "new"

    assert [case.id for case in optimizer.send(SearchCases(0, 99))] == list("0123456")
    for forbidden in (Evaluate(params, [7]), Evaluate(params, [-1]), Evaluate({"chat.examples": ["9"]}, [0])):
        with pytest.raises(Refused):
            optimizer.send(forbidden)
    assert optimizer.send(Evaluate(params, [2, 5])).results is None
    assert optimizer.send(Evaluate({"python.config.text": "third"}, [0])).trial is None
    with pytest.raises(Refused):
        optimizer.send(Conclude("a[text=new]", "not evaluated yet"))
    Runner(live, answer).work()
    feedback = optimizer.send(Evaluate(params, [2, 5]))
    assert [(result.slot, result.scores["quality"].value) for result in feedback.results] == [(2, 1), (5, 1)]
    optimizer.send(Conclude(feedback.trial, "Done."))
    card = Runner(live, answer).work().live.refresh().scorecard
    assert (card.phase, card.best, card.results[0].split, card.results[0].cases) == (
        "Succeeded",
        "a[text=new]",
        "holdout",
        3,
    )


def test_pruning_spares_what_later_runs_need(sim):
    gate = {"confidence": 0.5, "rules": [{"metric": "score", "atLeast": 0.5}]}
    for number, (score, tags) in enumerate([(1, ["v1"]), (1, []), (1, []), (0, []), (0, [])]):
        sim.run(spec_of("a", gate=gate), 3, lambda *_, score=score: score, triggers={"rerun": str(number)}, tags=tags)
    sim.open(spec_of("b"), 3)
    now = sim.clock.now + 100
    assert retention.prune(sim.store, namespace=None, now=now, older_than=101) == []
    assert retention.prune(sim.store, namespace="other", now=now) == []
    assert [run.number for run in retention.prune(sim.store, namespace="team", now=now)] == [4, 2]
    assert len(retention.prune(sim.store, namespace="team", now=now, everything=True)) == 3
    with sim.store.read() as db:
        assert [run.number for run in runs.find(db, "team")] == [6]


def test_a_pruned_run_is_forgotten(sim):
    sim.run(spec_of("a"), 3, parity)
    retention.prune(sim.store, namespace=None, now=sim.clock.now, everything=True)
    assert sim.coordinator.latest("team", "test") is None
    assert sim.run(spec_of("a"), 3, parity).run == 2


def test_only_one_process_runs_an_experiment(sim):
    def claimed(name):
        with sim.store.claim("", name):
            return True

    with sim.store.claim("", "test"):
        assert claimed("other")
        with pytest.raises(StoreError, match="Another process"):
            claimed("test")
    assert claimed("test")
