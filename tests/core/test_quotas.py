"""Reservations of a quota, on each kind of store."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from bakeoff_core.records.evidence import Usage
from bakeoff_core.records.wire import Amount, Funds
from bakeoff_core.spec.teams import SpendQuotaSpec
from bakeoff_core.store import namespaces, spending
from tests.simulation import Runner, Simulation, spec_of


@pytest.fixture
def sim(store):
    with store.write() as db:
        namespaces.assign(db, "team", "uid", 0, [])
    made = Simulation(store)
    made.coordinator.teams.set_quotas("team", {"cap": SpendQuotaSpec(calls=10, period="day")})
    return made


def runner_of(sim, name):
    sim.name = name
    return Runner(sim.open(spec_of("a"), 100), None)


def asking(calls, spent=0):
    so_far = Amount(calls=spent)
    return Funds(Usage(spent), so_far, so_far, Amount(calls=spent + calls), Amount(calls=1))


def test_runs_that_ask_at_the_same_moment_get_no_more_than_the_cap_between_them(sim):
    runners = [runner_of(sim, f"e{number}") for number in range(6)]
    with ThreadPoolExecutor(6) as threads:
        grants = list(threads.map(lambda runner: runner.report(funds=asking(7)), runners))
    assert sorted(grant.ceiling.calls for grant in grants) == [0, 0, 0, 0, 3, 7]
    assert not any(grant.exhausted for grant in grants), "some may yet be given back"


@pytest.mark.parametrize("is_seen_to_go", [True, False])
def test_what_a_killed_pod_had_reserved_is_used_until_the_period_ends(sim, is_seen_to_go):
    killed, other = runner_of(sim, "one"), runner_of(sim, "two")
    killed.report(funds=asking(7))
    other.report(funds=asking(7))
    if is_seen_to_go:
        killed.live.refresh(alive=())
    else:
        sim.clock.now += 31
    assert other.report(funds=asking(7, spent=3)).exhausted
    other.report(funds=Funds(Usage(3)), leaving=True)
    assert other.live.refresh().scorecard.reason == "SpendQuotaExhausted"
    sim.clock.now += 86400
    assert other.live.refresh().scorecard.phase == "Running"
    assert Runner(other.live, None).report(funds=asking(99)).ceiling.calls == 10


def test_a_report_that_comes_twice_is_counted_once(sim):
    runner = runner_of(sim, "one")
    for _ in range(2):
        runner.report(funds=Funds(Usage(3)), spent_on={"m": Amount(calls=2)}, leaving=True)
    with sim.store.read() as db:
        assert spending.ever(db) == {("team", "m"): Amount(calls=2), ("team", "other"): Amount(calls=1)}


def test_it_holds_from_the_first_report_after_a_restart(sim):
    runner = runner_of(sim, "one")
    sim.store.engine.dispose()
    sim.restart()
    runner.live = sim.coordinator.run(runner.live.id)
    assert runner.report(funds=asking(99)).ceiling.calls == 10


def test_a_lowered_quota_takes_back_what_was_granted(sim):
    runner = runner_of(sim, "one")
    runner.report(funds=asking(9))
    sim.coordinator.teams.set_quotas("team", {"cap": SpendQuotaSpec(calls=4)})
    grant = runner.report(funds=Funds(Usage(1), Amount(calls=2), Amount(calls=9), Amount(calls=9)))
    assert grant.ceiling.calls == 2
