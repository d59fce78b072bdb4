"""Reconciles a Judge: observes it, has `judge_plan` decide, and applies the plan."""

import asyncio
import time
from dataclasses import dataclass, field, replace

import msgspec

from bakeoff_core.calibration import Checkpoint, Room, agreements, calibration_key
from bakeoff_core.coordinator.pools import as_one_process
from bakeoff_core.coordinator.teams.binding import bind_judge
from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Calibration
from bakeoff_core.records.wire import Amount
from bakeoff_core.spec import JudgeSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.manifests import parse
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.teams import CLUSTER
from bakeoff_core.store import calibrations
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.controllers import teams, triggers
from bakeoff_operator.controllers.inputs import read_sources
from bakeoff_operator.controllers.judge_plan import JudgePlan, JudgeState, ObservedJudge, decide
from bakeoff_operator.controllers.status import write_status
from bakeoff_operator.kube.objects import Key, is_deleted
from bakeoff_operator.settings import Settings
from bakeoff_operator.stalls import Blocked, Blocker, StallTimer, blocked_by_errors
from bakeoff_operator.workloads import sources
from bakeoff_operator.workloads.plan import DesiredWorkload
from bakeoff_operator.workloads.pods import CALIBRATE, PodRequest, RunnerScope
from bakeoff_operator.workloads.reconcile import apply_workloads, build_workload, observe_workloads


async def read_judge(context: OperatorContext, body: Json, uses: set[Key]) -> JudgeState:
    """Raises Blocked."""
    judge, grace = Key.of(body), context.settings.stall_after
    with blocked_by_errors(grace):
        spec = parse(JudgeSpec, body.get("spec", {}), "spec")
        if spec.calibration or spec.model.startswith(CLUSTER):
            spec = bind_judge(spec, await teams.read_policies(context, judge.namespace, uses))
        if spec.calibration is None:
            return JudgeState(spec, sources.Sources(body, {}))
        await context.tenants.admit(judge.namespace)
        wanted = context.settings.runner.under(spec.calibration)
        spec = spec.model_copy(update={"calibration": wanted})
        needed = sources.named(wanted.files, [wanted.runner])
        found = await read_sources(context.kube, body, needed, uses, grace.missing)
        rerun = triggers.requested(body).get("rerun")
        key = calibration_key(spec, (found.digests, rerun))

        def stored() -> Calibration | None:
            with context.evidence.store().read() as db:
                return calibrations.get(db, judge.namespace, judge.name, key)

        return JudgeState(spec, found, key, await asyncio.to_thread(stored), rerun or "")


def calibration_jobs(body: Json, state: JudgeState, settings: Settings) -> list[DesiredWorkload]:
    wanted = state.spec.calibration
    if wanted is None or state.readiness.reason != Reason.CALIBRATING or state.quota_stall:
        return []
    # A changed budget gets a new Job at once, as a retry does.
    retry = digest(triggers.requested(body).get("retry", ""), wanted.caps.filled())
    scope = RunnerScope(CALIBRATE, key=state.key, retry=retry)
    request = PodRequest(scope, as_one_process(wanted.runner), wanted.files, state.sources)
    return [DesiredWorkload(build_workload(request, settings), sources=state.sources)]


@dataclass
class LastJudgePass:
    """What the last pass found."""

    state: JudgeState | None = None
    ready: bool = False
    need: Amount | None = None  # The worst case of the call that its calibration had no room for in a quota.
    timer: StallTimer = field(default_factory=StallTimer)


class Judges:
    def __init__(self, context: OperatorContext) -> None:
        self.known: dict[Key, LastJudgePass] = {}
        self._context = context

    async def reconcile(self, key: Key) -> None:
        context = self._context
        with context.dependencies.of(key) as uses:
            body = await context.kube.get(key)
            if body is None or is_deleted(body):
                self.known.pop(key, None)
                return
            last = self.known.setdefault(key, LastJudgePass())
            seen = await self._observe(body, last, uses)
        await self._apply(seen, decide(seen), last)

    async def _observe(self, body: Json, last: LastJudgePass, uses: set[Key]) -> ObservedJudge:
        context, settings = self._context, self._context.settings
        workloads = await observe_workloads(context.kube, body, settings.stall_after)
        try:
            with blocked_by_errors(settings.stall_after):
                state = last.state = await read_judge(context, body, uses)
                if last.need:
                    state = replace(state, quota_stall=await asyncio.to_thread(self._quota_stall, body, last))
                desired = calibration_jobs(body, state, settings)
        except Blocked as blocked:
            last.state = None
            return ObservedJudge(body, time.time(), blocked.blocker, (), workloads, last.timer)
        return ObservedJudge(body, time.time(), state, desired, workloads, last.timer)

    def _quota_stall(self, body: Json, last: LastJudgePass) -> Blocker | None:
        coordinator = self._context.evidence.coordinator()
        with coordinator.store.read() as db:
            stall = coordinator.teams.stall(db, body["metadata"]["namespace"], last.need)
        if stall is None:
            last.need = None
        return stall and Blocker(*stall)

    async def _apply(self, seen: ObservedJudge, plan: JudgePlan, last: LastJudgePass) -> None:
        """A refused write is one more observation, so it decides again."""
        context = self._context
        if refusals := await apply_workloads(context.kube, seen.body, plan.workloads, context.settings.stall_after):
            plan = decide(replace(seen, workloads=replace(seen.workloads, refusals=refusals)))
        last.ready, last.timer = plan.ready, plan.timer
        if plan.status != seen.body.get("status"):
            await write_status(context.kube, seen.body, plan.status, warning=plan.warning)
        context.queue.wake(Key.of(seen.body), plan.requeue_after)

    def verdicts(self, judge: Key, found: JudgeState) -> Json:
        with self._context.evidence.store().read() as db:
            return calibrations.verdicts(db, judge.namespace, judge.name, found.rerun)

    def checkpoint(self, judge: Key, found: JudgeState, sent: Checkpoint) -> Room:
        """The spend is in the store, so the budget holds over all the pods of one calibration."""
        assert found.spec.calibration
        coordinator, report, grant = self._context.evidence.coordinator(), sent.report, None
        with coordinator.store.write() as db:
            gone = calibrations.checkpoint(db, judge.namespace, judge.name, found.key, sent, found.rerun)
            if report:
                grant = coordinator.teams.fund_calibration(db, judge.namespace, judge.name, report)
                # It is stopped only when no call is in flight, so that no paid verdict is lost.
                is_idle = report.funds.committed == Amount.of(report.funds.spent)
                if is_idle and coordinator.teams.stall(db, judge.namespace, report.funds.need):
                    self.known.get(judge, LastJudgePass()).need = report.funds.need
        return msgspec.structs.replace(Room(found.key).within(found.spec.calibration.caps, gone), grant=grant)

    async def save(self, judge: Key, key: str, calibration: Calibration) -> None:
        """Raises InvalidInput for a calibration that status could not show."""
        try:
            agreements(calibration)
        except ValueError:
            raise InvalidInput("That is no calibration.") from None

        found = self.known.get(judge, LastJudgePass()).state
        # If the Judge was edited meanwhile, these verdicts may be from before a rerun, and must not be reused.
        rerun = found.rerun if found and found.key == key else "overtaken"

        def write() -> None:
            with self._context.evidence.store().write() as db:
                calibrations.save(db, judge.namespace, judge.name, key, calibration, rerun)

        await asyncio.to_thread(write)
        self._context.queue.wake(judge)
        self._context.wake_users(judge)
