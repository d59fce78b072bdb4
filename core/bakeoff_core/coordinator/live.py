"""One run, as the operator and the local engine drive it. Safe to call from any thread."""

import secrets
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any

import sqlalchemy as sa
from msgspec import Struct

from bakeoff_core.analysis.state import TrialState
from bakeoff_core.coordinator import dispatch, looks, resuming
from bakeoff_core.coordinator.handlers import leasing, loading, proposals
from bakeoff_core.coordinator.ledger import Ledger
from bakeoff_core.coordinator.pools import OPTIMIZER, runner_pools
from bakeoff_core.coordinator.teams import Teams
from bakeoff_core.digests import digest, whole_floats_as_ints
from bakeoff_core.planner.plan import NewTrial
from bakeoff_core.records import wire
from bakeoff_core.records.evidence import Usage
from bakeoff_core.records.stored import Definition, Lease, RunRecord, TrialRecord
from bakeoff_core.records.wire import Caller, Fail, Grant, Pool, Recall, Refused, Report, Request
from bakeoff_core.scorecard import arrays
from bakeoff_core.scorecard.progress import progress
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.reasons import ACTIVE_PHASES, COMPLETE_PHASES, Phase, Reason
from bakeoff_core.spec.scorecard import Progress
from bakeoff_core.spec.trial import TrialSpec
from bakeoff_core.store import Store, StoreError, call_cache, leases, results, runs, trials

_SAVE_EVERY = 5.0


class View(Struct, frozen=True):
    """What to show of a run, and which runners it needs."""

    scorecard: Scorecard
    trials: list[TrialRecord]
    pools: dict[Pool, int]  # Each pool that has work, and how many tasks (counted up to `limits.concurrency`).


class LiveRun:
    def __init__(self, store: Store, record: RunRecord, clock: Callable[[], float], teams: Teams) -> None:
        self.id = record.id
        self.record = record
        self._store = store
        self._clock = clock
        self._teams = teams
        self._lock = threading.RLock()
        self._ledger: Ledger | None = None
        self._ended: View | None = None
        self._saved: tuple[Scorecard | None, float] = (None, 0.0)
        self._recalled: deque[str] = deque()  # Cached calls that this run has used, to be adopted with the next report.

    def handle(self, caller: Caller, request: Request[Any]) -> Any:
        """Answers one message of the runner API, in one transaction."""
        if isinstance(request, Recall):
            asked = {caller.pool.stored_key(key): key for key in request.keys}
            with self._store.read() as db:
                found = call_cache.recall(db, self.record, asked)
            self._recalled.extend(found)
            return {asked[key]: value for key, value in found.items()}
        # Before any transaction: the first call reads the store, and a new connection would wait for our own write.
        quotas = self._teams.quotas(self.record.namespace)
        if isinstance(request, Report):
            return self._exchange(caller, request)
        if type(request) not in _HANDLERS:
            raise Refused("That is no request.")
        with self._open() as (db, ledger):
            answer = _HANDLERS[type(request)](db, ledger, caller, quotas.explained(request))
        return quotas.for_loader(answer) if isinstance(answer, wire.Assignment) and answer.load else answer

    def _exchange(self, caller: Caller, report: Report) -> Grant:
        try:
            with self._open() as (db, ledger):
                call_cache.adopt(db, self.record, [self._recalled.popleft() for _ in range(len(self._recalled))])
                return leasing.exchange(db, ledger, caller, report, self._teams)
        except StoreError:
            # A disk that is too full for the results may still take the few bytes that say what they cost.
            with suppress(StoreError), self._lock, self._store.write() as db:
                leasing.note_spend(db, self.id, caller, report)
            raise

    def refresh(self, alive: Collection[str] | None = None) -> View:
        """Plans, and gives the result so far. An ended run that nothing has changed costs no write and no sum.

        `alive` names every owner that may still be running. The leases of all others lapse at once.
        """
        with self._lock:
            self._review_quotas()
            if self._ledger is None and (ended := self._stored_end()):
                return ended
            with self._open() as (db, ledger):
                leasing.release(db, ledger, alive, self._teams)
            # The sums hold no transaction, so that other runs go on meanwhile.
            with self._store.read() as db:
                view = View(ledger.scorecard(db), [trial.record for trial in ledger.run.trials], _pools(ledger))
            self._save(view.scorecard)
            if view.scorecard.ended and not ledger.live_leases:
                self._save_arrays(ledger)
                self._ledger, self._ended = None, view
            return view

    def release(self, alive: Collection[str]) -> None:
        """As `refresh`, without the sums."""
        with self._open() as (db, ledger):
            leasing.release(db, ledger, alive, self._teams)

    def progress(self) -> Progress:
        """Far cheaper than `refresh`, and as of the last report."""
        with self._lock:
            return progress(self._ledger.run, self._ledger.step) if self._ledger else Progress()

    def adopt(self, wanted: Sequence[TrialSpec]) -> list[str | None]:
        """Lets hand-made Trials join, and applies `stop`. Gives each one's name in the scorecard.

        The name is None until the dataset is loaded, and for a variant that the Experiment does not have.
        """
        with self._lock:
            ended = self._stored_end() if self._ledger is None else None
            known = ended.trials if ended else []
            if self._ledger:
                known = [trial.record for trial in self._ledger.run.trials]
            variants = {variant["name"] for variant in self.record.definition.spec["variants"]}
            by_params = {digest(record.variant, record.params): record for record in known}
            found = [by_params.get(digest(spec.variant, whole_floats_as_ints(spec.params))) for spec in wanted]
            joinable = [spec.variant in variants and self.record.snapshot is not None for spec in wanted]
            if any(
                can and (record is None or record.stop != spec.stop)
                for spec, record, can in zip(wanted, found, joinable, strict=True)
            ):
                with self._open() as (db, ledger):
                    found = _adopt(db, ledger, wanted, found, joinable)
                self._saved = (self._saved[0], 0.0)  # The stored scorecard may show a verdict that no longer stands.
            return [record.name if record else None for record in found]

    def revise(self, definition: Definition, tags: Sequence[str], *, loosened: bool = False) -> None:
        """Takes an edit that continues this run."""
        with self._lock:
            if tags := [tag for tag in tags if tag not in self.record.tags]:
                with self._store.write() as db:
                    runs.update(db, self.id, tags=[*self.record.tags, *tags])
                    card = runs.scorecard(db, self.id)
                self.record.tags += tags
                if card and card.ready and card.gate and card.gate.early:  # Later runs may compare with all its cases.
                    self._reopen(self.record.definition)
            if edited := digest(definition) != digest(self.record.definition):
                with self._open() as (db, ledger):  # Whoever edits has seen the results so far.
                    looks.record(db, ledger.run, runs.scorecard(db, self.id) if self.record.verdict else None)
            if loosened != self.record.status.loosened:
                with self._open() as (db, ledger):
                    self.record.status.loosened = loosened
                    ledger.save_status(db)
            if edited:
                self._reopen(definition)

    def go_on(self, triggers: Mapping[str, str]) -> None:
        """After a stop. What was finished stays, and what a fault lost is tried again."""
        with self._open() as (db, ledger):
            resuming.reopen(db, ledger, triggers)
            self._saved = (None, 0.0)

    def charge(self, spent: Usage, seconds: float) -> None:
        """Counts what was spent for this run outside its runners."""
        with self._open() as (db, ledger):
            name = secrets.token_hex(8)
            lease = ledger.leases[name] = Lease(name, name, Pool("score"), spent=spent, live=False)
            leases.save(db, self.id, lease)
            self.record.status.seconds += seconds
            ledger.save_status(db)

    def note_revisions(self, revisions: dict[str, str]) -> None:
        with self._open() as (db, ledger):
            self.record.status.revisions = revisions
            ledger.save_status(db)

    def discard(self, variants: Collection[str]) -> None:
        """Ends the run with no verdict. No later run reuses what these variants gave in it."""
        with self._open() as (db, ledger):
            unsound = [trial for trial in ledger.run.trials if trial.record.variant in variants]
            for trial in unsound:
                trial.record.key = None
            ledger.change(db, unsound)
            self.record.status.superseded = True
            ledger.stop(db, Reason.SUPERSEDED, "A service that it called was changed before it finished.")
            ledger.save_status(db)
        self.refresh()

    def supersede(self) -> None:
        with self._lock:
            if self.record.phase not in COMPLETE_PHASES:
                with self._open() as (db, ledger):
                    self.record.status.superseded = True
                    ledger.save_status(db)
                self.refresh()

    @contextmanager
    def _open(self) -> Iterator[tuple[sa.Connection, Ledger]]:
        with self._lock:
            try:
                if self._ledger is None:
                    with self._store.read() as db:
                        if (record := runs.get(db, self.id)) is None:
                            raise Refused("That run is no longer in the store.")
                        self.record = record
                        self._ledger, self._ended = Ledger(db, record, self._clock()), None
                self._ledger.run.now = self._clock()
                with self._store.write() as db:
                    yield db, self._ledger
            except Refused:
                raise
            except BaseException:
                self._ledger = None  # The transaction was undone, and memory was not.
                raise

    def _reopen(self, definition: Definition) -> None:
        """Whatever happens next, the old verdict no longer stands."""
        with self._store.write() as db:
            runs.update(db, self.id, definition=definition, phase=Phase.RUNNING, verdict=None, ended_at=None)
        loader = self._ledger.loader if self._ledger else None
        self._ledger, self._ended, self._saved = None, None, (None, 0.0)
        with self._open() as (_, ledger):
            ledger.loader = loader

    def _review_quotas(self) -> None:
        """Stalls the run, or lets it go on, as its namespace's quotas now stand."""
        quotas, status = self._teams.quotas(self.record.namespace), self.record.status
        if self.record.phase in COMPLETE_PHASES or not (quotas.by_name or status.quota_stall):
            return
        with self._store.read() as db:
            lack = self._teams.stall(db, quotas.namespace, status.quota_need)
        stall = quotas.obstacle(self.record.definition.spec) or lack
        if stall != status.quota_stall:
            with self._open() as (db, ledger):
                self.record.status.quota_stall = stall
                self.record.status.quota_need = status.quota_need if lack else None
                ledger.save_status(db)
            self._saved = (self._saved[0], 0.0)

    def _stored_end(self) -> View | None:
        if self._ended is None and self.record.ended_at is not None:
            with self._store.read() as db:
                if card := runs.scorecard(db, self.id):
                    self._ended, self._saved = View(card, trials.of_run(db, self.id), {}), (card, 0.0)
        return self._ended

    def _save(self, card: Scorecard) -> None:
        record, now = self.record, self._clock()
        saved, when = self._saved
        is_due = card.ended or now > when + _SAVE_EVERY or (saved and saved.reason != card.reason)
        if card.phase == record.phase and (card == saved or not is_due):
            return
        ended_at = (record.ended_at or now) if card.ended else None
        with self._store.write() as db:
            runs.update(
                db, self.id, scorecard=card.model_dump_json(), phase=card.phase, verdict=card.verdict, ended_at=ended_at
            )
            if card.ended and self._ledger:
                looks.record(db, self._ledger.run, card)
        record.phase, record.verdict, record.ended_at = card.phase, card.verdict, ended_at
        self._saved = (card, now)

    def _save_arrays(self, ledger: Ledger) -> None:
        """Readers can do without them, so a full disk fails nothing here."""
        run, ended_at = ledger.run, self.record.ended_at
        if run.layout is None or ended_at is None:
            return
        with suppress(StoreError), self._store.write() as db:
            if not results.has_arrays(db, self.id, ended_at):
                of_trials = ((trial.record.id, arrays.of_trial(trial.tally)) for trial in run.trials)
                owned = chain([(results.OF_CASES, arrays.of_cases(run.layout))], of_trials)
                results.save_arrays(db, self.id, ended_at, owned)


def _pools(ledger: Ledger) -> dict[Pool, int]:
    run, step = ledger.run, ledger.step
    if step.phase not in ACTIVE_PHASES:
        return {}
    if step.halted:
        return {lease.pool: 1 for lease in ledger.live_leases if lease.tasks}
    if run.layout is None:
        # One that cannot load the dataset would only wait, and might take the last room in a quota from one that can.
        return {pool: 1 for pool in dispatch.all_pools(run.spec) if pool.role != "produce"}
    most = run.spec.limits.concurrency
    tasks = {pool: len(list(islice(dispatch.open_work(run, pool, ()), most))) for pool in dispatch.all_pools(run.spec)}
    for trial in {ledger.by_id[id_] for id_, _ in ledger.held}:  # Those that are under way count too.
        for pool in dispatch.pools_of(trial.variant):
            tasks[pool] = tasks[pool] or 1
    if OPTIMIZER in runner_pools(run.spec) and not run.conclusion:
        tasks[OPTIMIZER] = 1
    return {pool: count for pool, count in tasks.items() if count}


def _adopt(
    db: sa.Connection,
    ledger: Ledger,
    wanted: Sequence[TrialSpec],
    found: Sequence[TrialRecord | None],
    joinable: Sequence[bool],
) -> list[TrialRecord | None]:
    before = len(ledger.run.trials)
    adopted: list[TrialState | None] = []
    for spec, known, can_join in zip(wanted, found, joinable, strict=True):
        if known:
            adopted.append(ledger.by_id[known.id])
        else:
            adopted.append(ledger.add_trial(db, NewTrial(spec.variant, spec.params, "manual")) if can_join else None)
    stopped = {trial for spec, trial in zip(wanted, adopted, strict=True) if spec.stop}
    changed = [trial for trial in set(adopted) if trial and trial.record.stop != (trial in stopped)]
    for trial in changed:
        trial.record.stop = trial in stopped
    ledger.change(db, changed)
    if changed or len(ledger.run.trials) > before:
        record = ledger.run.record
        record.phase, record.verdict, record.ended_at = Phase.RUNNING, None, None
        runs.update(db, record.id, phase=Phase.RUNNING, verdict=None, ended_at=None)
    return [trial.record if trial else None for trial in adopted]


def _fail(db: sa.Connection, ledger: Ledger, caller: Caller, request: Fail) -> None:
    """A proposal or a hand-made Trial fails alone. A declared one stops the run, before more is spent on it."""
    record, message = ledger.run.record, request.message[:2000]
    trial = None if request.trial is None else ledger.by_id.get(request.trial)
    if request.trial is not None and not (trial and dispatch.serves(caller.pool, trial.variant)):
        raise Refused("That Trial is not this runner's.")
    if record.ended_at is not None:
        return
    if trial and trial.record.failure is None:
        trial.record.failure = message
        ledger.change(db, [trial])
    origin = trial.record.origin if trial else None
    # The next proposals would meet an account's fault too, and the search would end as if it had looked.
    alone = origin == "manual" or (origin == "search" and request.reason not in resuming.ACCOUNT_FAULTS)
    if not alone:
        reason = request.reason if request.reason.isascii() and request.reason.isalpha() else Reason.RUNNER_FAILED
        ledger.stop(db, reason[:64], f"{trial.name}: {message}" if trial else message)


_HANDLERS: dict[type, Callable[[sa.Connection, Ledger, Caller, Any], Any]] = {
    wire.Hello: loading.greet,
    wire.AddCases: loading.add_cases,
    wire.FinishLoad: loading.finish,
    wire.Fail: _fail,
    wire.SearchCases: proposals.search_cases,
    wire.Evaluate: proposals.evaluate,
    wire.Conclude: proposals.conclude,
}
