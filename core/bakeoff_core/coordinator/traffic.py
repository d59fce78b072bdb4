"""Turns captured requests into a run's cases, and tells their source what the run asks for."""

from collections.abc import Collection

import sqlalchemy as sa

from bakeoff_core.analysis.state import RunState
from bakeoff_core.coordinator import recording
from bakeoff_core.coordinator.ledger import Ledger
from bakeoff_core.coordinator.setup import FRESH_TRIGGERS
from bakeoff_core.errors import suggest
from bakeoff_core.records.evidence import Case, Result
from bakeoff_core.records.stored import RunRecord
from bakeoff_core.spec.dataset import TRAFFIC_OUTCOMES, Traffic
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.store import call_cache, captures, cases, expiry, runs, skips
from bakeoff_core.store.captures import Subscription

_BATCH = 2000
_MOST_COLUMNS = 1000
_BATCH_CHARACTERS = 16 * 2**20
# Laying out reads every case's group, so a large run waits until it can grow by this share.
_LEAST_GROWTH = 0.005


def collect(db: sa.Connection, ledger: Ledger) -> None:
    """Takes the run's share of what has been captured since it last looked, up to the planned count."""
    run, traffic = ledger.run, ledger.run.spec.dataset.traffic
    if not run.record.namespace and run.now - ledger.last_sweep > expiry.SWEEP_SECONDS:
        expiry.expire(db, run.now)  # A laptop has no operator to do it.
        ledger.last_sweep = run.now
    if traffic is None:
        return
    stored = captures.subscription(db, run.record.id)
    wish = _wish(run, traffic, stored or _first_wish(db, run.record, traffic))
    if wish.erased:
        wish = _settle(db, ledger, wish)
    if wish.wanted and run.collecting:
        wish = _wish(run, traffic, _take(db, ledger, wish))
    if (skipped := skips.of_run(db, run.record.id)) != run.record.status.skipped:
        run.record.status.skipped = skipped
        ledger.save_status(db)
    if wish != stored:
        captures.subscribe(db, wish)


def _first_wish(db: sa.Connection, record: RunRecord, traffic: Traffic) -> Subscription:
    """An edited Experiment meets the same requests again, and reuses what it can. A fresh run waits for new ones."""
    fresh = record.epoch > 1 or any(record.triggers.get(name) for name in FRESH_TRIGGERS)
    since = captures.epoch_start(db, record.experiment_id, record.epoch) if fresh else 0.0
    return Subscription(record.id, record.namespace, traffic.source, traffic.sample, traffic.keep, since, 0.0, 0)


def _wish(run: RunState, traffic: Traffic, before: Subscription) -> Subscription:
    status = run.record.status
    stopped = run.spec.suspend or status.superseded or status.failure
    wanted = 0 if stopped else traffic.cases - (run.layout.size if run.layout else 0)
    return before._replace(keep=traffic.keep, until=run.record.created_at + traffic.wait_at_most, wanted=wanted)


def _take(db: sa.Connection, ledger: Ledger, wish: Subscription) -> Subscription:
    run, record = ledger.run, ledger.run.record
    assert run.layout
    assert record.snapshot
    size, snapshot = run.layout.size, record.snapshot
    most = min(wish.wanted, _BATCH)
    least = min(max(int(size * _LEAST_GROWTH), 1), most)
    if captures.count_waiting(db, wish, run.now, least) < least:
        return wish
    if not (found := captures.waiting(db, wish, run.now, most, _BATCH_CHARACTERS)):
        return wish
    ids, times, batch = zip(*found, strict=True)
    columns = list(dict.fromkeys(column for case in batch for column in case.columns))
    if not size:
        # Until now the snapshot has listed only what is to be hidden. No call has been made yet.
        if fault := _lacking(columns, snapshot.columns, wish.source):
            record.status.failure = fault
            ledger.save_status(db)
            return wish
        wish, snapshot.columns = wish._replace(hidden=tuple(snapshot.columns)), []
    if new := [column for column in columns if column not in snapshot.columns]:
        snapshot.columns = [*snapshot.columns, *new][:_MOST_COLUMNS]
        runs.update(db, record.id, snapshot=snapshot)
    cases.add(db, record.id, size, [_hiding(case, wish.hidden) for case in batch])
    expiry.note_arrivals(db, record.id, size, times)
    if earlier := sum(time < record.created_at for time in times):
        record.status.earlier_requests += earlier
        ledger.save_status(db)
    ledger.lay_out(db)
    return wish._replace(cursor=ids[-1])


def _lacking(columns: Collection[str], named: Collection[str], source: str) -> tuple[str, str] | None:
    if (column := next((column for column in named if column not in columns), None)) is None:
        return None
    if column in TRAFFIC_OUTCOMES:
        return Reason.NO_RESPONSE, (
            f"The requests from {source} have no `{column}`: a mirror never sees production's answer. "
            "Use a `chat.replay` variant with production's model as the baseline, or run the gateway as a proxy."
        )
    return Reason.INVALID_SPEC, f"The requests from {source} have no column {column!r}. {suggest(column, columns)}"


def _hiding(case: Case, named: Collection[str]) -> Case:
    hidden = {name: case.inputs.pop(name) for name in named if name in case.inputs}
    return Case(case.id, case.key, case.inputs, case.hidden | hidden, case.group)


def _settle(db: sa.Connection, ledger: Ledger, wish: Subscription) -> Subscription:
    """A case that expired before its turn is missing, and what was in flight when it expired is erased too."""
    run, status = ledger.run, ledger.run.record.status
    end = wish.erased * run.spec.repeats
    for trial in run.trials:
        if not trial.halted:
            slots = range(trial.tally.prefix, end)
            recording.record(db, ledger, [Result(trial.record.id, slot, missing=expiry.DELETED) for slot in slots])
    call_cache.forget(db, run.record.id)
    if wish.settled < wish.erased:
        expiry.erase_derived(db, run.record.id, range(wish.settled, wish.erased))
        status.failure = status.failure and (status.failure[0], expiry.DELETED)
        for trial in run.trials:
            trial.record.failure = trial.record.failure and expiry.DELETED
        ledger.stale = True
    return wish._replace(settled=wish.erased)
