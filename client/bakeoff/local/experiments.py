"""Runs an Experiment on this machine, after calibrating its Judges out of its budget."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bakeoff.local import engine
from bakeoff.local.engine import LOCAL_NAMESPACE, LocalRun
from bakeoff.local.judges import JudgeSource, Payer
from bakeoff.local.source import ManifestSource
from bakeoff_core.calibration import Spend, readiness
from bakeoff_core.coordinator import LiveRun
from bakeoff_core.records.evidence import Calibration
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.reasons import GateVerdict, Phase, Reason
from bakeoff_core.spec.scorecard import RunPhase, Spent
from bakeoff_core.store import Store, calibrations
from bakeoff_llm.faults import Fatal


@dataclass(frozen=True)
class ExperimentSource(ManifestSource):
    local_run: LocalRun  # Without its Judges' calibrations.
    judges: Sequence[JudgeSource]
    notes: Sequence[str]  # What --variant changed, beyond what was asked.

    def check(self) -> int:
        """Gives how many cases it has. Raises InvalidInput."""
        for judge in self.judges:
            judge.check()
        with self.entered():
            return self.local_run.prepare()[0].size

    async def run(
        self,
        store: Store,
        started: Callable[[LiveRun], Any] = lambda _: None,
        calibrate: Callable[..., Awaitable[Calibration]] = JudgeSource.calibrate,
    ) -> Scorecard:
        """Calibrates the Judges that need it, out of the run's budget, and runs unless one of them falls short."""
        measured = {}
        for judge in (judge for judge in self.judges if judge.spec.calibration):
            try:
                found = judge.stored_calibration(store) or await calibrate(judge, store, payer=self._payer(store))
            except Fatal as fault:
                if fault.reason != Reason.BUDGET_EXHAUSTED:
                    raise
                return self.unstarted(store, Phase.STALLED, fault.reason, fault.message)
            ready, _, why = readiness(judge.spec, found)
            if not ready:
                message = f"The Judge {judge.name} is not ready. {why}"
                card = self.unstarted(store, Phase.STALLED, Reason.JUDGE_NOT_READY, message)
                self._forget_spend(store)  # This try is over, and the next has another Judge to calibrate.
                return card
            measured[judge.name] = found
        spend = self._calibration_spend(store)
        usage = spend.usage if spend.usage.calls else None
        local_run = replace(
            self.local_run, calibrations=measured, calibration_spend=usage, calibration_seconds=spend.seconds
        )

        def counted(live: LiveRun) -> None:
            self._forget_spend(store)
            started(live)

        with self.entered():
            return await engine.run(local_run, store, counted)

    def unstarted(self, store: Store, phase: RunPhase, reason: str, message: str) -> Scorecard:
        """The scorecard of a run that got no further than its Judges' calibration."""
        usage = self._calibration_spend(store).usage
        return Scorecard(
            experiment=self.name,
            phase=phase,
            reason=reason,
            message=message,
            verdict=GateVerdict.INCONCLUSIVE if self.local_run.experiment.spec.gate else None,
            spent=Spent(usd=usage.cost, calls=usage.calls, tokens=usage.tokens),
        )

    def _payer(self, store: Store) -> Payer:
        spec = self.local_run.experiment.spec
        with self.entered():
            return Payer(self.name, spec.budget, spec.limits, Spend(*engine.spent_before(self.local_run, store)))

    def _calibration_spend(self, store: Store) -> Spend:
        """What calibrations have spent for this run, over all its tries, that is not yet in the run's own spending."""
        with store.read() as db:
            return calibrations.spent(db, LOCAL_NAMESPACE, self.name, calibrations.FOR_RUN)

    def _forget_spend(self, store: Store) -> None:
        with store.write() as db:
            calibrations.forget_spend(db, LOCAL_NAMESPACE, self.name, calibrations.FOR_RUN)
