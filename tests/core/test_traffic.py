"""Which captures a run takes, and what `keep` leaves."""

import itertools

import pytest
import sqlalchemy as sa
from pydantic import ValidationError

from bakeoff_core.coordinator import Setup
from bakeoff_core.records.evidence import Output, Snapshot
from bakeoff_core.records.traffic import Skips, captured, share_of
from bakeoff_core.records.wire import Fail, FinishLoad, Hello
from bakeoff_core.store import Store, captures, cases, expiry, runs, schema, skips
from tests.simulation import MISSING, Runner, Simulation, spec_of

HOUR = 3600
GATE = {"rules": [{"metric": "quality", "atLeast": 0.5}]}
_rows = itertools.count()


on_both_stores = pytest.mark.parametrize("store", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def store(request, tmp_path):
    postgres = getattr(request, "param", None) == "postgres"
    with Store(request.getfixturevalue("new_postgres")() if postgres else tmp_path) as store:
        yield store


@pytest.fixture
def world(store):
    return Simulation(store)


def ask(world, *variants, triggers=None, gate=None, suspend=False, **traffic):
    dataset = {"traffic": {"source": "shop", "sample": 1, "cases": 10, "keep": HOUR} | traffic}
    spec = spec_of(*variants or "a", dataset=dataset, gate=gate, suspend=suspend)
    setup = Setup(world.namespace, world.name, spec, triggers=triggers or {})
    live = world.live = world.coordinator.open(setup, reopen_finished=True)
    if (loader := Runner(live, None)).send(Hello()).load:
        loader.send(FinishLoad(Snapshot("traffic:shop", 0)))
    live.refresh()
    return live


def arrive(world, count=0, turns=1, namespace="team", **options):
    conversations = [str(next(_rows)) for _ in range(count)] * turns
    batch = [captured(each, {"row": f"zebra {each}"}, {"response": "zebra"}) for each in conversations]
    return captures.receive(world.store, namespace, "shop", batch, now=world.clock(), **options)


def taken(world, live):
    live.refresh()
    with world.store.read() as db:
        return [case for _, case in sorted(cases.at(db, live.id, range(1000)).items())]


def work(live, answer=lambda *_: Output(1.0, latency=1.0, trajectory=[{"content": "zebra"}])):
    Runner(live, answer).work()
    return live.refresh().scorecard


def everything(store):
    with store.read() as db:
        return str([db.execute(sa.text(f"SELECT * FROM {name}")).all() for name in schema.metadata.tables])


def test_a_source_captures_only_while_a_run_asks(world):
    assert (arrive(world, 3).sample, arrive(world, 3).unwanted) == (0, 3)
    ask(world, sample=0.5)
    assert (arrive(world).sample, arrive(world, namespace="other").sample) == (0.5, 0)
    ask(world, sample=0.5, suspend=True)
    assert arrive(world).sample == 0
    ask(world, sample=0.5)
    world.restart()
    assert arrive(world).sample == 0.5
    world.coordinator.close("team", "test")
    assert arrive(world).sample == 0
    assert "zebra" not in everything(world.store)


def test_a_run_that_nothing_drives_stops_asking_once_enough_is_waiting(world):
    ask(world)
    assert [arrive(world, 6).sample for _ in range(3)] == [1, 1, 0]


@on_both_stores
def test_each_run_keeps_its_own_share_of_whole_conversations(store):
    wide, narrow = Simulation(store, name="wide"), Simulation(store, name="narrow")
    ask(wide, sample=0.6, cases=900), ask(narrow, sample=0.2, cases=900)
    assert arrive(wide, 100, turns=3).sample == 0.6
    more, fewer = ([case.group for case in taken(each, each.live)] for each in (wide, narrow))
    assert fewer == [group for group in more if share_of(group) < 0.2]
    assert 15 < len(fewer) < len(more) < 250
    assert {more.count(group) for group in more} == {3}
    assert work(wide.live).dataset.unit == "group"


def test_a_delivery_that_is_sent_twice_counts_once(world):
    live, batch = ask(world), [captured("c", {"row": 1}, {})]
    for _ in range(2):
        captures.receive(world.store, "team", "shop", batch, now=world.clock())
    assert len(taken(world, live)) == 1


def test_results_fill_in_and_the_verdict_comes_at_the_planned_count(world):
    live = ask(world, gate=GATE)
    arrive(world, 6)
    card = work(live)
    assert (card.reason, card.results[0].cases, card.verdict) == ("CollectingTraffic", 6, None)
    arrive(world, 6)
    world.restart()
    card = work(world.coordinator.run(live.id))
    assert (card.dataset.cases, card.verdict, arrive(world).sample) == (10, "Passed", 0)


@pytest.mark.parametrize("count", [0, 9])
def test_too_little_traffic_is_inconclusive(world, count):
    live = ask(world, gate=GATE, waitAtMost=60)
    arrive(world, count)
    work(live)
    world.clock.now += 61
    assert (arrive(world).sample, live.refresh().scorecard.verdict) == (0, "Inconclusive")


@pytest.mark.parametrize("trigger", ["rerun", "schedule"])
def test_an_edit_meets_the_same_requests_and_a_fresh_run_new_ones(world, trigger):
    arrive(world, 10, always=True)
    world.clock.now += 1
    first = taken(world, ask(world))
    work(world.live)
    edited = ask(world, "a", "b")
    assert (len(first), taken(world, edited), work(edited).spent.reused) == (10, first, 10)
    fresh = ask(world, "a", "b", triggers={trigger: "1"})
    assert taken(world, fresh) == []
    arrive(world, 4)
    world.clock.now += 1
    assert len(taken(world, ask(world, "a", "c"))) == 4


def test_a_verdict_on_stored_requests_says_so(world):
    live = ask(world)
    arrive(world, 10)
    assert "before this run" not in str(work(live).findings)
    world.clock.now += 1
    assert "10 of the 10 requests came before this run began" in str(work(ask(world, "a", "b")).findings)


@on_both_stores
def test_keep_deletes_each_case_at_its_own_time_and_leaves_the_numbers(world):
    live = ask(world, gate=GATE)
    arrive(world, 4)
    world.clock.now += 100
    arrive(world, 6)
    Runner(live, None).report(memos={"verdict": "zebra"}, leaving=True)
    before = work(live)
    assert expiry.sweep(world.store, world.clock() + HOUR - 101) == []
    assert expiry.sweep(world.store, world.clock() + HOUR - 1) == [live.id]
    assert [bool(case.inputs) for case in taken(world, live)] == [False] * 4 + [True] * 6
    expiry.sweep(world.store, world.clock() + HOUR)
    assert "zebra" not in everything(world.store)
    world.restart()
    reopened = world.coordinator.run(live.id)
    reopened.release(alive=())
    assert reopened.refresh().scorecard == before


@on_both_stores
def test_keep_reaches_failure_messages(world):
    live = ask(world, "a", "b", gate=GATE)
    arrive(world, 10)
    runner = Runner(live, lambda *_: MISSING)
    runner.send(Fail("BadRequest", 'It refused "zebra".', runner.report().tasks[0].trial))
    assert "zebra" in live.refresh(alive=()).scorecard.message
    expiry.sweep(world.store, world.clock() + HOUR)
    assert "zebra" not in everything(world.store)
    with world.store.read() as db:
        assert runs.scorecard(db, live.id).reason == "BadRequest"
    live.release(alive=())
    assert "zebra" not in live.refresh().scorecard.model_dump_json()


def test_what_was_in_flight_is_deleted_too_and_what_never_ran_is_missing(world):
    live = ask(world)
    arrive(world, 10)
    runner = Runner(live, lambda *_: Output(1.0, trajectory=[{"content": "zebra"}]))
    runner.report()
    runner.evaluate(3)
    expiry.sweep(world.store, world.clock() + HOUR)
    runner.report(memos={"verdict": "zebra"})
    runner.evaluate()
    runner.report(memos={"later": "zebra"}, leaving=True)
    (result,) = live.refresh().scorecard.results
    assert (result.missing, result.errors, result.metrics["quality"].cases) == (7, 0, 3)
    assert "zebra" not in everything(world.store)


@on_both_stores
def test_a_shortened_keep_reaches_back(world, monkeypatch):
    monkeypatch.setattr(expiry, "_BATCH", 3)
    live = ask(world)
    arrive(world, 10)
    work(live)
    work(ask(world, "a", "b", keep=60))
    expiry.sweep(world.store, world.clock() + 60)
    assert "zebra" not in everything(world.store)


def test_any_local_run_enforces_keep(store):
    world = Simulation(store, namespace="")
    arrive(world, 3, namespace="", always=True)
    assert "zebra" in everything(store)
    world.clock.now += 7 * 24 * HOUR
    world.run(spec_of("a"), 2, lambda *_: 1)
    assert "zebra" not in everything(store)


@pytest.mark.parametrize("field", [{"slices": ["a"]}, {"group": "user"}, {"limit": 5}, {"id": "n"}])
def test_a_field_that_traffic_would_ignore_is_refused(field):
    with pytest.raises(ValidationError, match="live traffic"):
        spec_of("a", dataset={"traffic": {"source": "shop"}} | field)


@on_both_stores
def test_a_waiting_run_says_how_many_requests_were_skipped_and_why(world):
    def deliver(sender, **totals):
        return skips.note(world.store, "team", "shop", Skips(sender * 16, totals), now=world.clock())

    live = ask(world, gate=GATE, waitAtMost=60)
    assert not deliver("a", not_chat=40)  # These are from before the run.
    assert not deliver("b")
    assert [deliver("a", not_chat=41, not_asked=9, zebra=1) for _ in range(2)] == [True, False]
    deliver("b", not_chat=2, too_large=5)
    words = "Requests skipped: 8 (5 too large; 3 not for chat completions, Responses or Messages)."
    assert work(live).message == f"0 of 10 cases have come. {words}"
    world.clock.now += 61
    assert work(live).gate.rules[0].message.endswith(f"`waitAtMost`. {words}")
