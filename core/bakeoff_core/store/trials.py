"""A run's Trials."""

from collections.abc import Sequence

import sqlalchemy as sa
from msgspec.structs import asdict

from bakeoff_core.records import RunRecord, TrialRecord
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
        rows = [{"trial": t.id, "target": t.target, "stop": t.stop, "failure": t.failure} for t in changed]
        db.execute(_update, rows)


def sharing_outputs(db: sa.Connection, run: RunRecord, trial: TrialRecord) -> list[int]:
    """The Trials of this Experiment's earlier runs whose outputs this one may reuse.

    Its namesakes come first, so that two equal variants, run to see the noise, each keep their own outputs.
    """
    query = (
        sa.select(trials.c.id)
        .join(runs)
        .where(trials.c.key == trial.key, runs.c.experiment_id == run.experiment_id)
        .where(runs.c.epoch == run.epoch, runs.c.id != run.id)
    )
    return list(db.scalars(query.order_by(trials.c.variant != trial.variant, trials.c.id.desc())))
