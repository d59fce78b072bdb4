"""A run's Trials."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import asdict

from bakeoff_core.records.stored import Provenance, RunRecord, TrialRecord
from bakeoff_core.store.schema import runs, trials

_records = sa.select(*(trials.c[name] for name in TrialRecord.__struct_fields__))
_update = trials.update().where(trials.c.id == sa.bindparam("trial"))


def of_run(db: sa.Connection, run: int) -> list[TrialRecord]:
    rows = db.execute(_records.where(trials.c.run_id == run).order_by(trials.c.number)).mappings()
    return [TrialRecord(**row) for row in rows]


def add(db: sa.Connection, run: int, trial: TrialRecord) -> None:
    """Stores a new Trial, and gives it its id."""
    values = asdict(trial) | {"run_id": run}
    del values["id"]
    trial.id = db.execute(trials.insert().returning(trials.c.id), values).scalar_one()


def save(db: sa.Connection, changed: Sequence[TrialRecord]) -> None:
    if changed:
        rows = [
            {"trial": t.id, "target": t.target, "stop": t.stop, "failure": t.failure, "key": t.key} for t in changed
        ]
        db.execute(_update, rows)


def save_provenance(db: sa.Connection, trial: TrialRecord) -> None:
    db.execute(_update, {"trial": trial.id, "provenance": trial.provenance})


class EarlierTrial(NamedTuple):
    id: int
    run: int  # Its number.
    created_at: float
    provenance: Provenance


_sources = sa.select(trials.c.id, runs.c.number, runs.c.created_at, trials.c.provenance).join(runs)


def source(db: sa.Connection, trial: int) -> EarlierTrial | None:
    row = db.execute(_sources.where(trials.c.id == trial)).first()
    return EarlierTrial(*row) if row else None


def provenances(db: sa.Connection, run: RunRecord) -> list[Provenance]:
    """Of this run's Trials, and of all those whose outputs it could reuse."""
    query = sa.select(trials.c.provenance).distinct().join(runs)
    query = query.where(runs.c.experiment_id == run.experiment_id, runs.c.epoch == run.epoch)
    return list(db.scalars(query.where(trials.c.key.is_not(None) | (runs.c.id == run.id))))


def sharing_outputs(db: sa.Connection, run: RunRecord, trial: TrialRecord) -> list[EarlierTrial]:
    """The Trials of this Experiment's earlier runs whose outputs this one may reuse.

    Those of the same name come first, so that two equal variants, run to measure noise, each keep their own outputs.
    """
    query = _sources.where(trials.c.key == trial.key, runs.c.experiment_id == run.experiment_id)
    query = query.where(runs.c.epoch == run.epoch, runs.c.id != run.id)
    query = query.order_by(trials.c.variant != trial.variant, trials.c.id.desc())
    return [EarlierTrial(*row) for row in db.execute(query)]
