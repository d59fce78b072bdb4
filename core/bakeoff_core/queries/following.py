"""A run that another process drives, or drove. Its numbers are kept in memory, and only new results are read."""

import threading
import time
from typing import Any

import sqlalchemy as sa

from bakeoff_core.analysis.state import TrialState
from bakeoff_core.analysis.tally import FINAL, Tally
from bakeoff_core.coordinator import shares
from bakeoff_core.coordinator.ledger import Ledger
from bakeoff_core.planner import planning
from bakeoff_core.queries.recent import Recent
from bakeoff_core.records.stored import RunRecord
from bakeoff_core.scorecard import arrays
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.reasons import Phase, Reason
from bakeoff_core.store import cases, leases, results, trials


class Follower:
    """Safe to call from any thread. It writes nothing."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ledger: _ReadLedger | None = None
        self._card: Scorecard | None = None
        self._card_until = 0.0

    def scorecard(self, db: sa.Connection, record: RunRecord) -> Scorecard:
        """It never says that the run succeeded, as only a driver gives a verdict."""
        with self._lock:
            if self._card and time.monotonic() < self._card_until:
                return self._card
            ledger, start = self._caught_up(db, record), time.thread_time()
            ledger.run.in_flight = any(lease.tasks for lease in ledger.live_leases)
            ledger.run.spent = shares.total_spent(ledger.leases.values())
            step = ledger.step = planning.plan(ledger.run)
            if step.phase == Phase.SUCCEEDED:
                step.phase, step.reason = Phase.RUNNING, Reason.EVALUATING
            self._card = ledger.scorecard(db)
            # In a cluster the operator does these sums, so they get at most a twentieth of its time.
            self._card_until = time.monotonic() + 20 * (time.thread_time() - start) if record.namespace else 0
            return self._card

    def arrays(self, db: sa.Connection, record: RunRecord, trial: int | None) -> dict[str, arrays.NamedArray]:
        """A Trial's, or with None those of the cases."""
        with self._lock:
            ledger = self._caught_up(db, record, only=[] if trial is None else [trial])
            if trial is None:
                return arrays.of_cases(ledger.run.layout) if ledger.run.layout else {}
            return arrays.of_trial(ledger.by_id[trial].tally)

    def _caught_up(self, db: sa.Connection, record: RunRecord, only: list[int] | None = None) -> "_ReadLedger":
        ledger, self._ledger = self._ledger, None  # One that fails half way is not kept.
        if ledger is None or _basis(ledger.run.record) != _basis(record):
            ledger = _ReadLedger(db, record)
        ledger.catch_up(db, record, only)
        self._ledger = ledger
        return ledger


def _basis(record: RunRecord) -> tuple[Any, ...]:
    """When any of this changes, results that were read may have been cleared or moved."""
    status = record.status
    return record.definition, record.snapshot, record.triggers, status.continued, status.failure, status.order


class _ReadLedger(Ledger):
    def __init__(self, db: sa.Connection, record: RunRecord) -> None:
        self._reused: dict[TrialState, int] = {}  # One reused slot of each. When a model changes, all go at once.
        super().__init__(db, record, time.time())

    def count_again(self, db: sa.Connection, trial: TrialState) -> None:
        """Leaves the reading to `catch_up`, so that only the Trials that are wanted are read."""
        trial.tally = Tally(trial.tally.layout, self.run.spec.is_measure)
        self._reused.pop(trial, None)

    def catch_up(self, db: sa.Connection, record: RunRecord, only: list[int] | None) -> None:
        run = self.run
        run.record, run.now = record, time.time()
        self.leases = {lease.worker: lease for lease in leases.of_run(db, record.id)}
        self.deadlines = {worker: run.now for worker, lease in self.leases.items() if lease.live}
        if run.layout is None:
            return
        last = results.last_slots(db, record.id)
        if run.spec.dataset.traffic and cases.count(db, record.id) != run.layout.size:
            self.lay_out(db)
        for stored in trials.of_run(db, record.id):
            trial = self.by_id.get(stored.id) or self._track(stored)
            trial.record = stored
            if only is None or stored.id in only:
                self._read_new(db, trial, last.get(stored.id, -1))

    def _read_new(self, db: sa.Connection, trial: TrialState, last: int) -> None:
        if (slot := self._reused.get(trial)) is not None and not results.is_reused(db, trial.record.id, slot):
            self.count_again(db, trial)
        tally = trial.tally
        if last < tally.prefix:
            return
        for row in results.measures(db, trial.record.id, range(tally.prefix, last + 1)):
            if tally.state.item(row[0]) != FINAL:
                tally.add(*row)
                if row[2]:
                    self._reused[trial] = row[0]


_followers = Recent[Follower](8)


def follower_of(db: sa.Connection, record: RunRecord) -> Follower:
    return _followers.get((db.engine, record.id), Follower)
