"""Which namespace the evidence under a name belongs to.

When a name passes to a new namespace, its evidence is set aside under NAME.UID. No namespace can have that name, so
nothing reads or reuses it, and it expires as before.
"""

import math
from collections.abc import Collection

import sqlalchemy as sa

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.store.schema import calibrations, call_cache, captures, experiments, namespaces, runs, subscriptions
from bakeoff_core.store.upserts import put

_UNKNOWN = "unknown"  # Format 0001 kept no UID.


def owner(db: sa.Connection, name: str) -> str | None:
    uid: str | None = db.scalar(sa.select(namespaces.c.uid).filter_by(name=name))
    return uid


def with_evidence(db: sa.Connection) -> list[str]:
    """Every name that has any, set aside or not."""
    found = sa.union(*(sa.select(table.c.namespace) for table in (experiments, captures, calibrations)))
    return sorted(filter(None, db.scalars(found)))


def namespace_of(name: str) -> str:
    return name.partition(".")[0]


def assign(db: sa.Connection, name: str, uid: str, created_at: float, calibrated: Collection[str]) -> str | None:
    """Gives the name to this namespace. If evidence was set aside, gives the name that it now has.

    Evidence with no owner on record is the namespace's own if it is no older than the namespace. Calibrations have no
    time, so `calibrated` names the Judges whose status shows one.
    """
    former = owner(db, name)
    if former == uid:
        return None
    aside = f"{name}.{former or _UNKNOWN}"
    if former:
        _move(db, name, aside)
    else:
        _move(db, name, aside, before=created_at, but_judges=calibrated)
    put(db, namespaces, [{"name": name, "uid": uid}])
    return aside if aside in with_evidence(db) else None


def adopt(db: sa.Connection, source: str, uid: str) -> None:
    """Gives the evidence under `source`, which is NAME or NAME.UID, to the namespace NAME that has this UID."""
    name, known = namespace_of(source), with_evidence(db)
    if source not in known:
        raise InvalidInput(f"The store has no evidence under {source!r}. {suggest(source, known)}")
    if source != name:
        if (former := owner(db, name)) not in (None, uid):
            _move(db, name, f"{name}.{former}")
        # Two histories of one Experiment cannot share run numbers, so the newer history is set aside.
        for experiment, _ in _numbers(db, source) & _numbers(db, name):
            _move_runs(db, name, f"{name}.{uid}", experiment, math.inf)
        _move(db, source, name)
    put(db, namespaces, [{"name": name, "uid": uid}])


def _numbers(db: sa.Connection, namespace: str) -> set[tuple[str, int]]:
    query = sa.select(experiments.c.name, runs.c.number).join(runs).where(experiments.c.namespace == namespace)
    return {(name, number) for name, number in db.execute(query)}


def _move(
    db: sa.Connection, source: str, target: str, before: float = math.inf, but_judges: Collection[str] = ()
) -> None:
    for experiment in db.scalars(sa.select(experiments.c.name).filter_by(namespace=source)).all():
        _move_runs(db, source, target, experiment, before)
    _move_rows(db, captures, ("source", "key"), source, target, captures.c.captured_at < before)
    _move_rows(db, calibrations, ("name", "key"), source, target, calibrations.c.name.not_in(but_judges))


def _move_rows(
    db: sa.Connection, table: sa.Table, key: tuple[str, str], source: str, target: str, chosen: sa.ColumnElement[bool]
) -> None:
    """A row that the target has already is not kept twice."""
    columns = [table.c[column] for column in key]
    present = sa.select(*columns).where(table.c.namespace == target).correlate(None)
    db.execute(table.delete().where(table.c.namespace == source, chosen, sa.tuple_(*columns).in_(present)))
    db.execute(table.update().where(table.c.namespace == source, chosen).values(namespace=target))


def _move_runs(db: sa.Connection, source: str, target: str, name: str, before: float) -> None:
    """Moves one Experiment's runs that began before this time."""

    def row(namespace: str) -> sa.Row[int, int] | None:
        query = sa.select(experiments.c.id, experiments.c.last_run).filter_by(namespace=namespace, name=name)
        return db.execute(query).first()

    if (old := row(source)) is None:
        return
    began = db.execute(sa.select(runs.c.id, runs.c.created_at).filter_by(experiment_id=old.id)).all()
    moving = [run for run, created_at in began if created_at < before]
    if began and not moving:
        return
    db.execute(subscriptions.update().where(subscriptions.c.run_id.in_(moving)).values(namespace=target))
    whole = len(moving) == len(began)
    if whole and row(target) is None:
        db.execute(experiments.update().filter_by(id=old.id).values(namespace=target))
        return
    put(db, experiments, [{"namespace": target, "name": name, "last_run": 0}], replace=False)
    new = row(target)
    assert new
    db.execute(experiments.update().filter_by(id=new.id).values(last_run=max(old.last_run, new.last_run)))
    db.execute(runs.update().where(runs.c.id.in_(moving)).values(experiment_id=new.id))
    present = sa.select(call_cache.c.key).filter_by(experiment_id=new.id).correlate(None)
    db.execute(call_cache.delete().where(call_cache.c.run_id.in_(moving), call_cache.c.key.in_(present)))
    db.execute(call_cache.update().where(call_cache.c.run_id.in_(moving)).values(experiment_id=new.id))
    if whole:
        db.execute(experiments.delete().filter_by(id=old.id))
