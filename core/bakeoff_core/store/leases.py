"""What each runner holds and has spent."""

import sqlalchemy as sa

from bakeoff_core.records.stored import Lease
from bakeoff_core.store.schema import leases
from bakeoff_core.store.upserts import put


def of_run(db: sa.Connection, run: int) -> list[Lease]:
    return list(db.scalars(sa.select(leases.c.body).where(leases.c.run_id == run)))


def save(db: sa.Connection, run: int, *changed: Lease) -> None:
    put(db, leases, [{"run_id": run, "worker": lease.worker, "body": lease} for lease in changed])
