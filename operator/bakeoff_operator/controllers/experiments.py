"""Reconciles an Experiment: observes it, has `experiment_plan` decide, and applies the plan."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bakeoff_core.coordinator import View
from bakeoff_core.coordinator.pools import OPTIMIZER, runner_pools
from bakeoff_core.coordinator.teams.binding import bind_trial
from bakeoff_core.spec import Scorecard
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import COMPLETE_PHASES, Reason
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.controllers import conditions, experiment_plan, results, trials, triggers
from bakeoff_operator.controllers.activity import PROGRESS_SECONDS, Activity
from bakeoff_operator.controllers.current_run import OpenedRun, first_passed, open_run
from bakeoff_operator.controllers.experiment_plan import ExperimentPlan, ObservedExperiment, ObservedRun
from bakeoff_operator.controllers.inputs import InputRecorder
from bakeoff_operator.controllers.rollouts import Rollouts
from bakeoff_operator.controllers.status import write_status
from bakeoff_operator.kube.client import ApiError
from bakeoff_operator.kube.objects import Key, is_deleted
from bakeoff_operator.settings import Settings
from bakeoff_operator.stalls import Blocked, Blocker, StallTimer, blocked_by_errors, worst
from bakeoff_operator.workloads.plan import DesiredWorkload
from bakeoff_operator.workloads.pods import PodRequest, RunnerScope
from bakeoff_operator.workloads.reconcile import apply_workloads, build_workload, observe_workloads

_log = logging.getLogger(__name__)


@dataclass
class LastPass:
    """What the last pass found. A restart may lose all of it."""

    card: Scorecard | None = None
    budget: Json = field(default_factory=dict)
    seconds: float = 0.0  # Of `budget.time`.
    activity: Activity = field(default_factory=Activity)
    timer: StallTimer = field(default_factory=StallTimer)
    written_at: float = 0.0  # When status last changed.


class Experiments:
    def __init__(self, context: OperatorContext) -> None:
        self.known: dict[Key, LastPass] = {}
        self.trials = trials.Trials(context.kube)
        self._context = context

    async def reconcile(self, key: Key) -> None:
        context = self._context
        with context.dependencies.of(key) as uses:
            body = await context.kube.get(key)
            if body is None or is_deleted(body):
                self.known.pop(key, None)
                self.trials.show(key, None)
                await asyncio.to_thread(lambda: context.evidence.coordinator().close(key.namespace, key.name))
                return
            last = self.known.setdefault(key, LastPass())
            seen = await self._observe(body, last, uses)
        await self._apply(seen, experiment_plan.decide(seen), last)

    async def _observe(self, body: Json, last: LastPass, uses: set[Key]) -> ObservedExperiment:
        context, key, began = self._context, Key.of(body), time.time()
        grace = context.settings.stall_after
        workloads, published = await asyncio.gather(
            observe_workloads(context.kube, body, grace), context.kube.get(results.key_of(key))
        )
        finished = results.finished(published)
        inputs, rollouts = InputRecorder(context.kube, body), Rollouts(context, key)
        try:
            with blocked_by_errors(grace):
                await context.tenants.admit(key.namespace)
                await rollouts.discard_if_released()
                opened = await open_run(replace(context, kube=inputs), body, finished, uses)
                run = await self._observe_run(body, last, opened, workloads.pods, rollouts, began)
        except ApiError:
            raise
        except Exception as error:  # Whatever went wrong, an older verdict must not stay in status.
            run = ObservedRun(
                results.last_card(body, published),
                unopened=self._blocker_for(key, error),
                finished=finished,
                first_passed=conditions.remembered_pass(body),
            )
        return ObservedExperiment(
            body,
            time.time(),
            run,
            workloads,
            published,
            judged=inputs.digests,
            results_blocker=results.taken(body, published),
            timer=last.timer,
            progress_due=last.written_at + last.activity.pace,
        )

    async def _observe_run(
        self, body: Json, last: LastPass, opened: OpenedRun, pods: Sequence[Json], rollouts: Rollouts, began: float
    ) -> ObservedRun:
        """Tells the coordinator which runners are alive and which Trials were added, and gets its plan."""
        key, live, activity = Key.of(body), opened.live, last.activity
        present = self.trials.of(key)

        def refresh() -> tuple[trials.TrialsView, list[DesiredWorkload]]:
            started = time.thread_time()
            requested = trials.requested_trials(body, live.record.number, present)
            bound = [bind_trial(trial, opened.spec, opened.models) for trial in requested.values()]
            joined = dict(zip(requested, live.adopt(bound), strict=True))
            view = live.refresh(activity.alive(pods, listed_at=began))
            desired = desired_workloads(opened, view, self._context.settings)
            cost = time.thread_time() - started
            activity.pace = max(PROGRESS_SECONDS, 10 * cost, len(view.scorecard.results) / 100)
            return trials.TrialsView(body, view, joined), desired

        trials_view, desired = await asyncio.to_thread(refresh)
        card = trials_view.view.scorecard
        self.trials.show(key, trials_view)
        activity.planned = card.progress.planned
        last.budget, last.seconds = opened.spec.budget.filled(), live.record.status.seconds
        return ObservedRun(
            card,
            desired=desired,
            first_passed=await asyncio.to_thread(first_passed, self._context.evidence.store(), body, live.record),
            rollout=None if card.ended else await rollouts.awaited(live, opened.spec),
            runner_fault=worst([activity.store_fault, *activity.silent(pods)]),
            finished=opened.measures if card.phase in COMPLETE_PHASES else None,
            follows_verdict=opened.follows_verdict,
            until_schedule=triggers.until_next_tick(opened.spec.schedule, time.time()),
        )

    def _blocker_for(self, key: Key, error: Exception) -> Blocker:
        if isinstance(error, Blocked):
            return error.blocker
        _log.error("%s: the pass failed", key, exc_info=error)
        self._context.queue.errors += 1
        message = f"The operator met a {type(error).__name__}. Its log has more."
        return Blocker(Reason.OPERATOR_ERROR, message, self._context.settings.stall_after.missing)

    async def _apply(self, seen: ObservedExperiment, plan: ExperimentPlan, last: LastPass) -> None:
        """Workloads, then results, then status. A refused write is one more observation, so it decides again."""
        context, body = self._context, seen.body
        if refusals := await apply_workloads(context.kube, body, plan.workloads, context.settings.stall_after):
            seen = replace(seen, workloads=replace(seen.workloads, refusals=refusals))
            plan = experiment_plan.decide(seen)
        last.activity.has_empty_pool = plan.workloads.has_empty_pool
        if plan.status and plan.card:
            data = await asyncio.to_thread(results.files, plan.card)
            if refusal := await results.publish(context.kube, body, seen.published, data, seen.run.finished):
                plan = experiment_plan.decide_unpublished(seen, plan, refusal)
        last.timer = plan.timer
        if plan.status and plan.status != body.get("status"):
            last.written_at = seen.now
            await write_status(context.kube, body, plan.status, warning=plan.warning)
        last.card = plan.card or results.last_card(body, seen.published)
        context.queue.wake(Key.of(body), plan.requeue_after)


def desired_workloads(opened: OpenedRun, view: View, settings: Settings) -> list[DesiredWorkload]:
    spec, card, record = opened.spec, view.scorecard, opened.live.record
    if card.ended:
        return []
    desired = []
    for pool, runner in runner_pools(spec).items():
        scope = RunnerScope(pool.role, pool.variant, record.id, record.fingerprint)
        request = PodRequest(scope, runner, spec.files, opened.sources)
        if spec.search and pool == OPTIMIZER:
            if pool not in view.pools:
                continue
            # An optimizer gets no files, as they hold the holdout.
            request = replace(request, files=(), agent=spec.search.proposer.command if spec.search.proposer else None)
        done = sum(result.cases for result in card.results if pool.variant in (None, result.variant))
        desired.append(DesiredWorkload(build_workload(request, settings), pool in view.pools, done, opened.sources))
    return desired
