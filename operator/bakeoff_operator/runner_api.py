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
from bakeoff_operator.activity import Activity
from bakeoff_operator.context import Context
from bakeoff_operator.experiments import Experiments
from bakeoff_operator.identity import Authenticator, Identity
from bakeoff_operator.judges import Judges, JudgeState
from bakeoff_operator.kube import EXPERIMENT, JUDGE, Kind
from bakeoff_operator.trouble import Trouble
from bakeoff_operator.web import reply

_requests = msgspec.json.Decoder(AnyRequest)


def run_of(coordinator: Coordinator, who: Identity) -> tuple[LiveRun, Caller]:
    """A Job's annotation is only a claim. The run has to be of the Job's own namespace and Experiment."""
    duty, live = who.duty, coordinator.run(who.duty.run)
    if live and duty.role in get_args(Role) and (duty.variant or duty.role in ("score", "optimize")):
        record = live.record
        claimed = (who.owner.namespace, who.owner.name, who.owner_uid, duty.key)
        if claimed == (record.namespace, record.name, record.triggers.get("uid"), record.fingerprint):
            return live, Caller(live.id, Pool(duty.role, duty.variant), who.pod)  # type: ignore[arg-type]
    raise Refused("That run is not this pod's.")


class RunnerApi:
    def __init__(self, context: Context, experiments: Experiments, judges: Judges) -> None:
        self.authenticator = Authenticator(context.kube, context.settings.namespace)
        self.requests: Counter[str] = Counter()
        self._context = context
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
        async with self._context.intake.body(request, who.owner.namespace) as content:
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
            planned = live.progress().planned if activity.vacant else None
            return message, reply(answered), activity.urgency(caller.pool, message, answered, planned)

        try:
            message, response, due = await asyncio.to_thread(answer)
        except StoreError as error:
            activity.store_fault = Trouble(error.reason, str(error), context.settings.stall_after.missing)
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

    def _standing(self, who: Identity) -> JudgeState:
        known = self._judges.known.get(who.owner)
        if known is None or known.standing is None:
            raise web.HTTPServiceUnavailable(text="That Judge has not been read yet.")
        if known.standing.key != who.duty.key:
            raise Refused("That Judge has changed.")
        return known.standing

    async def _judge(self, request: web.Request) -> web.Response:
        return reply(self._standing(await self._caller(request, JUDGE)).spec.written())

    async def _verdicts(self, request: web.Request) -> web.Response:
        who = await self._caller(request, JUDGE)
        return reply(await asyncio.to_thread(self._judges.verdicts, who.owner, self._standing(who)))

    async def _checkpoint(self, request: web.Request) -> web.Response:
        who = await self._caller(request, JUDGE)
        async with self._context.intake.body(request, who.owner.namespace) as content:
            sent = msgspec.json.decode(content, type=Checkpoint)
            return reply(await asyncio.to_thread(self._judges.checkpoint, who.owner, self._standing(who), sent))

    async def _calibration(self, request: web.Request) -> web.Response:
        who = await self._caller(request, JUDGE)
        async with self._context.intake.body(request, who.owner.namespace) as content:
            await self._judges.save(who.owner, who.duty.key, msgspec.json.decode(content, type=Calibration))
        return reply(None)
