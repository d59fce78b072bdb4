"""What the store holds for an Experiment's next run. It is only read."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import sqlalchemy as sa

from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.coordinator import Setup
from bakeoff_core.coordinator.creation import earlier_trial
from bakeoff_core.coordinator.provenance import reads_to_check
from bakeoff_core.coordinator.resuming import course
from bakeoff_core.coordinator.reusing import EarlierOutputs, reusable
from bakeoff_core.records.evidence import Case, Output, Snapshot
from bakeoff_core.records.stored import RunRecord, RunStatus, TrialRecord
from bakeoff_core.store import call_cache, results, runs, trials
from bakeoff_runners.variants.sizing import Measured

_CHUNK = 2000
_MEASURED = 200
_AFTER_EVERY_RUN = 2**31 - 1


class StoredRuns:
    def __init__(self, db: sa.Connection | None, setup: Setup, snapshot: Snapshot) -> None:
        self._db, self._setup = db, setup
        self._earlier: dict[TrialState, EarlierOutputs] = {}
        newest = runs.find(db, setup.namespace, setup.name, limit=1) if db else []
        self._last = last = runs.get(db, newest[0].id) if db and newest else None
        self.resumed = False
        if db and last and last.snapshot:
            self.resumed = course(db, last, setup, reopen_finished=False) == "resume"
        self.run = last if last and self.resumed else self._next_run(setup, snapshot)

    def _next_run(self, setup: Setup, snapshot: Snapshot) -> RunRecord:
        last = self._last
        number = last.number + 1 if last else 1
        return RunRecord(
            id=_AFTER_EVERY_RUN,
            experiment_id=last.experiment_id if last else 0,
            namespace=setup.namespace,
            name=setup.name,
            number=number,
            tags=[],
            created_at=0,
            ended_at=None,
            phase="Pending",
            verdict=None,
            repeats=setup.spec.repeats,
            fingerprint=setup.fingerprint,
            triggers={},
            epoch=setup.epoch_after(last) or number,
            definition=setup.definition,
            snapshot=snapshot,
            status=RunStatus(epoch_began=setup.epoch_began(last, now=0)),
        )

    @cached_property
    def last_trials(self) -> list[TrialRecord]:
        return trials.of_run(self._db, self._last.id) if self._db and self._last else []

    @cached_property
    def _by_point(self) -> dict[str, TrialRecord]:
        return {trial.point: trial for trial in self.last_trials}

    def continued(self, drafted: TrialRecord) -> TrialRecord:
        """The stored Trial at the same point, if the run goes on."""
        return self._by_point.get(drafted.point, drafted) if self.resumed else drafted

    def outputs(self, run: RunState, trial: TrialState, cases: Sequence[Case]) -> Iterator[tuple[int, Output]]:
        """The slots that need no new output, each with the one that stands."""
        if (db := self._db) is None or self._last is None:
            return
        recorded, repeats = trial.variant.recorded, self.run.repeats
        own = earlier_trial(db, self.run, recorded) if recorded and recorded.run else trial.record.id
        for start in range(0, len(cases) * repeats, _CHUNK):
            slots = range(start, min(start + _CHUNK, len(cases) * repeats))
            lacking = {slot: (cases[slot // repeats].key, slot % repeats) for slot in slots}
            for slot, result in results.of_cases(db, own, lacking).items() if own else ():
                if result and result.output and result.output.error is None:
                    del lacking[slot]
                    yield slot, result.output
            for slot, found in reusable(db, run, trial, self._earlier_outputs, lacking, self._outdated).items():
                yield slot, found.output

    def stops_again_after(self, run: RunState, cases: Sequence[Case]) -> int | None:
        """How many cases decided the last run's gate, if this run has the same gate and all of those outputs."""
        last = self._last
        if self._db is None or last is None or last.fingerprint != self.run.fingerprint:
            return None
        card = runs.scorecard(self._db, last.id)
        if not (card and card.gate and card.gate.early) or last.status.order != self.run.status.order:
            return None
        if last.definition.spec["gate"] != self.run.definition.spec["gate"]:
            return None
        judged = cases[: card.gate.early.cases]
        stored = (dict(self.outputs(run, trial, judged)) for trial in run.trials if not trial.facts.is_free)
        return len(judged) if all(len(each) == len(judged) * last.repeats for each in stored) else None

    def needs_fresh_call(self, run: RunState, trial: TrialState) -> bool:
        return self._db is not None and self._earlier_outputs(trial).needs_fresh_call(self._outdated, run.now)

    def _earlier_outputs(self, trial: TrialState) -> EarlierOutputs:
        assert self._db
        if trial not in self._earlier:
            self._earlier[trial] = EarlierOutputs(self._db, self.run, self._setup.spec, trial.record)
        return self._earlier[trial]

    @cached_property
    def _outdated(self) -> list[str]:
        check = self._setup.outdated
        return check(reads_to_check(self._db, self.run)) if check and self._db else []

    def measured(self, trial: TrialRecord) -> Measured | None:
        """Some outputs of the last run, to size new ones by."""
        same = self._by_point.get(trial.point)
        found = same or next((each for each in self.last_trials if each.name == trial.name), None)
        if self._db is None or found is None:
            return None
        stored = results.at(self._db, found.id, range(_MEASURED)).values()
        outputs = [result.output for result in stored if result.output and result.output.error is None]
        return Measured(outputs, same is not None) if outputs else None

    def holds(self, key: str) -> bool:
        return self._db is not None and key in call_cache.recall(self._db, self.run, [key])
