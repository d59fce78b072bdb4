"""Outputs and their scores."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from bakeoff_core.records.evidence import Result, Score
from bakeoff_core.spec.metrics import RESERVED
from bakeoff_core.store.schema import arrays, cases, results, runs, trials
from bakeoff_core.store.upserts import put

Measures = dict[str, float | None]
OF_CASES, _OF_RUN = 0, -1  # The owners of arrays that are no Trial's. The run's one is empty, and is named for its end.

_trial = results.c.trial_id == sa.bindparam("trial")
_at = sa.select(results).where(_trial, results.c.slot.in_(sa.bindparam("slots", expanding=True)))
_run_of = sa.select(runs.c.id, runs.c.repeats).join(trials).where(trials.c.id == sa.bindparam("trial"))
_positions = sa.select(cases.c.key, cases.c.position).where(
    cases.c.run_id == sa.bindparam("run"), cases.c.key.in_(sa.bindparam("keys", expanding=True))
)


def add(db: sa.Connection, batch: Sequence[tuple[Result, Measures | None]]) -> None:
    rows = [
        {
            "trial_id": result.trial,
            "slot": result.slot,
            "reused": result.reused,
            "truncated": bool(result.output and result.output.truncated),
            "measures": measures,
            "missing": result.missing,
            "reasons": {name: score.reason for name, score in (result.scores or {}).items() if score.reason} or None,
            "output": result.output,
            "made_in": result.output and result.output.made_in,
            "notes": result.notes or None,
        }
        for result, measures in batch
    ]
    put(db, results, rows)


def from_row(row: Any) -> Result:
    scores = None
    if row.measures is not None and row.missing is None:
        unscored = {*RESERVED, *(row.output.measures if row.output else ())}
        reasons, notes = row.reasons or {}, row.notes or {}
        own = {name: value for name, value in row.measures.items() if name not in unscored}
        scores = {name: Score(value, reasons.get(name, ""), notes.get(name, "")) for name, value in own.items()}
    return Result(row.trial_id, row.slot, row.output, row.missing, scores, row.reused)


def at(db: sa.Connection, trial: int, slots: Collection[int]) -> dict[int, Result]:
    """Up to some ten thousand results, by slot."""
    return {row.slot: from_row(row) for row in db.execute(_at, {"trial": trial, "slots": list(slots)})}


def measures(db: sa.Connection, trial: int, slots: range | None = None) -> Iterator[tuple[Any, ...]]:
    """What `Tally.add` takes of each result. None of its text is read."""
    columns = (results.c[name] for name in ("slot", "measures", "reused", "truncated", "made_in", "notes"))
    query = sa.select(*columns).where(_trial)
    if slots is not None:
        query = query.where(results.c.slot.between(slots.start, slots.stop - 1))
    return iter(db.execute(query.execution_options(yield_per=5000), {"trial": trial}))


def last_slots(db: sa.Connection, run: int) -> dict[int, int]:
    """By Trial. It is -1 for one with no result."""
    last = sa.select(sa.func.max(results.c.slot)).where(results.c.trial_id == trials.c.id).scalar_subquery()
    return dict(db.execute(sa.select(trials.c.id, sa.func.coalesce(last, -1)).where(trials.c.run_id == run)).all())


def is_reused(db: sa.Connection, trial: int, slot: int) -> bool:
    return bool(db.scalar(sa.select(results.c.reused).filter_by(trial_id=trial, slot=slot)))


def has_arrays(db: sa.Connection, run: int, ended_at: float | None) -> bool:
    """Whether they were saved for this end of the run. It may have gone on since an earlier one."""
    return ended_at is not None and array_names(db, run, _OF_RUN) == [repr(float(ended_at))]


def save_arrays(db: sa.Connection, run: int, ended_at: float, owned: Iterable[tuple[int, Mapping[str, Any]]]) -> None:
    """`owned` has each owner's arrays, by name, with their labels."""

    def row(owner: int, name: str, kind: str = "", labels: Sequence[str] = (), body: bytes = b"") -> dict[str, Any]:
        return {"run_id": run, "owner": owner, "name": name, "kind": kind, "labels": labels, "body": body}

    db.execute(arrays.delete().filter_by(run_id=run))
    for owner, named in owned:
        put(db, arrays, [row(owner, name, a.dtype.str, labels, a.tobytes()) for name, (a, labels) in named.items()])
    put(db, arrays, [row(_OF_RUN, repr(float(ended_at)))])


def array_names(db: sa.Connection, run: int, owner: int) -> list[str]:
    return list(db.scalars(sa.select(arrays.c.name).filter_by(run_id=run, owner=owner)))


def array(db: sa.Connection, run: int, owner: int, name: str) -> Sequence[Any] | None:
    """Its bytes, kind and labels."""
    query = sa.select(arrays.c.body, arrays.c.kind, arrays.c.labels).filter_by(run_id=run, owner=owner, name=name)
    return db.execute(query).first()


def of_cases(db: sa.Connection, trial: int, wanted: Mapping[int, tuple[str, int]]) -> dict[int, Result | None]:
    """What a Trial of another run has for these (case key, repeat) pairs, under the caller's own slots.

    A pair that its run never had is left out, and one that it had and did not finish is None.
    """
    run, repeats = db.execute(_run_of, {"trial": trial}).first() or (None, 0)
    if run is None:  # It has been pruned.
        return dict.fromkeys(wanted)
    keys = list({key for key, _ in wanted.values()})
    positions = dict(db.execute(_positions, {"run": run, "keys": keys}).all())
    theirs = {
        slot: positions[key] * repeats + repeat
        for slot, (key, repeat) in wanted.items()
        if key in positions and repeat < repeats
    }
    found = at(db, trial, theirs.values()) if theirs else {}
    return {slot: found.get(old) for slot, old in theirs.items()}


def forget_missing(db: sa.Connection, trial: int, *, errors_too: bool = False) -> None:
    """Clears the results that a fault left missing, so that they run again. An output stays, and is scored again."""
    numbers = db.execute(sa.select(results.c.slot, results.c.measures).where(_trial), {"trial": trial}).all()
    these = _trial, results.c.slot == sa.bindparam("at")
    if lost := [{"trial": trial, "at": slot} for slot, found in numbers if found and None in found.values()]:
        db.execute(results.delete().where(*these, results.c.output.is_(None)), lost)
        db.execute(results.update().where(*these).values(measures=None, missing=None, reasons=None), lost)
    failed = [{"trial": trial, "at": slot} for slot, found in numbers if found and found.get("errors") == 1]
    if errors_too and failed:
        db.execute(results.delete().where(*these), failed)


def forget_reused(db: sa.Connection, trial: int) -> None:
    db.execute(results.delete().where(_trial, results.c.reused), {"trial": trial})
