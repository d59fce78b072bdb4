"""Runs, and their scorecards."""

from typing import Any

import sqlalchemy as sa

from bakeoff_core.records.stored import Definition, RunRecord, RunStatus, RunSummary
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.reasons import GateVerdict, Phase
from bakeoff_core.store.schema import documents, experiments, runs
from bakeoff_core.store.upserts import put

_columns = {**experiments.c, **documents.c, **runs.c}
_summaries = sa.select(*(_columns[name] for name in RunSummary.__struct_fields__)).select_from(runs.join(experiments))
_records = sa.select(*(_columns[name] for name in RunRecord.__struct_fields__)).select_from(
    runs.join(experiments).join(documents)
)


def get(db: sa.Connection, run: int) -> RunRecord | None:
    row = db.execute(_records.where(runs.c.id == run)).first()
    return RunRecord(*row) if row else None


def find(
    db: sa.Connection, namespace: str | None, name: str | None = None, limit: int | None = None
) -> list[RunSummary]:
    """Newest first. The local namespace is "", and None is all of them."""
    query = _summaries.order_by(runs.c.id.desc()).limit(limit)
    for column, wanted in ((experiments.c.namespace, namespace), (experiments.c.name, name)):
        if wanted is not None:
            query = query.where(column == wanted)
    return [RunSummary(*row) for row in db.execute(query)]


def can_be_last_passed(run: RunSummary) -> bool:
    return run.verdict == GateVerdict.PASSED and not run.status.loosened


def start(
    db: sa.Connection, namespace: str, name: str, definition: Definition, *, epoch: int | None, **values: Any
) -> int:
    """Adds the Experiment's next run. With no epoch, it begins one."""
    put(db, experiments, [{"namespace": namespace, "name": name, "last_run": 0}], replace=False)
    experiment, number = db.execute(
        experiments.update()
        .where(experiments.c.namespace == namespace, experiments.c.name == name)
        .values(last_run=experiments.c.last_run + 1)
        .returning(experiments.c.id, experiments.c.last_run)
    ).one()
    values |= {"experiment_id": experiment, "number": number, "epoch": epoch or number}
    values.setdefault("status", RunStatus())
    run: int = db.execute(runs.insert().values(phase=Phase.PENDING, **values).returning(runs.c.id)).one()[0]
    db.execute(documents.insert().values(run_id=run, definition=definition))
    return run


def update(db: sa.Connection, run: int, **values: Any) -> None:
    for table, key in ((runs, runs.c.id), (documents, documents.c.run_id)):
        if own := {name: value for name, value in values.items() if name in table.c}:
            db.execute(table.update().where(key == run), own)


def scorecard(db: sa.Connection, run: int) -> Scorecard | None:
    """As last saved: when the run ended, or within the last few seconds of its work."""
    text = db.scalar(sa.select(documents.c.scorecard).where(documents.c.run_id == run))
    return Scorecard.model_validate_json(text) if text else None
