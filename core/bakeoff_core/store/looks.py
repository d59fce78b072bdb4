"""What has been seen of an Experiment's evidence. It outlasts pruning, and holds digests but no case text."""

from collections.abc import Collection

import msgspec
import sqlalchemy as sa

from bakeoff_core.digests import digest
from bakeoff_core.records.looks import Look
from bakeoff_core.store.schema import looks
from bakeoff_core.store.upserts import put

_LOOK, _CASES = "look", "cases"


def _bodies(experiment: int, kind: str) -> sa.Select[tuple[object]]:
    return sa.select(looks.c.body).filter_by(experiment_id=experiment, kind=kind)


def of_experiment(db: sa.Connection, experiment: int) -> list[Look]:
    """Oldest first."""
    found = msgspec.convert(db.scalars(_bodies(experiment, _LOOK)).all(), list[Look])
    return sorted(found, key=lambda look: look.run)


def exist(db: sa.Connection, experiment: int) -> bool:
    return db.scalar(_bodies(experiment, _LOOK).limit(1)) is not None


def save(db: sa.Connection, experiment: int, look: Look) -> None:
    key = f"{look.run}/{look.split}"
    put(db, looks, [{"experiment_id": experiment, "kind": _LOOK, "key": key, "body": look}])


def save_cases(db: sa.Connection, experiment: int, keys: Collection[str]) -> str:
    """Keeps a set of cases once, however many runs had it, and gives its name."""
    ordered = sorted(keys)
    name = digest(ordered)
    put(db, looks, [{"experiment_id": experiment, "kind": _CASES, "key": name, "body": ordered}], replace=False)
    return name


def cases(db: sa.Connection, experiment: int, name: str) -> set[str]:
    return set(msgspec.convert(db.scalar(_bodies(experiment, _CASES).filter_by(key=name)), list[str]))
