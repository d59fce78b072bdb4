"""Divides the budget and the limits among a run's runners. It does no I/O."""

import math
from collections.abc import Collection, Iterable

from bakeoff_core.records.evidence import Usage
from bakeoff_core.records.stored import Lease
from bakeoff_core.records.wire import Amount, Funds
from bakeoff_core.spec.experiment import Budget, Limits

_DIMENSIONS = ("usd", "calls", "tokens")
NO_QUOTA = Amount(math.inf, math.inf, math.inf)


def capped(budget: Budget) -> list[str]:
    return [name for name in _DIMENSIONS if getattr(budget, name) is not None]


def allot(budget: Budget, funds: Funds, others: Collection[Lease], most: Amount = NO_QUOTA) -> tuple[Amount, bool]:
    """A runner's new ceiling, and whether the budget is exhausted. All ceilings together never pass the cap.

    `most` is what quotas allow. Both are granted in one step, or two runners could each hold what the other lacks.
    """
    cap = Amount(*(math.inf if (each := getattr(budget, name)) is None else each for name in _DIMENSIONS))
    room = most.capped_by(cap - sum((lease.charged for lease in others), Amount()))
    names = [name for name in _DIMENSIONS if getattr(room, name) < math.inf]
    need = funds.need or Amount()
    # Others will give back what they do not use. What is gone for good decides whether to wait for that.
    gone = sum((Amount.of(lease.spent) if lease.live else lease.charged for lease in others), Amount.of(funds.spent))
    ceiling = funds.keeps
    if (funds.committed + need).within(room, names):
        ceiling = ceiling.at_least(funds.wanted.capped_by(room))
    only_capped = Amount(*(getattr(ceiling, name) if name in names else 0 for name in _DIMENSIONS))
    return only_capped, not (gone + need).within(cap, names)


def to_use(ceiling: Amount, funds: Funds, most: Amount) -> Amount:
    """A runner starts no more calls on a ceiling that it got before a quota was lowered."""
    return ceiling if ceiling.within(most, _DIMENSIONS) else ceiling.capped_by(funds.committed)


def total_spent(leases: Iterable[Lease]) -> Usage:
    total = Usage()
    for lease in leases:
        total.add(lease.spent)
        if not lease.live:
            lapsed = lease.charged - Amount.of(lease.spent)
            total.add(Usage.only_reserved(round(lapsed.calls), round(lapsed.tokens), lapsed.usd))
    return total


def share(limits: Limits, own: Lease, live: Collection[Lease], expected: int, unserved: int) -> tuple[int, float]:
    """A runner's cases in flight, and its share of the rate: an even share, as far as others have let go of it.

    It is divided among at least the `expected` runners. What does not divide evenly goes to those that came first.
    A little room is left for the `unserved` pools, or a variant whose calls hang would keep them from starting at all.
    """
    others = [lease for lease in live if lease is not own]
    working = [lease.worker for lease in live if lease.has_work or lease is own]
    concurrency, rivals = limits.concurrency, max(len(working), expected)
    even = len(range(working.index(own.worker), concurrency, rivals))
    # With more runners than cases, the turn goes to whoever finds one free.
    free = concurrency - sum(lease.concurrency for lease in others)
    cases = min(max(min(even, free - min(unserved, concurrency // 4)), 1), free)
    if limits.requests_per_minute is None:
        return max(cases, 0), 0.0
    rate_share = min(1 / min(rivals, concurrency), 1 - sum(lease.rate_share for lease in others))
    return (cases, rate_share) if cases > 0 and rate_share > 1e-6 else (0, 0.0)
