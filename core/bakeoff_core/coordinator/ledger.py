"""One run in memory, and the writes that keep the store in step with it."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from bakeoff_core.analysis.layout import Layout
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.analysis.tally import Tally
from bakeoff_core.coordinator import causes, creation, looks, provenance, shares
from bakeoff_core.coordinator.identical import identical_outputs
from bakeoff_core.coordinator.labels import human_scores
from bakeoff_core.coordinator.outages import Outages
from bakeoff_core.coordinator.reusing import EarlierOutputs
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.planner import planning
from bakeoff_core.planner.plan import NewTrial, Plan
from bakeoff_core.records.stored import Lease, RunRecord, TrialRecord
from bakeoff_core.records.wire import LEASE_SECONDS, TrialBrief
from bakeoff_core.scorecard import summing
from bakeoff_core.spec import ExperimentSpec, JudgeSpec, Scorecard
from bakeoff_core.spec.reasons import Phase, Reason
from bakeoff_core.store import cases, leases, results, runs, trials


class Ledger:
    """It holds nothing that the store does not, but for deadlines, which start again with a restart."""

    def __init__(self, db: sa.Connection, record: RunRecord, now: float) -> None:
        definition = record.definition
        judges = {name: JudgeSpec.model_validate(judge) for name, judge in definition.judges.items()}
        self.run = RunState(record, ExperimentSpec.model_validate(definition.spec), judges, now=now)
        self.leases = {lease.worker: lease for lease in leases.of_run(db, record.id)}
        self.deadlines = {worker: now + LEASE_SECONDS for worker, lease in self.leases.items() if lease.live}
        self.by_id: dict[int, TrialState] = {}
        self.by_name: dict[str, TrialState] = {}
        self._by_point: dict[str, TrialState] = {}
        self._briefs: dict[int, TrialBrief] = {}
        self._earlier: dict[TrialState, EarlierOutputs] = {}
        self.files = provenance.FileDigests()
        self.files.merge({}, record.status.scoring_reads)
        self.outages = Outages()
        self.posted: dict[str, float] = {}  # When each runner's spend was last added to its namespace's.
        self.step = Plan()
        self.stale = True  # Whether the planner could say something new.
        self.loader: tuple[str, float] | None = None  # Who is loading the dataset, and until when.
        self.paused_until = self.last_sweep = 0.0
        self.last_report = now
        if record.snapshot:
            self.lay_out(db)
            for trial in map(self._track, trials.of_run(db, record.id)):
                self.files.merge({}, trial.record.provenance.reads)
                self.count_again(db, trial)

    def lay_out(self, db: sa.Connection) -> None:
        run = self.run
        size, strata = cases.count(db, run.record.id), cases.strata(db, run.record.id)
        run.layout = Layout(run.spec, size, strata, run.record.status.tuned)
        for trial in run.trials:
            trial.tally.layout = run.layout
        if run.stops_early:
            run.history = looks.history(db, run.record.experiment_id, cases.keys(db, run.record.id))
        self.stale = True

    @property
    def live_leases(self) -> list[Lease]:
        return [self.leases[worker] for worker in self.deadlines]

    @property
    def held(self) -> set[tuple[int, int]]:
        return set().union(*(lease.tasks for lease in self.live_leases))

    def lapse(self, db: sa.Connection, lapsed: Iterable[Lease]) -> None:
        """Their tasks are open again, and their allowances count as spent."""
        for lease in lapsed:
            lease.live = False
            del self.deadlines[lease.worker]
            leases.save(db, self.run.record.id, lease)
            self.stale = True

    def overdue(self) -> list[Lease]:
        return [self.leases[worker] for worker, deadline in self.deadlines.items() if deadline < self.run.now]

    def save_status(self, db: sa.Connection) -> None:
        runs.update(db, self.run.record.id, status=self.run.record.status)
        self.stale = True

    def stop(self, db: sa.Connection, reason: str, message: str) -> None:
        """Fails the run, unless it has failed already."""
        if self.run.record.status.failure is None:
            self.run.record.status.failure = (reason, message)
            self.save_status(db)

    def earlier(self, db: sa.Connection, trial: TrialState) -> EarlierOutputs:
        if trial not in self._earlier:
            self._earlier[trial] = EarlierOutputs(db, self.run.record, self.run.spec, trial.record)
        return self._earlier[trial]

    def count_again(self, db: sa.Connection, trial: TrialState) -> None:
        """Sums its stored results."""
        trial.tally = Tally(trial.tally.layout, self.run.spec.is_measure)
        for row in results.measures(db, trial.record.id):
            trial.tally.add(*row)
        self.stale = True

    def add_trial(self, db: sa.Connection, new: NewTrial) -> TrialState:
        """The Trial at this point, which may be one that the run has already."""
        record = creation.draft(self.run, new, self.by_name)
        if existing := self._by_point.get(record.point):
            existing.aliases[digest(record.params)] = record.params
            existing.places = None
            return existing
        recorded = self.run.spec.variant(new.variant).recorded
        if recorded and recorded.run:
            try:
                record.source = creation.earlier_trial(db, self.run.record, recorded)
            except InvalidInput as error:
                record.failure = str(error)
        trials.add(db, self.run.record.id, record)
        self.stale = True
        return self._track(record)

    def brief(self, db: sa.Connection, trial: int) -> TrialBrief:
        if trial not in self._briefs:
            run, state = self.run, self.by_id[trial]
            variant = run.resolved(state)
            ids = variant.facts.example_ids
            named = cases.named(db, run.record.id, ids) if ids else {}
            examples = [named[id_][1] for id_ in ids if id_ in named]
            self._briefs[trial] = TrialBrief(state.name, variant.written(), state is run.baseline, examples)
        return self._briefs[trial]

    def has(self, new: NewTrial) -> bool:
        return creation.draft(self.run, new, self.by_name).point in self._by_point

    def change(self, db: sa.Connection, changed: Sequence[TrialState]) -> None:
        trials.save(db, [trial.record for trial in changed])
        self.stale = True

    def advance(self, db: sa.Connection) -> None:
        """Applies the planner's changes until it has none."""
        run = self.run
        while self.stale:
            run.in_flight = any(lease.tasks for lease in self.live_leases)
            run.in_outage = self.outages.trials
            run.spent = shares.total_spent(self.leases.values())
            step = self.step = planning.plan(run)
            if run.record.status.order and step.look > run.record.status.look:
                run.record.status.look = step.look
                self.save_status(db)
            for new in step.new:
                self.add_trial(db, new)
            for trial, target in step.targets.items():
                trial.record.target = target
            for trial in step.too_many_missing:
                trial.record.failure = causes.too_many_missing(db, run, trial)
            self.change(db, [*step.targets, *step.too_many_missing])
            # Trials that were only given more to do will say when they have done it.
            self.stale = bool(step.new or step.too_many_missing) or not all(trial.busy for trial in step.targets)
            if step.reason == Reason.ALL_OUTPUTS_FAILED:
                step.message = causes.all_outputs_failed(db, run)
            elif step.phase == Phase.RUNNING and not step.halted and (cause := self.outages.cause):
                step.reason, step.message = Reason.PROVIDER_UNAVAILABLE, f"It waits, and will go on by itself. {cause}"

    def scorecard(self, db: sa.Connection) -> Scorecard:
        self.run.spent = shares.total_spent(self.leases.values())
        self.run.history = looks.recall(db, self.run, self.step)
        card = summing.scorecard(self.run, self.step, human_scores(db, self.run))
        return card.model_copy(update={"findings": [*card.findings, *identical_outputs(db, self.run, self.step)]})

    def _track(self, record: TrialRecord) -> TrialState:
        assert self.run.layout
        trial = TrialState(
            record, self.run.spec.variant(record.variant), Tally(self.run.layout, self.run.spec.is_measure)
        )
        self.by_id[record.id] = self.by_name[record.name] = self._by_point[record.point] = trial
        self.run.trials.append(trial)
        return trial
