"""Lets people read evidence with their Kubernetes identity, without handing a credential to the operator.

The CLI creates a ticket named after the hash of a secret, which RBAC allows or not, and then shows the secret here.
"""

import asyncio
import time
from typing import Annotated, Any

import msgspec
from aiohttp import web

from bakeoff_core.crds.names import ticket_name
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.handlers import answer
from bakeoff_core.queries.protocol import AnyQuery, ExperimentBrief, ListExperiments, Obstacle, Query, Shown
from bakeoff_core.records.wire import Refused
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import COMPLETE_PHASES, Reason
from bakeoff_operator.api.limits import BodyReader, Throttle
from bakeoff_operator.api.web import LARGEST_BODY, reply
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.controllers import conditions
from bakeoff_operator.kube.objects import EXPERIMENT, PRUNE_TICKET, READ_TICKET, Key, created

VALID_SECONDS = 600.0
_LARGEST_QUERY = 2 * 2**20
_AT_WORK = (Reason.PENDING, Reason.LOADING_DATASET, Reason.EVALUATING, Reason.CONFIRMING, Reason.STOPPING)


class _TicketRequest(msgspec.Struct):
    secret: Annotated[str, msgspec.Meta(min_length=1, max_length=1000)]
    request: msgspec.Raw


class Tickets:
    def __init__(self, context: OperatorContext) -> None:
        self._context = context
        self._throttle = Throttle()
        self._bodies = BodyReader()
        self._accepted: dict[Key, float] = {}

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/namespaces/{namespace:[a-z0-9-]{1,63}}/read", self._read)]

    async def _read(self, request: web.Request) -> web.Response:
        context, namespace = self._context, request.match_info["namespace"]
        if context.settings.namespace not in (None, namespace):
            raise Refused(f"This operator serves only the namespace {context.settings.namespace}.")
        asked = msgspec.json.decode(await self._body(request), type=_TicketRequest)
        query: Query[Any] = msgspec.json.decode(asked.request, type=AnyQuery)
        kind = PRUNE_TICKET if query.writes else READ_TICKET
        key = Key(kind, namespace, ticket_name(asked.secret, writes=query.writes))
        with self._throttle.attempt(key, familiar=key in self._accepted):  # All come from the API server's address.
            ticket = await context.kube.get(key)
            if ticket is None or time.time() - created(ticket) > VALID_SECONDS:
                raise Refused(f"There is no current {kind.name} for that secret in {namespace}.")
        self._accepted[key] = created(ticket)
        await context.tenants.admit(namespace)
        # A prune spares the latest runs only of the Experiments that still exist.
        existing = await context.kube.find(EXPERIMENT, namespace, bare=True) if query.writes else []
        protect = {(namespace, each["metadata"]["name"]) for each in existing}
        try:
            found = await asyncio.to_thread(lambda: answer(context.evidence.store(), namespace, query, protect))
        except InvalidInput as error:
            return reply({"error": str(error), "kind": type(error).__name__})
        await self._add_obstacles(namespace, query, found)
        return await asyncio.to_thread(reply, {"answer": found})

    async def _body(self, request: web.Request) -> bytes:
        """The secret is in it, so anyone may send one. Large ones wait for room, and hold up no small one."""
        if request.content_length is not None and request.content_length <= LARGEST_BODY:
            return await request.read()
        async with self._bodies.read(request, "", _LARGEST_QUERY) as body:
            return body

    async def _add_obstacles(self, namespace: str, query: Query[Any], found: Any) -> None:
        """The store does not know that a Secret is missing, or that a pod cannot start."""
        kube = self._context.kube
        if isinstance(found, Shown) and found.run.phase not in COMPLETE_PHASES:
            body = await kube.get(Key(EXPERIMENT, namespace, found.run.name))
            if body and body.get("status", {}).get("run") == found.run.number:
                found.obstacle = _obstacle(body)
        elif isinstance(query, ListExperiments):
            obstacles = {each["metadata"]["name"]: _obstacle(each) for each in await kube.find(EXPERIMENT, namespace)}
            for brief in found:
                brief.obstacle = obstacles.pop(brief.name, None)
            if not query.offset and len(found) < query.limit:  # Then the rest have had no run.
                found[:0] = [ExperimentBrief(name, obstacle=each) for name, each in obstacles.items() if each]

    async def sweep(self) -> None:
        kube = self._context.kube
        self._accepted = {key: made for key, made in self._accepted.items() if time.time() - made <= VALID_SECONDS}
        for kind in (READ_TICKET, PRUNE_TICKET):
            for ticket in await kube.find(kind, self._context.settings.namespace, bare=True):
                if time.time() - created(ticket) > VALID_SECONDS:
                    await kube.delete(ticket)


def _obstacle(experiment: Json) -> Obstacle | None:
    stall = conditions.current(experiment, "Stalled")
    found = stall or conditions.current(experiment, "Reconciling")
    return (
        Obstacle(found["reason"], found["message"], bool(stall)) if found and found["reason"] not in _AT_WORK else None
    )
