"""Decides what a pass over a Judge does. It does no I/O."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from bakeoff_core.calibration import Readiness, agreements, readiness
from bakeoff_core.records.evidence import Calibration
from bakeoff_core.spec import JudgeSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_operator.controllers import conditions
from bakeoff_operator.stalls import NEVER_STALLS, STORE_RETRY_SECONDS, Blocker, StallTimer
from bakeoff_operator.workloads.plan import DesiredWorkload, ObservedWorkloads, WorkloadPlan, plan_workloads
from bakeoff_operator.workloads.sources import Sources


@dataclass(frozen=True)
class JudgeState:
    """A Judge as it is now. Experiments go by this and not by its status, which may lag behind an edit."""

    spec: JudgeSpec
    sources: Sources
    key: str = ""
    calibration: Calibration | None = None
    rerun: str = ""
    quota_stall: Blocker | None = None  # Why its calibration has to wait.

    @property
    def readiness(self) -> Readiness:
        return readiness(self.spec, self.calibration)

    @property
    def blocker(self) -> Blocker | None:
        ready, reason, message = self.readiness
        if reason == Reason.CALIBRATING:
            return self.quota_stall or Blocker(reason, message, NEVER_STALLS)
        return None if ready else Blocker(reason, message)


@dataclass(frozen=True)
class ObservedJudge:
    body: Json
    now: float
    state: JudgeState | Blocker  # A Blocker if its spec, its files or the store cannot be read.
    desired: Sequence[DesiredWorkload] = ()  # The Job that calibrates it, if it needs one.
    workloads: ObservedWorkloads = field(default_factory=ObservedWorkloads)
    timer: StallTimer = field(default_factory=StallTimer)


@dataclass(frozen=True)
class JudgePlan:
    workloads: WorkloadPlan
    status: Json
    ready: bool
    warning: bool  # Whether the Event is a warning, even with no stall.
    timer: StallTimer
    requeue_after: float


def decide(seen: ObservedJudge) -> JudgePlan:
    body, state, generation = seen.body, seen.state, seen.body["metadata"]["generation"]
    workloads = plan_workloads(seen.desired, seen.workloads, seen.now)
    if isinstance(state, JudgeState):
        blocker, calibration = workloads.blocker or state.blocker, state.calibration
        _, reason, message = state.readiness
    else:
        blocker, calibration = state, None
        if state.is_store_outage:  # The runner waits for the store to come back.
            workloads = WorkloadPlan(requeue_after=STORE_RETRY_SECONDS)
    if blocker:
        reason, message = blocker.reason, blocker.message
    ready = blocker is None
    timer = seen.timer.advanced(blocker, generation, conditions.stall_reason(body), seen.now)
    summary = conditions.summary(reason, message, ready=ready, stalled=timer.stalled)
    status = {
        "observedGeneration": generation,
        "conditions": conditions.conditions(body, summary, seen.now),
        "questions": [each.model_dump(mode="json", exclude_none=True) for each in agreements(calibration)],
    }
    warning = not ready and reason != Reason.CALIBRATING
    return JudgePlan(workloads, status, ready, warning, timer, min(timer.left or math.inf, workloads.requeue_after))
