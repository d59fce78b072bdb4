"""Checks and calibrates a Judge on this machine."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from bakeoff.local.engine import LOCAL_NAMESPACE
from bakeoff.local.source import ManifestSource
from bakeoff_core.calibration import Checkpoint, Room, Spend, calibration_key, out_of_budget
from bakeoff_core.coordinator.teams import Teams
from bakeoff_core.coordinator.teams.fairness import Asker
from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Calibration
from bakeoff_core.records.wire import Grant
from bakeoff_core.reuse import redirected_here
from bakeoff_core.spec import JudgeSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.experiment import Budget, Limits
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.teams import ClusterModelSpec
from bakeoff_core.store import Store, calibrations
from bakeoff_llm.faults import Fatal, OutOfBudget


@dataclass(frozen=True)
class Payer:
    """The Experiment whose run needs a calibration."""

    name: str
    budget: Budget
    limits: Limits
    spent: Spend  # By the run itself, if it is one that goes on.


@dataclass(frozen=True)
class JudgeSource(ManifestSource):
    spec: JudgeSpec
    folder: Path
    models: Mapping[str, ClusterModelSpec] = field(default_factory=dict)  # For their limits.

    def check(self) -> int:
        """Gives how many labels it has. Raises InvalidInput."""
        from bakeoff_llm.validation import check_model
        from bakeoff_runners.judges.labels import read_labels

        if self.spec.calibration is None:
            return 0
        with self.entered():
            check_model(self.spec, self.spec.calibration.caps, "spec")
            return len(read_labels(self.spec, self._labels()))

    def stored_calibration(self, store: Store) -> Calibration | None:
        with self.entered(), store.read() as db:
            return calibrations.get(db, LOCAL_NAMESPACE, self.name, self._key())

    async def calibrate(self, store: Store, fresh: bool = False, payer: Payer | None = None) -> Calibration:
        """Measures it against its labels, and stores the result. Unless `fresh`, it pays only for new verdicts.

        Raises Fatal if its own budget, or the payer's, runs out.
        """
        from bakeoff_runners.worker.calibrating import calibrate_alone

        assert self.spec.calibration
        own = self.spec.calibration.caps

        teams = Teams(store, time.time)
        teams.use_models(self.models)

        async def save(sent: Checkpoint) -> Room:
            assert sent.report
            teams.share(Asker(LOCAL_NAMESPACE, self.name, sent.attempt), sent.report, grant := Grant())
            return replace(within_budgets(sent), grant=grant)

        def within_budgets(sent: Checkpoint) -> Room:
            with store.write() as db:
                room = Room(key).within(own, calibrations.checkpoint(db, LOCAL_NAMESPACE, self.name, key, sent))
                if payer is None:
                    return room
                gone = calibrations.charge(db, LOCAL_NAMESPACE, payer.name, calibrations.FOR_RUN, sent)
                return room.within(payer.budget, payer.spent + gone)

        with self.entered():
            key = self._key()
            with store.write() as db:
                if fresh:
                    calibrations.forget(db, LOCAL_NAMESPACE, self.name, key)
                verdicts = calibrations.verdicts(db, LOCAL_NAMESPACE, self.name)
            try:
                limits = payer.limits if payer else Limits()
                measured = await calibrate_alone(self.spec, self.folder, verdicts, save, limits)
            except OutOfBudget:
                why = out_of_budget(({"budget": payer.budget} if payer else {}) | {"calibration.budget": own})
                raise Fatal(Reason.BUDGET_EXHAUSTED, f"The Judge {self.name} is not calibrated yet: {why}") from None
        with store.write() as db:
            calibrations.save(db, LOCAL_NAMESPACE, self.name, key, measured)
        measured.verdicts = {}  # A run stores its calibrations, and needs none of these.
        return measured

    def _labels(self) -> list[Json]:
        from bakeoff_runners.datasets import read_table

        return list(read_table(self.spec.calibration.labels, self.folder)) if self.spec.calibration else []

    def _key(self) -> str:
        from bakeoff_runners.worker.calibrating import surroundings

        sources = [digest(self._labels()), redirected_here(), *surroundings(self.spec, self.folder)]
        return calibration_key(self.spec, sources)
