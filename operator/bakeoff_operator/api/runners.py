"""The routes that runners call."""

import asyncio
import time
from collections import Counter
from typing import Any, get_args

import msgspec
from aiohttp import web

from bakeoff_core.calibration import Checkpoint
from bakeoff_core.coordinator import Coordinator, LiveRun
from bakeoff_core.records.evidence import Calibration
from bakeoff_core.records.wire import AddCases, AnyRequest, Caller, Pool, Refused, Report, Request, Role
from bakeoff_core.store import StoreError
from bakeoff_operator.api.identity import Authenticator, Identity
from bakeoff_operator.api.limits import BodyReader
from bakeoff_operator.api.web import reply
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.controllers.activity import Activity
from bakeoff_operator.controllers.experiments import Experiments
from bakeoff_operator.controllers.judge_plan import JudgeState
from bakeoff_operator.controllers.judges import Judges
from bakeoff_operator.kube.objects import EXPERIMENT, JUDGE, Kind
from bakeoff_operator.stalls import Blocker

_requests = msgspec.json.Decoder(AnyRequest)


def run_of(coordinator: Coordinator, who: Identity) -> tuple[LiveRun, Caller]:
    """A Job's annotation is only a claim. The run has to be of the Job's own namespace and Experiment."""
    scope, live = who.scope, coordinator.run(who.scope.run)
    if live and scope.role in get_args(Role) and (scope.variant or scope.role in ("score", "optimize")):
        record = live.record
        claimed = (who.owner.namespace, who.owner.name, who.owner_uid, scope.key)
        if claimed == (record.namespace, record.name, record.triggers.get("uid"), record.fingerprint):
            return live, Caller(live.id, Pool(scope.role, scope.variant), who.pod)  # type: ignore[arg-type]
    raise Refused("That run is not this pod's.")


class RunnerApi:
    def __init__(self, context: OperatorContext, bodies: BodyReader, experiments: Experiments, judges: Judges) -> None:
        self.authenticator = Authenticator(context.kube, context.settings.namespace)
        self.requests: Counter[str] = Counter()
        self._context = context
        self._bodies = bodies
        self._experiments = experiments
        self._judges = judges

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/runner", self._exchange),
            web.get("/v1/calibration", self._judge),
            web.get("/v1/verdicts", self._verdicts),
            web.post("/v1/verdicts", self._checkpoint),
            web.post("/v1/calibration", self._calibration),
        ]

    async def _caller(self, request: web.Request, kind: Kind) -> Identity:
        who = await self.authenticator.identify(request)
        if who.owner.kind != kind:
            raise Refused(f"This is for the runners of {kind.name}s.")
        return who

    async def _exchange(self, request: web.Request) -> web.Response:
        who = await self._caller(request, EXPERIMENT)
        async with self._bodies.read(request, who.owner.namespace) as content:
            return await self._answer(who, content)

    async def _answer(self, who: Identity, content: bytes) -> web.Response:
        context = self._context
        known = self._experiments.known.get(who.owner)
        activity = known.activity if known else Activity()
        activity.heard[who.pod] = time.time()

        def answer() -> tuple[Request[Any], web.Response, float | None]:
            live, caller = run_of(context.evidence.coordinator(), who)
            message = _requests.decode(content)
            answered = live.handle(caller, message)
            planned = live.progress().planned if activity.has_empty_pool else None
            return message, reply(answered), activity.urgency(caller.pool, message, answered, planned)

        try:
            message, response, due = await asyncio.to_thread(answer)
        except StoreError as error:
            activity.store_fault = Blocker(error.reason, str(error), context.settings.stall_after.missing)
            context.queue.wake(who.owner, activity.pace)
            raise
        if isinstance(message, AddCases) or (isinstance(message, Report) and message.results):
            activity.store_fault = None
        if isinstance(message, Report):
            activity.calls.add(message)
        self.requests[type(message).__name__] += 1
        if due is not None:
            context.queue.wake(who.owner, due)
        return response

    def _judge_state(self, who: Identity) -> JudgeState:
        known = self._judges.known.get(who.owner)
        if known is None or known.state is None:
            raise web.HTTPServiceUnavailable(text="That Judge has not been read yet.")
        if known.state.key != who.scope.key:
            raise Refused("That Judge has changed.")
        return known.state

    async def _judge(self, request: web.Request) -> web.Response:
        return reply(self._judge_state(await self._caller(request, JUDGE)).spec.written())

    async def _verdicts(self, request: web.Request) -> web.Response:
        who = await self._caller(request, JUDGE)
        return reply(await asyncio.to_thread(self._judges.verdicts, who.owner, self._judge_state(who)))

    async def _checkpoint(self, request: web.Request) -> web.Response:
        who = await self._caller(request, JUDGE)
        async with self._bodies.read(request, who.owner.namespace) as content:
            sent = msgspec.json.decode(content, type=Checkpoint)
            room = await asyncio.to_thread(self._judges.checkpoint, who.owner, self._judge_state(who), sent)
        if (known := self._judges.known.get(who.owner)) and known.need:
            self._context.queue.wake(who.owner)
        return reply(room)

    async def _calibration(self, request: web.Request) -> web.Response:
        who = await self._caller(request, JUDGE)
        async with self._bodies.read(request, who.owner.namespace) as content:
            await self._judges.save(who.owner, who.scope.key, msgspec.json.decode(content, type=Calibration))
        return reply(None)
