"""One run in memory, and the writes that keep the store in step with it."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import sqlalchemy as sa

from bakeoff_core.analysis.layout import Layout
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.analysis.tally import FINAL, PRODUCED, Tally, measure
from bakeoff_core.coordinator import causes, creation, dispatch, looks, provenance, shares, traffic
from bakeoff_core.coordinator.identical import identical_outputs
from bakeoff_core.coordinator.labels import human_scores
from bakeoff_core.coordinator.outages import Outages
from bakeoff_core.coordinator.reusing import EarlierOutputs, Reusable
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.planner import planning
from bakeoff_core.planner.plan import NewTrial, Plan
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Output, Result
from bakeoff_core.records.stored import Lease, RunRecord, TrialRecord
from bakeoff_core.records.wire import LEASE_SECONDS, TrialBrief
from bakeoff_core.scorecard import summing
from bakeoff_core.spec import ExperimentSpec, JudgeSpec, Scorecard
from bakeoff_core.spec.resolve import models_of, resolve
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
        self._files = provenance.FileDigests()
        self._files.merge({}, record.status.scoring_reads)
        self.outages = Outages()
        self.step = Plan()
        self.stale = True  # Whether the planner could say something new.
        self.loader: tuple[str, float] | None = None  # Who is loading the dataset, and until when.
        self.paused_until = self.last_sweep = 0.0
        self.last_report = now
        if record.snapshot:
            self.lay_out(db)
            for trial in map(self._track, trials.of_run(db, record.id)):
                self._files.merge({}, trial.record.provenance.reads)
                self.count_again(db, trial)

    def lay_out(self, db: sa.Connection) -> None:
        run = self.run
        size, strata = cases.count(db, run.record.id), cases.strata(db, run.record.id)
        run.layout = Layout(run.spec, size, strata, run.record.status.tuned)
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

    def stop(self, db: sa.Connection, reason: str, message: str) -> None:
        """Fails the run, unless it has failed already."""
        if self.run.record.status.failure is None:
            self.run.record.status.failure = (reason, message)
            self.save_status(db)

    def record(self, db: sa.Connection, batch: Iterable[Result]) -> None:
        """The first write of an output wins, and so does the first of its scores."""
        weights, accepted, superseded = self.run.spec.weights, [], set()
        for result in batch:
            trial, output = self.by_id[result.trial], result.output
            if output and not (result.reused or output.made_in or trial.variant.recorded):
                if self._note_fresh(db, trial, output):
                    superseded.add(trial)
            elif output and result.reused and self._is_superseded(trial, output):
                continue
            self._wait_out_outage(db, trial, result)
            state = trial.tally.state[result.slot]
            if state == FINAL or (state == PRODUCED and not result.final) or not (result.final or output):
                continue
            self._drop_unopposed(result)
            measures, missing = measure(result, weights), trial.tally.missing
            truncated, made_in = (output.truncated, output.made_in) if output else (False, None)
            trial.tally.add(result.slot, measures, result.reused, truncated, made_in, result.notes)
            accepted.append((result, measures))
            if result.final:
                trial.asked.discard(result.slot)
            self.stale |= not trial.busy or trial.tally.missing > missing
        results.add(db, accepted)
        for trial in superseded:
            results.forget_reused(db, trial.record.id)
            self.count_again(db, trial)

    def earlier(self, db: sa.Connection, trial: TrialState) -> EarlierOutputs:
        if trial not in self._earlier:
            self._earlier[trial] = EarlierOutputs(db, self.run.record, self.run.spec, trial.record)
        return self._earlier[trial]

    def note_reused(self, db: sa.Connection, trial: TrialState, reused: Collection[Reusable]) -> None:
        if provenance.note_reused(trial.record.provenance, reused, self._files):
            trials.save_provenance(db, trial.record)

    def note_scoring_reads(self, db: sa.Connection, news: Mapping[str, str]) -> None:
        if self._files.merge(self.run.record.status.scoring_reads, news):
            self.save_status(db)
            self._stop_if_mixed(db)

    def count_again(self, db: sa.Connection, trial: TrialState) -> None:
        """Sums its stored results."""
        trial.tally = Tally(trial.tally.layout)
        for row in results.measures(db, trial.record.id):
            trial.tally.add(*row)
        self.stale = True

    def _note_fresh(self, db: sa.Connection, trial: TrialState, output: Output) -> bool:
        """Says whether another model has answered than the one whose outputs the Trial has reused."""
        origin, now = trial.record.provenance, self.run.now
        output.made_in, output.made_at = self.run.record.number, now
        news, output.reads = output.reads, {}
        replaced = False
        if origin.oldest_reused is not None and trial.variant.version is None:
            variant = resolve(self.run.spec, trial.record.variant, trial.record.params)
            named = {model.model for model in models_of(self.run.spec, variant)}
            if replaced := len({*origin.models, *output.models}) > len(named):
                origin.models, origin.oldest_reused = {}, None
        if self._files.merge(origin.reads, news) | provenance.note_fresh(origin, output, now):
            trials.save_provenance(db, trial.record)
            self._stop_if_mixed(db)
        return replaced

    def _is_superseded(self, trial: TrialState, output: Output) -> bool:
        """For a reused output that was on its way when another model answered."""
        if trial.variant.version is not None or trial.variant.recorded:
            return False
        return not trial.record.provenance.models.keys() >= set(output.models)

    def _stop_if_mixed(self, db: sa.Connection) -> None:
        if name := self._files.changed:
            message = f"{name} changed while the run was reading it, so its results are mixed. Run it again."
            self.stop(db, provenance.SOURCE_CHANGED, message)

    def _wait_out_outage(self, db: sa.Connection, trial: TrialState, result: Result) -> None:
        """Takes back what an outage lost, so that it is tried again. An output that was paid for stays."""
        if not self.run.record.namespace or not result.final:
            return
        if not (result.outage or notes.OUTAGE in result.notes.values()):
            if not result.reused or self.run.judges:
                self.stale |= self.outages.end(trial)
        elif self.outages.puts_back(trial, result, causes.of_missing(db, self.run, result), self.run.now):
            result.missing, result.scores, self.stale = None, None, True

    def _drop_unopposed(self, result: Result) -> None:
        """Where there is no earlier run, or it never had the case, a pairwise question does not apply."""
        baseline = self.run.baseline if self.run.pairwise else None
        if not (result.scores and baseline and baseline.role == "earlierRun"):
            return
        if baseline.absent or baseline.tally.never_had(result.slot):
            result.scores = {name: score for name, score in result.scores.items() if name not in self.run.pairwise}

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
            if step.reason == planning.ALL_OUTPUTS_FAILED:
                step.message = causes.all_outputs_failed(db, run)
            elif step.phase == "Running" and not step.halted and (cause := self.outages.cause):
                step.reason, step.message = "ProviderUnavailable", f"It waits, and will go on by itself. {cause}"

    def scorecard(self, db: sa.Connection) -> Scorecard:
        self.run.spent = shares.total_spent(self.leases.values())
        self.run.history = looks.recall(db, self.run, self.step)
        card = summing.scorecard(self.run, self.step, human_scores(db, self.run))
        return card.model_copy(update={"findings": [*card.findings, *identical_outputs(db, self.run, self.step)]})

    def _track(self, record: TrialRecord) -> TrialState:
        assert self.run.layout
        trial = TrialState(record, self.run.spec.variant(record.variant), Tally(self.run.layout))
        self.by_id[record.id] = self.by_name[record.name] = self._by_point[record.point] = trial
        self.run.trials.append(trial)
        return trial
