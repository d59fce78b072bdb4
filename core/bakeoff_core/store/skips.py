"""How many requests a source did not capture while a run asked for them, by reason."""

from collections import Counter

import sqlalchemy as sa

from bakeoff_core.records.traffic import SKIP_REASONS, Skips
from bakeoff_core.store import captures
from bakeoff_core.store.database import Store
from bakeoff_core.store.schema import skips
from bakeoff_core.store.upserts import put


def note(store: Store, namespace: str, source: str, sent: Skips | None, *, now: float) -> bool:
    """Whether a run's counts grew. A sender's first totals are kept too, as they are from before the run asked."""
    if sent is None:
        return False
    totals = {reason: count for reason, count in sent.totals.items() if reason in SKIP_REASONS and count}
    rows = []
    with store.read() as db:
        for wish in captures.asking(db, namespace, source, now):
            key = {"run_id": wish.run_id, "sender": sent.sender}
            known = db.execute(sa.select(skips).filter_by(**key)).first()
            if known is None or known.latest != totals:
                rows.append(key | {"first": known.first if known else totals, "latest": totals})
    if rows:
        with store.write() as db:
            put(db, skips, rows)
    return any(row["first"] != totals for row in rows)


def of_run(db: sa.Connection, run: int) -> dict[str, int]:
    """The commonest reason first."""
    counts: Counter[str] = Counter()
    for row in db.execute(sa.select(skips).filter_by(run_id=run)):
        counts += Counter(row.latest) - Counter(row.first)
    return dict(counts.most_common())
