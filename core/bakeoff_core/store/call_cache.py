"""Paid answers other than outputs: verdicts, embeddings and an optimizer's proposals."""

from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from bakeoff_core.digests import digest
from bakeoff_core.records.stored import RunRecord
from bakeoff_core.store.schema import call_cache
from bakeoff_core.store.upserts import put

_recall = sa.select(call_cache.c.key, call_cache.c.value).filter_by(experiment_id=sa.bindparam("experiment"))
_recall = _recall.where(call_cache.c.key.in_(sa.bindparam("wanted", expanding=True)))


def recall(db: sa.Connection, run: RunRecord, keys: Iterable[str]) -> dict[str, Any]:
    asked = {digest(run.epoch, key): key for key in keys}
    found = db.execute(_recall, {"experiment": run.experiment_id, "wanted": list(asked)})
    return {asked[stored]: value for stored, value in found}


def has_any(db: sa.Connection, run: int) -> bool:
    """Whether this run was the last to make or to use any."""
    return db.scalar(sa.select(call_cache.c.key).filter_by(run_id=run).limit(1)) is not None


def keep(db: sa.Connection, run: RunRecord, values: Mapping[str, Any]) -> None:
    owner = {"experiment_id": run.experiment_id, "run_id": run.id}
    rows = [owner | {"key": digest(run.epoch, key), "value": value} for key, value in values.items()]
    put(db, call_cache, rows)


def adopt(db: sa.Connection, run: RunRecord, keys: Iterable[str]) -> None:
    """Moves the cached answers that this run used to it, so that they survive pruning of the run that paid."""
    if rows := [{"stored": digest(run.epoch, key)} for key in keys]:
        theirs = call_cache.update().filter_by(experiment_id=run.experiment_id).where(call_cache.c.run_id < run.id)
        db.execute(theirs.where(call_cache.c.key == sa.bindparam("stored")).values(run_id=run.id), rows)


def forget(db: sa.Connection, run: int) -> None:
    db.execute(call_cache.delete().filter_by(run_id=run))
