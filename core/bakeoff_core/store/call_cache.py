"""Paid answers other than outputs: verdicts, embeddings and an optimizer's proposals."""

from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from bakeoff_core.digests import digest
from bakeoff_core.records.stored import RunRecord
from bakeoff_core.store.database import put
from bakeoff_core.store.schema import memos

_recall = sa.select(memos.c.key, memos.c.value).where(
    memos.c.experiment_id == sa.bindparam("experiment"), memos.c.key.in_(sa.bindparam("wanted", expanding=True))
)


def recall(db: sa.Connection, run: RunRecord, keys: Iterable[str]) -> dict[str, Any]:
    asked = {digest(run.epoch, key): key for key in keys}
    found = db.execute(_recall, {"experiment": run.experiment_id, "wanted": list(asked)})
    return {asked[stored]: value for stored, value in found}


def keep(db: sa.Connection, run: RunRecord, values: Mapping[str, Any]) -> None:
    owner = {"experiment_id": run.experiment_id, "run_id": run.id}
    rows = [owner | {"key": digest(run.epoch, key), "value": value} for key, value in values.items()]
    put(db, memos, rows)


def adopt(db: sa.Connection, run: RunRecord, keys: Iterable[str]) -> None:
    """Gives this run the memos that it used, so that pruning the run that paid for them leaves them."""
    if rows := [{"stored": digest(run.epoch, key)} for key in keys]:
        theirs = memos.update().where(memos.c.experiment_id == run.experiment_id, memos.c.run_id < run.id)
        db.execute(theirs.where(memos.c.key == sa.bindparam("stored")).values(run_id=run.id), rows)
