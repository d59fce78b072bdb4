"""Turns captured requests into a run's cases."""

from typing import TYPE_CHECKING

import sqlalchemy as sa

from bakeoff_core.store import captures, cases

if TYPE_CHECKING:
    from bakeoff_core.coordinator.ledger import Ledger

_BATCH = 2000


def collect(db: sa.Connection, ledger: "Ledger") -> None:
    """Takes what has been captured since it last looked, up to the planned count."""
    run, traffic = ledger.run, ledger.run.spec.dataset.traffic
    record, status = run.record, run.record.status
    if traffic is None or run.layout is None or not run.collecting or run.spec.suspend or status.superseded:
        return
    room = min(run.layout.planned - run.layout.size, _BATCH)
    if found := captures.after(db, record.namespace, traffic.source, status.cursor, run.now - traffic.keep, room):
        cases.add(db, record.id, run.layout.size, [case for _, case in found])
        status.cursor = found[-1][0]
        ledger.save_status(db)
        ledger.lay_out(db)
