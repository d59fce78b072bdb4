"""One run in memory, and the writes that keep the store in step with it."""

from collections.abc import Collection, Iterable, Sequence

import sqlalchemy as sa

from bakeoff_core.coordinator import causes, creation, dispatch, shares, traffic
from bakeoff_core.coordinator.labels import human_scores
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.evidence import Result
from bakeoff_core.planner import planning, scoring
from bakeoff_core.planner.layout import Layout
from bakeoff_core.planner.plan import NewTrial, Plan
from bakeoff_core.planner.state import RunState, TrialState
from bakeoff_core.planner.tally import FINAL, PRODUCED, Tally, measure
from bakeoff_core.records import Lease, RunRecord, TrialRecord
from bakeoff_core.resources import ExperimentSpec, JudgeSpec, Scorecard
from bakeoff_core.store import cases, leases, results, runs, trials
from bakeoff_core.wire import LEASE_SECONDS, TrialBrief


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
        self.step = Plan()
        self.stale = True  # Whether the planner could say something new.
        self.loader: tuple[str, float] | None = None  # Who is loading the dataset, and until when.
        self.paused_until = self.last_sweep = 0.0
        self.last_report = now
        if record.snapshot:
            self.lay_out(db)
            for trial in map(self._track, trials.of_run(db, record.id)):
                for row in results.measures(db, trial.record.id):
                    trial.tally.add(*row)

    def lay_out(self, db: sa.Connection) -> None:
        run = self.run
        run.layout = Layout(run.spec, cases.count(db, run.record.id), cases.strata(db, run.record.id))
        for trial in run.trials:
            trial.tally.layout = run.layout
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

    def release(self, db: sa.Connection, alive: Collection[str] | None) -> None:
        """Lets go of what runners hold that are overdue or known to be gone, and plans again."""
        self.lapse(db, self.overdue())
        if alive is not None:
            self.lapse(db, [lease for lease in self.live_leases if lease.owner not in alive])
            if self.loader and self.loader[0] not in alive:
                self.loader = None
        traffic.collect(db, self)
        self.stale = True
        self.advance(db)

    def overdue(self) -> list[Lease]:
        return [self.leases[worker] for worker, deadline in self.deadlines.items() if deadline < self.run.now]

    def save_status(self, db: sa.Connection) -> None:
        runs.update(db, self.run.record.id, status=self.run.record.status)
        self.stale = True

    def record(self, db: sa.Connection, batch: Iterable[Result]) -> None:
        """The first write of an output wins, and so does the first of its scores."""
        weights, accepted = self.run.spec.weights, []
        baseline = self.run.baseline
        unopposed = self.run.pairwise if baseline and baseline.absent else ()
        for result in batch:
            trial = self.by_id[result.trial]
            state = trial.tally.state[result.slot]
            if state == FINAL or (state == PRODUCED and not result.final):
                continue
            if unopposed and result.scores:  # With no earlier run, a pairwise question does not apply.
                result.scores = {name: score for name, score in result.scores.items() if name not in unopposed}
            output = result.output
            if output and not (result.reused or output.made_in or trial.variant.recorded):
                output.made_in, output.made_at = self.run.record.number, self.run.now
            measures, missing = measure(result, weights), trial.tally.missing
            truncated, made_in = (output.truncated, output.made_in) if output else (False, None)
            trial.tally.add(result.slot, measures, result.reused, truncated, made_in, result.notes)
            accepted.append((result, measures))
            if result.final:
                trial.asked.discard(result.slot)
            self.stale |= not trial.busy or trial.tally.missing > missing
        results.add(db, accepted)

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
            self._briefs[trial] = dispatch.brief(db, self.run, self.by_id[trial])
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
            step = self.step = planning.plan(run)
            for new in step.new:
                self.add_trial(db, new)
            for trial, target in step.targets.items():
                trial.record.target = target
            for trial in step.too_many_missing:
                trial.record.failure = causes.too_many_missing(db, run, trial)
            self.change(db, [*step.targets, *step.too_many_missing])
            # Trials that were only given more to do will say when they have done it.
            self.stale = bool(step.new or step.too_many_missing) or not all(trial.busy for trial in step.targets)

    def scorecard(self, db: sa.Connection) -> Scorecard:
        self.run.spent = shares.total_spent(self.leases.values())
        return scoring.scorecard(self.run, self.step, human_scores(db, self.run))

    def _track(self, record: TrialRecord) -> TrialState:
        assert self.run.layout
        trial = TrialState(record, self.run.spec.variant(record.variant), Tally(self.run.layout))
        self.by_id[record.id] = self.by_name[record.name] = self._by_point[record.point] = trial
        self.run.trials.append(trial)
        return trial
