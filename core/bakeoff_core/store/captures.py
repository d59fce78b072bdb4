"""Captured requests, which wait here for the runs that subscribe to their source."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from bakeoff_core.records.evidence import Case
from bakeoff_core.records.traffic import DEFAULT_KEEP, Receipt, share_of
from bakeoff_core.store.database import Store
from bakeoff_core.store.schema import captures, experiments, runs, subscriptions
from bakeoff_core.store.upserts import put

# A capture with less than this much of its `keep` left could be deleted before it has been evaluated.
_RESERVE = 0.1


class Subscription(NamedTuple):
    """What one run asks of a source."""

    run_id: int
    namespace: str
    source: str
    sample: float
    keep: float
    since: float  # It takes nothing that was captured earlier.
    until: float
    wanted: int  # How many more cases it would take now.
    cursor: int = 0  # The last capture that it took.
    erased: int = 0  # How many of its cases, from the first on, have had their text deleted.
    settled: int = 0  # How many of the erased cases can get no more results.
    hidden: tuple[str, ...] = ()  # The columns that its variants may not see.


def subscription(db: sa.Connection, run: int) -> Subscription | None:
    row = db.execute(sa.select(subscriptions).filter_by(run_id=run)).first()
    return Subscription(*row) if row else None


def subscribe(db: sa.Connection, wish: Subscription) -> None:
    """Saves the subscription, except for `erased`, which a sweep may be updating at the same time."""
    put(db, subscriptions, [wish._asdict()], replace=False)
    values = {name: value for name, value in wish._asdict().items() if name != "erased"}
    db.execute(subscriptions.update().filter_by(run_id=wish.run_id), values)


def epoch_start(db: sa.Connection, experiment: int, epoch: int) -> float:
    query = sa.select(sa.func.min(runs.c.created_at)).filter_by(experiment_id=experiment, epoch=epoch)
    return float(db.execute(query).scalar_one())


def count_waiting(db: sa.Connection, wish: Subscription, now: float, most: int) -> int:
    found = _waiting(wish, now, captures.c.id).limit(most).subquery()
    return db.execute(sa.select(sa.func.count()).select_from(found)).scalar_one()


def waiting(db: sa.Connection, wish: Subscription, now: float, most: int, room: int) -> list[tuple[int, float, Case]]:
    """The id, time and content of the oldest that the run has not taken, up to about `room` characters."""
    query = _waiting(wish, now, captures.c.id, captures.c.captured_at, captures.c.body, sa.func.length(captures.c.body))
    found = []
    with db.execute(query.limit(most).execution_options(yield_per=16)) as rows:
        for id_, captured_at, case, size in rows:
            found.append((id_, captured_at, case))
            room -= size
            if room <= 0:
                break
    return found


def _waiting(wish: Subscription, now: float, *columns: sa.ColumnElement[Any]) -> sa.Select[*tuple[Any, ...]]:
    return (
        sa.select(*columns)
        .where(captures.c.namespace == wish.namespace, captures.c.source == wish.source)
        .where(captures.c.id > wish.cursor, captures.c.share < wish.sample)
        .where(captures.c.captured_at >= max(wish.since, now - wish.keep * (1 - _RESERVE)))
        .order_by(captures.c.id)
    )


def asking(db: sa.Connection, namespace: str, source: str, now: float) -> list[Subscription]:
    """A run stops asking once enough is waiting for it, so a run that nothing drives cannot fill the store."""
    query = sa.select(subscriptions).filter_by(namespace=namespace, source=source).join(runs)
    query = query.where(runs.c.ended_at.is_(None), subscriptions.c.until > now, subscriptions.c.wanted > 0)
    wishes = [Subscription(*row) for row in db.execute(query)]
    return [wish for wish in wishes if count_waiting(db, wish, now, wish.wanted) < wish.wanted]


def subscribers(db: sa.Connection, namespace: str, source: str) -> list[str]:
    """The Experiments whose unfinished runs would take more."""
    query = sa.select(experiments.c.name).select_from(subscriptions.join(runs).join(experiments))
    query = query.where(subscriptions.c.namespace == namespace, subscriptions.c.source == source)
    return list(db.scalars(query.where(runs.c.ended_at.is_(None), subscriptions.c.wanted > 0)))


def receive(
    store: Store, namespace: str, source: str, cases: Sequence[Case], *, now: float, always: bool = False
) -> Receipt:
    """Stores the cases that a run asks for or, with `always`, all of them. One that is sent twice counts once."""
    rows = []
    with store.write() if cases else store.read() as db:
        wishes = asking(db, namespace, source, now)
        shared = {"namespace": namespace, "source": source, "captured_at": now}
        for case in cases:
            share = share_of(case.group or case.key)
            keeps = [wish.keep for wish in wishes if share < wish.sample]
            if keeps or always:
                expires_at = now + max(keeps, default=DEFAULT_KEEP)
                rows.append(shared | {"key": case.key, "share": share, "expires_at": expires_at, "body": case})
        put(db, captures, rows, replace=False)
    return Receipt(1.0 if always else max((wish.sample for wish in wishes), default=0.0), len(cases) - len(rows))
