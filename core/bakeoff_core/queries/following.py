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
from bakeoff_core.scorecard.progress import progress
from bakeoff_core.scorecard.summing import spent
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.reasons import Phase, Reason
from bakeoff_core.store import cases, leases, results, trials

_QUICK_SECONDS = 0.5


class Follower:
    """Safe to call from any thread. It writes nothing."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ledger: _ReadLedger | None = None
        self._card: Scorecard | None = None
        self._next_sum = self._last_cost = 0.0

    def scorecard(self, db: sa.Connection, record: RunRecord) -> Scorecard:
        """Its progress and spend are of this moment. So is the rest, unless summing takes too long to do each time."""
        with self._lock:
            ledger = self._caught_up(db, record)
            run = ledger.run
            run.in_flight = any(lease.tasks for lease in ledger.live_leases)
            run.spent = shares.total_spent(ledger.leases.values())
            if self._card and time.monotonic() < self._next_sum:
                return self._card.model_copy(update={"progress": progress(run, ledger.step), "spent": spent(run)})
            start = time.thread_time()
            step = ledger.step = planning.plan(run)
            if step.phase == Phase.SUCCEEDED:  # Only a driver gives a verdict.
                step.phase, step.reason = Phase.RUNNING, Reason.EVALUATING
            self._card = ledger.scorecard(db)
            self._rest(time.thread_time() - start, in_operator=bool(record.namespace))
            return self._card

    def _rest(self, cost: float, *, in_operator: bool) -> None:
        """The operator's time is the run's own, so there the sums get at most a twentieth of it."""
        cost, self._last_cost = min(cost, self._last_cost), cost  # One slow sum may only have been importing.
        pause = 20 * cost if in_operator else 5 * cost if cost > _QUICK_SECONDS else 0
        self._next_sum = time.monotonic() + pause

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
            ledger, self._card = _ReadLedger(db, record), None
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
