"""What the planner says."""

from collections.abc import MutableMapping

from msgspec import Struct, field

from bakeoff_core.analysis.state import EarlyVerdict, TrialState
from bakeoff_core.records.stored import Origin
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Phase, Reason
from bakeoff_core.spec.scorecard import RunPhase


class NewTrial(Struct, frozen=True):
    variant: str
    params: Json
    origin: Origin
    parent: str | None = None
    reason: str = ""


class Plan(Struct):
    phase: RunPhase = Phase.RUNNING
    reason: str = Reason.EVALUATING
    message: str = ""
    halted: bool = False  # Hand out no more work. What is in flight may still land.
    new: list[NewTrial] = field(default_factory=list)
    targets: dict[TrialState, int] = field(default_factory=dict)
    queued: set[TrialState] = field(default_factory=set)  # They advance once `search.parallel` has room.
    too_many_missing: list[TrialState] = field(default_factory=list)
    estimates: MutableMapping[TrialState, float] = field(default_factory=dict)
    search_stopped: str | None = None
    decided: bool = False  # The race and the search are over, so whoever has not finished is Pruned.
    winner: TrialState | None = None
    candidate: TrialState | None = None
    look: int = 0  # How many cases the gate's look has that the run has reached; 0 if the candidates have their own.
    eliminated: dict[TrialState, EarlyVerdict] = field(default_factory=dict)  # Candidates that a look has stopped.
    early: EarlyVerdict | None = None  # The verdict, if the run has ended before its last case.

    @property
    def changes(self) -> bool:
        return bool(self.new or self.targets or self.too_many_missing)

    def extend(self, trial: TrialState, cases: int) -> None:
        if not trial.halted and trial not in self.eliminated and cases > self.targets.get(trial, trial.record.target):
            self.targets[trial] = cases
