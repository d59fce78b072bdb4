"""Enforces `keep`: deletes captured text and all text derived from it, and leaves the numbers."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from bakeoff_core.records.evidence import Case
from bakeoff_core.store import call_cache
from bakeoff_core.store.database import Store
from bakeoff_core.store.schema import arrivals, captures, cases, documents, results, runs, subscriptions, trials
from bakeoff_core.store.upserts import put

SWEEP_SECONDS = 30.0
DELETED = "Expired: the text was deleted, as `dataset.traffic.keep` asks."

_BATCH = 5000


def note_arrivals(db: sa.Connection, run: int, start: int, times: Sequence[float]) -> None:
    """When each of a run's cases, from this position on, was captured."""
    put(db, arrivals, [{"run_id": run, "position": at, "captured_at": time} for at, time in enumerate(times, start)])


def sweep(store: Store, now: float) -> list[int]:
    """Does what `expire` does, and clears the deleted text from the store's files. Returns the runs that lost text."""
    with store.write() as db:
        deleted, batch = _expire_captures(db, now), _expire_cases(db, now)
    changed = batch
    while batch:  # A transaction each, so that runners' reports can be written in between.
        with store.write() as db:
            batch = _expire_cases(db, now)
    if deleted or changed:
        store.shrink()
    return changed


def expire(db: sa.Connection, now: float) -> None:
    """Deletes all that is past its time, in every namespace."""
    _expire_captures(db, now)
    while _expire_cases(db, now):
        pass


def _expire_captures(db: sa.Connection, now: float) -> int:
    deleted = db.execute(captures.delete().where(captures.c.expires_at <= now)).rowcount
    # A `keep` that was shortened also holds for what was captured before.
    latest = sa.select(sa.func.max(runs.c.id)).join(subscriptions).group_by(runs.c.experiment_id)
    sources = subscriptions.c.namespace, subscriptions.c.source
    longest = sa.select(*sources, sa.func.max(subscriptions.c.keep)).where(subscriptions.c.run_id.in_(latest))
    for namespace, source, keep in db.execute(longest.group_by(*sources)).all():
        old = captures.delete().filter_by(namespace=namespace, source=source)
        deleted += db.execute(old.where(captures.c.captured_at <= now - keep)).rowcount
    return deleted


def _expire_cases(db: sa.Connection, now: float) -> list[int]:
    # An Experiment's earlier runs hold copies of the same captures, so a shorter `keep` reaches back to them.
    later, later_runs = subscriptions.alias(), runs.alias()
    keep = (
        sa.select(sa.func.min(later.c.keep))
        .join(later_runs, later_runs.c.id == later.c.run_id)
        .where(later_runs.c.experiment_id == runs.c.experiment_id, later_runs.c.id >= runs.c.id)
    )
    found = sa.select(runs.c.id, subscriptions.c.erased, keep.scalar_subquery()).join_from(subscriptions, runs)
    changed = []
    for run, erased, seconds in db.execute(found.where(sa.exists().where(arrivals.c.run_id == runs.c.id))).all():
        old = sa.select(sa.func.max(arrivals.c.position)).filter_by(run_id=run)
        old = old.where(arrivals.c.position < erased + _BATCH)
        if (last := db.scalar(old.where(arrivals.c.captured_at <= now - seconds))) is not None:
            _erase_cases(db, run, range(erased, last + 1))
            erase_derived(db, run, range(erased, last + 1))
            db.execute(subscriptions.update().filter_by(run_id=run).values(erased=last + 1))
            changed.append(run)
    return changed


def _erase_cases(db: sa.Connection, run: int, positions: range) -> None:
    """A case's id, key and group stay. They are random or digests, and the statistics need them."""
    query = sa.select(cases.c.position, cases.c.id, cases.c.key).filter_by(run_id=run)
    found = db.execute(query.where(cases.c.position.between(positions.start, positions.stop - 1)))
    if emptied := [{"at": position, "body": Case(id_, key, {})} for position, id_, key in found]:
        db.execute(cases.update().where(cases.c.run_id == run, cases.c.position == sa.bindparam("at")), emptied)
    db.execute(arrivals.delete().where(arrivals.c.run_id == run, arrivals.c.position < positions.stop))


def erase_derived(db: sa.Connection, run: int, positions: range) -> None:
    """Erases these cases' outputs and reasons, and all the run's cached answers and failures, which may quote them."""
    repeats, status = db.execute(sa.select(runs.c.repeats, runs.c.status).filter_by(id=run)).one()
    theirs = results.update().where(
        results.c.trial_id.in_(sa.select(trials.c.id).filter_by(run_id=run)),
        results.c.slot.between(positions.start * repeats, positions.stop * repeats - 1),
    )
    db.execute(theirs.values(output=None, reasons=None))
    db.execute(theirs.where(results.c.missing.is_not(None)).values(missing=DELETED))
    call_cache.forget(db, run)

    failed = trials.c.run_id == run, trials.c.failure.is_not(None)
    failures = list(db.scalars(sa.select(trials.c.failure).where(*failed)))
    db.execute(trials.update().where(*failed).values(failure=DELETED))
    if status.failure:
        failures.insert(0, status.failure[1])
        status.failure = (status.failure[0], DELETED)
        db.execute(runs.update().filter_by(id=run).values(status=status))
    if failures and (card := db.scalar(sa.select(documents.c.scorecard).filter_by(run_id=run))):
        card = json.loads(card, object_hook=lambda part: _without(failures, part))
        db.execute(documents.update().filter_by(run_id=run).values(scorecard=json.dumps(card)))


def _without(failures: Collection[str], part: dict[str, Any]) -> dict[str, Any]:
    if isinstance(part.get("message"), str):
        for failure in filter(None, failures):
            part["message"] = part["message"].replace(failure, DELETED)
    return part
