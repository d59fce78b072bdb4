"""Captured requests, which wait here for the runs that ask for their source."""

from collections.abc import Sequence

import sqlalchemy as sa

from bakeoff_core.evidence import Case
from bakeoff_core.store.database import put
from bakeoff_core.store.schema import captures


def add(db: sa.Connection, namespace: str, source: str, cases: Sequence[Case], *, now: float, keep: float) -> None:
    """A case that is sent twice counts once."""
    shared = {"namespace": namespace, "source": source, "captured_at": now, "expires_at": now + keep}
    put(db, captures, [shared | {"key": case.key, "body": case} for case in cases], replace=False)


def after(
    db: sa.Connection, namespace: str, source: str, cursor: int, since: float, limit: int
) -> list[tuple[int, Case]]:
    query = sa.select(captures.c.id, captures.c.body).filter_by(namespace=namespace, source=source)
    query = query.where(captures.c.id > cursor, captures.c.captured_at >= since).order_by(captures.c.id).limit(limit)
    return [(id_, case) for id_, case in db.execute(query)]
