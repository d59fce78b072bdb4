"""Decides what a pass over an Experiment does. It does no I/O."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_operator.controllers import conditions
from bakeoff_operator.stalls import NEVER_STALLS, STORE_RETRY_SECONDS, Blocker, StallTimer, worst
from bakeoff_operator.workloads.plan import DesiredWorkload, ObservedWorkloads, WorkloadPlan, plan_workloads

# Deployments are not watched. A run under way is checked as its results come, and always before its verdict.
ROLLOUT_POLL_SECONDS = 2.0


@dataclass(frozen=True)
class ObservedRun:
    """The current run, as the coordinator has planned it."""

    card: Scorecard
    unopened: Blocker | None = None  # Why there is no run. `card` is then the one that was last published.
    desired: Sequence[DesiredWorkload] = ()
    rollout: Blocker | None = None
    runner_fault: Blocker | None = None
    finished: str | None = None  # A digest of what it measured, if it is complete.
    first_passed: str | None = None
    follows_verdict: bool = False  # It is a scheduled run, and status still holds the verdict of the one before.
    until_schedule: float = math.inf


@dataclass(frozen=True)
class ObservedExperiment:
    body: Json
    now: float
    run: ObservedRun
    workloads: ObservedWorkloads = field(default_factory=ObservedWorkloads)
    published: Json | None = None  # The ConfigMap NAME-results.
    judged: dict[str, str] = field(default_factory=dict)  # A digest of each object that was read.
    results_blocker: Blocker | None = None  # Why that ConfigMap cannot be written.
    timer: StallTimer = field(default_factory=StallTimer)
    progress_due: float = 0.0  # Until this time, mere progress is not written.


@dataclass(frozen=True)
class ExperimentPlan:
    workloads: WorkloadPlan
    card: Scorecard | None  # None while the verdict of the run before still stands.
    status: Json | None  # None writes nothing yet, and no results either.
    warning: bool  # Whether the Event is a warning, even with no stall.
    timer: StallTimer
    requeue_after: float


def decide(seen: ObservedExperiment) -> ExperimentPlan:
    body, run, before = seen.body, seen.run, seen.body.get("status", {})
    workloads = _workloads(seen)
    blocker = seen.results_blocker or run.unopened
    if blocker is None and not run.card.ended:
        blocker = worst([run.rollout, workloads.blocker, run.runner_fault])
    timer = seen.timer.advanced(blocker, body["metadata"]["generation"], conditions.stall_reason(body), seen.now)
    card = conditions.with_blocker(run.card, blocker, timer.stalled) if blocker else run.card

    keeps_verdict = run.follows_verdict and not card.ended
    if keeps_verdict:
        status = before | {"progress": f"{conditions.progress_text(card)} of run {card.run}"}
    else:
        status = conditions.experiment_status(body, card, seen.now)
    status["judged"] = seen.judged
    if run.first_passed:
        status["firstPassed"] = run.first_passed

    only_progress = not card.ended and conditions.urgent_part(status) == conditions.urgent_part(before)
    postponed = only_progress and seen.now < seen.progress_due
    waits = [workloads.requeue_after, run.until_schedule, timer.left or math.inf]
    if run.rollout:
        waits.append(ROLLOUT_POLL_SECONDS)
    if postponed and status != before:
        waits.append(seen.progress_due - seen.now)
    return ExperimentPlan(
        workloads,
        card=None if keeps_verdict else card,
        status=None if postponed else status,
        warning=card.reason == Reason.PROVIDER_UNAVAILABLE or bool(blocker and blocker.grace != NEVER_STALLS),
        timer=timer,
        requeue_after=min(waits),
    )


def decide_unpublished(seen: ObservedExperiment, plan: ExperimentPlan, refusal: Blocker) -> ExperimentPlan:
    """What follows a plan whose results were refused: status says so at once, in place of any verdict."""
    run = replace(seen.run, follows_verdict=False)
    return decide(replace(seen, run=run, results_blocker=refusal, timer=plan.timer, progress_due=0))


def _workloads(seen: ObservedExperiment) -> WorkloadPlan:
    run = seen.run
    if run.unopened and run.unopened.is_store_outage:
        # Runners wait for the store to come back, and keep the results that they hold.
        return WorkloadPlan(requeue_after=STORE_RETRY_SECONDS)
    if run.unopened and run.unopened.reason == Reason.OPERATOR_ERROR:
        return WorkloadPlan()
    return plan_workloads(() if run.rollout else run.desired, seen.workloads, seen.now)
