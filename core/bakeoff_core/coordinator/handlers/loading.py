"""Greets a runner, and takes the dataset from the first that can load it."""

import msgspec
import sqlalchemy as sa

from bakeoff_core.analysis.case_order import shuffled
from bakeoff_core.coordinator import looks, provenance
from bakeoff_core.coordinator.ledger import Ledger
from bakeoff_core.records.wire import AddCases, Assignment, Caller, FinishLoad, Hello, Refused
from bakeoff_core.store import cases, runs
from bakeoff_core.store import looks as stored_looks

# A download may be slow. A loader whose pod has gone is replaced at once, whatever is left of this.
LOAD_SECONDS = 900.0
_MOST_UNCOUNTED_RUNS = 5


def greet(db: sa.Connection, ledger: Ledger, caller: Caller, _: Hello) -> Assignment:
    record, now = ledger.run.record, ledger.run.now
    owner, deadline = ledger.loader or (caller.owner, 0.0)
    can_load = caller.pool.role in ("evaluate", "score")
    load = record.snapshot is None and can_load and (owner == caller.owner or deadline < now)
    spec, snapshot = record.definition.spec, record.snapshot
    if load:
        ledger.loader = (caller.owner, now + LOAD_SECONDS)
        cases.clear(db, record.id)
    elif "cases" in spec["dataset"]:
        spec = spec | {"dataset": spec["dataset"] | {"cases": [{}]}}
    if snapshot and not can_load:
        snapshot = msgspec.structs.replace(snapshot, majority=None)
    calibrations = {
        name: msgspec.structs.replace(found, labels=[])
        for name, found in record.definition.calibrations.items()
        if can_load
    }
    judges = {name: judge | {"calibration": None} for name, judge in record.definition.judges.items()}
    ledger.advance(db)
    return Assignment(
        record.namespace,
        record.name,
        record.number,
        caller.pool,
        spec,
        judges,
        calibrations,
        snapshot,
        load,
        ledger.step.halted,
        provenance.reads_to_check(db, record) if snapshot else {},
    )


def add_cases(db: sa.Connection, ledger: Ledger, caller: Caller, request: AddCases) -> None:
    _require_loader(ledger, caller)
    cases.add(db, ledger.run.record.id, request.start, request.cases)


def finish(db: sa.Connection, ledger: Ledger, caller: Caller, request: FinishLoad) -> None:
    record = ledger.run.record
    if record.snapshot == request.snapshot:
        return
    _require_loader(ledger, caller)
    if cases.count(db, record.id) != request.snapshot.size:
        raise Refused("Not all of the dataset's cases have come.")
    record.snapshot, ledger.loader = request.snapshot, None
    runs.update(db, record.id, snapshot=request.snapshot)
    _count_earlier_runs(db, ledger)
    _put_tuned_cases_first(db, ledger)
    ledger.lay_out(db)
    _shuffle_for_the_gate(db, ledger)
    ledger.advance(db)


def _count_earlier_runs(db: sa.Connection, ledger: Ledger) -> None:
    """A store of format 0001 kept no looks, so they are worked out from its latest runs."""
    record = ledger.run.record
    if record.number == 1 or stored_looks.exist(db, record.experiment_id):
        return
    for summary in reversed(runs.find(db, record.namespace, record.name, limit=_MOST_UNCOUNTED_RUNS + 1)):
        if summary.id != record.id and (earlier := runs.get(db, summary.id)):
            looks.record(db, Ledger(db, earlier, ledger.run.now).run, runs.scorecard(db, earlier.id))


def _put_tuned_cases_first(db: sa.Connection, ledger: Ledger) -> None:
    """The holdout is the tail of the order, so this keeps them out of it whatever the seed."""
    record, spec = ledger.run.record, ledger.run.spec
    tuned = looks.tuned_on(db, record.experiment_id, spec)
    if examples := looks.worked_examples(spec):
        tuned |= {case.key for _, case in cases.named(db, record.id, examples).values()}
    if tuned:
        order, record.status.tuned = looks.tuned_first(*_keys_and_groups(db, record.id), tuned)
        cases.reorder(db, record.id, order)
        ledger.save_status(db)


def _shuffle_for_the_gate(db: sa.Connection, ledger: Ledger) -> None:
    record = ledger.run.record
    if order := ledger.run.case_order:
        cases.reorder(db, record.id, shuffled(*_keys_and_groups(db, record.id), order))
        record.status.order = order
        ledger.save_status(db)
        ledger.lay_out(db)


def _keys_and_groups(db: sa.Connection, run: int) -> tuple[list[str], list[str | None]]:
    keys, groups = cases.keys(db, run), {at: group for at, group, _ in cases.strata(db, run)}
    return keys, list(map(groups.get, range(len(keys))))


def _require_loader(ledger: Ledger, caller: Caller) -> None:
    if ledger.run.record.snapshot or not ledger.loader or ledger.loader[0] != caller.owner:
        raise Refused("This runner is not the one that loads the dataset.")
