import random
from collections import Counter
from datetime import UTC, datetime

import pytest

from bakeoff_core.coordinator.teams.fairness import Asker, FairShares
from bakeoff_core.records.wire import Demand, Share, SharedModel
from bakeoff_core.spec.teams import SpendQuotaSpec

RATE = 97  # What is given out of 100 a second.
ALL = Share(50, 100)


class Runners:
    def __init__(self, concurrency=0):
        self.model = SharedModel("fast", ("host", "m"), concurrency=concurrency, rate=100)
        self.shares, self.held, self.now = FairShares(), {}, 0.0

    def ask(self, name, wants=ALL, may_grow=True):
        demand = Demand(wants, self.held.get(name, Share()))
        self.held[name] = self.shares.grant(self.model, Asker(*name), demand, self.now, may_grow=may_grow)

    def settle(self, wants):
        for name in list(wants) * 4:
            self.ask(name, wants[name])
        return {name: self.held[name].rate for name in wants}


def test_a_rate_is_even_among_namespaces_then_experiments_then_runners():
    rates = Runners().settle(dict.fromkeys(["ax1", "ay1", "ay2", "bz1"], ALL))
    assert rates == pytest.approx({"ax1": RATE / 4, "ay1": RATE / 8, "ay2": RATE / 8, "bz1": RATE / 2})


def test_what_one_has_no_use_for_goes_to_the_others():
    rates = Runners().settle({"ax1": Share(1, 7), "bx1": ALL, "cx1": ALL})
    assert rates == pytest.approx({"ax1": 7, "bx1": 45, "cx1": 45})


def test_the_share_of_a_silent_runner_comes_back():
    runners = Runners()
    runners.settle({"ax1": ALL, "bx1": ALL})
    runners.now += 6
    assert runners.settle({"ax1": ALL}) == {"ax1": RATE}


def test_no_share_grows_while_those_of_the_last_operator_may_be_in_use():
    runners = Runners()
    runners.settle({"ax1": ALL, "bx1": ALL})
    runners.shares = FairShares()
    runners.ask("ax1", may_grow=False)
    assert runners.held["ax1"].rate == RATE / 2


def test_runners_take_turns_when_they_outnumber_the_requests_in_flight():
    runners, served = Runners(concurrency=2), Counter()
    for step in range(400):
        runners.now = step / 10
        runners.settle(dict.fromkeys(["ax1", "ay1", "az1", "bx1"], ALL))
        served.update({name: share.concurrency for name, share in runners.held.items()})
    assert served == pytest.approx({"ax1": 133, "ay1": 133, "az1": 133, "bx1": 400}, abs=5)


def test_all_shares_together_never_pass_the_limits():
    chance, runners = random.Random(0), Runners(concurrency=7)
    for _ in range(2000):
        name = chance.choice("abc") + chance.choice("xy") + chance.choice("12")
        before = runners.held.get(name, Share())
        runners.ask(name, Share(chance.randrange(9), chance.uniform(0, 100)))
        # It may not have heard the answer yet.
        using = [*(share for who, share in runners.held.items() if who != name)]
        for own in (before, runners.held[name]):
            assert sum(share.concurrency for share in (*using, own)) <= 7
            assert sum(share.rate for share in (*using, own)) <= 100


@pytest.mark.parametrize(
    ("period", "today", "start", "end"),
    [
        ("day", "2028-02-29", "2028-02-29", "2028-03-01"),
        ("week", "2027-01-03", "2026-12-28", "2027-01-04"),
        ("month", "2027-12-31", "2027-12-01", "2028-01-01"),
        ("month", "2027-02-01", "2027-02-01", "2027-03-01"),
    ],
)
def test_a_quotas_period_follows_the_calendar(period, today, start, end):
    found = SpendQuotaSpec(calls=1, period=period).period_at(datetime.fromisoformat(f"{today}T23:59Z").timestamp())
    assert found == tuple(datetime.fromisoformat(day).replace(tzinfo=UTC) for day in (start, end))
