"""Decides which workloads to create and delete. It does no I/O."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec

from bakeoff_core.spec.base import GROUP, Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_operator.kube.objects import RAY_JOB, annotations, created, seconds
from bakeoff_operator.kube.ownership import controller
from bakeoff_operator.stalls import NEVER_STALLS, Blocker, worst
from bakeoff_operator.workloads.sources import Sources

CRASH_HISTORY = f"{GROUP}/attempts"
# The wait after each crash in a row that made no progress. After the last, only an edit or a retry starts it again.
RETRY_SECONDS = (0, 0, 60, 120, 300, 900, 3600)
CRASHES_TO_STALL = 3

_WAITS_FOR_ROOM = (Reason.QUOTA_EXCEEDED, Reason.UNSCHEDULABLE)
# A refused pod shows only in an Event, and Events are not watched. So a new workload with no pod is polled.
_NEW_SECONDS = 10.0
_NEW_POLL_SECONDS = 2.0
# RayJobs are not watched either, since KubeRay may be installed at any time. A refused write is retried as often.
_POLL_SECONDS = 5.0


class Crash(msgspec.Struct, frozen=True):
    reason: str
    message: str
    permanent: bool = False


class CrashHistory(msgspec.Struct, frozen=True):
    """The crashes of earlier workloads for the same work. It is an annotation, so it outlives the operator."""

    progress: int = 0
    crashes: int = 0
    last: Crash | None = None


@dataclass(frozen=True)
class Workload:
    """A Job or a RayJob, as observed."""

    body: Json
    running: bool = False
    blocked: Blocker | None = None
    ended_at: float | None = None
    crash: Crash | None = None

    @property
    def history(self) -> CrashHistory:
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(annotations(self.body).get(CRASH_HISTORY, ""), type=CrashHistory)
        return CrashHistory()


@dataclass(frozen=True)
class ObservedWorkloads:
    """Those of one Experiment or Judge."""

    workloads: Sequence[Workload] = ()
    pods: Sequence[Json] = ()  # Those that call the operator, so not Ray's workers.
    refusals: Sequence[Blocker] = ()  # The API server's answers to this pass's writes, once they were tried.


@dataclass(frozen=True)
class DesiredWorkload:
    """It is created only if it has work, but may stay without."""

    manifest: Json
    has_work: bool = True
    progress: int = 0  # Any count that grows when its pods get something done.
    sources: Sources | None = None  # The ConfigMaps that its pods read.

    def with_history(self, history: CrashHistory) -> Json:
        metadata = self.manifest["metadata"]
        notes = metadata["annotations"] | {CRASH_HISTORY: msgspec.json.encode(history).decode()}
        return self.manifest | {"metadata": metadata | {"annotations": notes}}


@dataclass
class WorkloadPlan:
    delete: list[Json] = field(default_factory=list)
    create: list[Json] = field(default_factory=list)
    blockers: list[Blocker] = field(default_factory=list)
    requeue_after: float = math.inf
    has_empty_pool: bool = False  # Some desired workload is absent, because it has no work.
    any_running: bool = False
    sources: Sources | None = None  # The ConfigMaps to keep copies of.

    @property
    def blocker(self) -> Blocker | None:
        """While one runner works, those that wait for room are only taking turns."""
        return worst(
            replace(each, grace=NEVER_STALLS) if self.any_running and each.reason in _WAITS_FOR_ROOM else each
            for each in self.blockers
        )


def started(workload: Json) -> float:
    """When a Job or a RayJob was made, or last left a queue."""
    time = workload.get("status", {}).get("startTime")
    return seconds(time) if time else created(workload)


def plan_workloads(desired: Sequence[DesiredWorkload], seen: ObservedWorkloads, now: float) -> WorkloadPlan:
    by_prefix = {workload.body["metadata"].get("generateName"): workload for workload in seen.workloads}
    paired = [(wanted, by_prefix.get(wanted.manifest["metadata"]["generateName"])) for wanted in desired]
    # This also deletes a duplicate, which a request that timed out may have made.
    kept = {id(workload) for _, workload in paired}
    plan = WorkloadPlan(delete=[workload.body for workload in seen.workloads if id(workload) not in kept])
    for wanted, workload in paired:
        if wanted.has_work and workload:
            _keep_running(plan, wanted, workload, now)
        elif wanted.has_work:
            plan.create.append(wanted.with_history(CrashHistory(wanted.progress)))
        elif workload is None:
            plan.has_empty_pool = True
        elif workload.blocked and workload.blocked.reason == Reason.QUEUED:
            # It keeps its place, as the pods of one that was preempted may hold the last cases until they end.
            plan.blockers.append(workload.blocked)
        elif workload.ended_at is not None or workload.blocked:
            # An idle runner is left to exit by itself, since a race or a search may bring more work.
            plan.delete.append(workload.body)
            plan.has_empty_pool = True
    if any(workload.ended_at is not None and workload.body in plan.delete for workload in seen.workloads):
        # Room was freed. The Job controller backs off for up to a minute, but a new Job tries at once.
        for wanted, workload in paired:
            if wanted.has_work and workload and workload.blocked and workload.blocked.reason == Reason.QUOTA_EXCEEDED:
                plan.delete.append(workload.body)
                plan.create.insert(0, wanted.with_history(workload.history))
    plan.any_running = any(workload.running for _, workload in paired if workload)
    plan.sources = desired[0].sources if desired else None  # They all have the same.
    plan.blockers += seen.refusals
    plan.requeue_after = min(plan.requeue_after, _poll_after(plan, seen, now))
    return plan


def _keep_running(plan: WorkloadPlan, wanted: DesiredWorkload, workload: Workload, now: float) -> None:
    """Replaces a workload that has ended, after a longer wait for each crash."""
    history = workload.history
    if wanted.progress != history.progress:
        history = CrashHistory(wanted.progress)
    elif crash := workload.crash:
        crashes = max(history.crashes + 1, CRASHES_TO_STALL if crash.permanent else 0)
        history = CrashHistory(history.progress, crashes, crash)
    if history.last and history.crashes >= CRASHES_TO_STALL:
        plan.blockers.append(Blocker(history.last.reason, history.last.message))
    if workload.blocked:
        plan.blockers.append(workload.blocked)
    if workload.ended_at is None or history.crashes > len(RETRY_SECONDS):
        return
    wait = RETRY_SECONDS[history.crashes - 1] if workload.crash and history.crashes else 0
    left = workload.ended_at + wait - now
    if wait and left > 0:
        plan.requeue_after = min(plan.requeue_after, left)
    else:
        plan.delete.append(workload.body)
        plan.create.append(wanted.with_history(history))


def _poll_after(plan: WorkloadPlan, seen: ObservedWorkloads, now: float) -> float:
    """When to look again for what no watch reports."""
    present = [workload.body for workload in seen.workloads]
    with_pods = {controller(pod).get("uid") for pod in seen.pods}
    without_pods = [body for body in present if body["metadata"]["uid"] not in with_pods]
    if (plan.create and not plan.blockers) or any(now - started(body) < _NEW_SECONDS for body in without_pods):
        return _NEW_POLL_SECONDS
    if seen.refusals or any(body["kind"] == RAY_JOB.name for body in (*plan.create, *present)):
        return _POLL_SECONDS
    return math.inf
