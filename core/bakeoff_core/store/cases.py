"""A run's snapshot of its dataset."""

from collections.abc import Collection, Iterator, Sequence

import sqlalchemy as sa

from bakeoff_core.records.evidence import Case
from bakeoff_core.store.schema import cases
from bakeoff_core.store.upserts import put

_at = sa.select(cases.c.position, cases.c.body).where(
    cases.c.run_id == sa.bindparam("run"), cases.c.position.in_(sa.bindparam("positions", expanding=True))
)


def add(db: sa.Connection, run: int, start: int, batch: Sequence[Case]) -> None:
    rows = [
        {
            "run_id": run,
            "position": position,
            "key": case.key,
            "id": case.id,
            "strata": (case.group, case.strata) if case.group is not None or case.slices or case.classes else None,
            "body": case,
        }
        for position, case in enumerate(batch, start)
    ]
    put(db, cases, rows)


def clear(db: sa.Connection, run: int) -> None:
    db.execute(cases.delete().where(cases.c.run_id == run))


def count(db: sa.Connection, run: int) -> int:
    return db.execute(sa.select(sa.func.count()).where(cases.c.run_id == run)).scalar_one()


def keys(db: sa.Connection, run: int) -> list[str]:
    """By position."""
    return list(db.scalars(sa.select(cases.c.key).where(cases.c.run_id == run).order_by(cases.c.position)).all())


def reorder(db: sa.Connection, run: int, order: Sequence[int]) -> None:
    """`order` lists the present positions. Cases go by way of negative ones, as no two may ever share a position."""
    own = cases.update().where(cases.c.run_id == run)
    if moves := [{"old": old, "new": -1 - new} for new, old in enumerate(order) if old != new]:
        db.execute(own.where(cases.c.position == sa.bindparam("old")).values(position=sa.bindparam("new")), moves)
        db.execute(own.where(cases.c.position < 0).values(position=-1 - cases.c.position))


def at(db: sa.Connection, run: int, positions: Collection[int]) -> dict[int, Case]:
    """Up to some ten thousand cases, by position."""
    return dict(db.execute(_at, {"run": run, "positions": list(positions)}).all())


def named(db: sa.Connection, run: int, ids: Collection[str]) -> dict[str, tuple[int, Case]]:
    """The position and the content of the cases with these ids."""
    query = sa.select(cases.c.position, cases.c.body).where(cases.c.run_id == run, cases.c.id.in_(ids))
    return {case.id: (position, case) for position, case in db.execute(query)}


def strata(db: sa.Connection, run: int) -> Iterator[tuple[int, str | None, dict[str, str]]]:
    """The position, group and slices of each case that has any, in order."""
    query = sa.select(cases.c.position, cases.c.strata).where(cases.c.run_id == run, cases.c.strata.is_not(None))
    for position, (group, slices) in db.execute(query.order_by(cases.c.position)):
        yield position, group, slices
