"""The route that gateways and decorated functions feed, and the timer that enforces `keep`."""

import asyncio
import logging
import time
from collections.abc import Collection
from typing import NamedTuple

import msgspec
from aiohttp import web

from bakeoff_core.records.traffic import LARGEST_DELIVERY, ROUTE, SOURCE_LABEL, Delivery, Receipt
from bakeoff_core.records.wire import Refused
from bakeoff_core.store import StoreError, captures, expiry, skips
from bakeoff_operator.api.identity import TokenReviewer
from bakeoff_operator.api.limits import BodyReader
from bakeoff_operator.api.web import reply
from bakeoff_operator.context import OperatorContext
from bakeoff_operator.controllers.activity import PROGRESS_SECONDS
from bakeoff_operator.kube.objects import EXPERIMENT, Key

_log = logging.getLogger(__name__)
_deliveries = msgspec.json.Decoder(Delivery)


class TrafficSender(NamedTuple):
    namespace: str
    source: str | None  # As the pod's label has it.


class _SenderReviewer(TokenReviewer[TrafficSender]):
    def __init__(self, context: OperatorContext) -> None:
        super().__init__(context.kube, context.settings.namespace)
        self._tenants = context.tenants

    async def _describe(self, pod: Key, uid: str, known: TrafficSender | None) -> TrafficSender:
        labels = (await self._same(pod, uid))["metadata"].get("labels", {})
        await self._tenants.admit(pod.namespace)
        return TrafficSender(pod.namespace, labels.get(SOURCE_LABEL))


class TrafficApi:
    def __init__(self, context: OperatorContext, bodies: BodyReader) -> None:
        self._bodies = bodies
        self._context = context
        self._senders = _SenderReviewer(context)

    def routes(self) -> list[web.RouteDef]:
        return [web.post(ROUTE, self._receive)]

    async def _receive(self, request: web.Request) -> web.Response:
        """The namespace is the token's own. No message can name another."""
        namespace, source = await self._senders.identify(request)
        if source != request.match_info["source"]:
            raise Refused(f"A pod may feed only the source that its label {SOURCE_LABEL} names.")

        def receive(source: str, content: bytes) -> tuple[Receipt, Collection[str]]:
            store, delivery, now = self._context.evidence.store(), _deliveries.decode(content), time.time()
            receipt = captures.receive(store, namespace, source, delivery.cases, now=now)
            skipped_more = skips.note(store, namespace, source, delivery.skips, now=now)
            if len(delivery.cases) == receipt.unwanted and not skipped_more:
                return receipt, ()
            with store.read() as db:
                return receipt, captures.subscribers(db, namespace, source)

        async with self._bodies.read(request, namespace, LARGEST_DELIVERY) as content:
            receipt, fed = await asyncio.to_thread(receive, source, content)
        for name in fed:  # Their runners may have exited, because they had no work.
            self._context.queue.wake(Key(EXPERIMENT, namespace, name), PROGRESS_SECONDS)
        return reply(receipt)

    async def enforce_keep(self) -> None:
        """For ever. It needs only the store, so it goes on while the API server is away."""
        while True:
            self._senders.sweep()
            try:
                for key in await asyncio.to_thread(self._sweep):
                    self._context.queue.wake(key)
            except StoreError as error:
                _log.warning("Expired traffic could not be deleted: %s", error)
            except Exception:
                _log.exception("The sweep of expired traffic failed.")
            await asyncio.sleep(expiry.SWEEP_SECONDS)

    def _sweep(self) -> list[Key]:
        """Gives the Experiments whose status may quote what was deleted."""
        coordinator, touched = self._context.evidence.coordinator(), []
        for live in filter(None, map(coordinator.run, expiry.sweep(coordinator.store, time.time()))):
            if live.record.ended_at is not None:
                live.release(alive=())  # It drops the scorecard that it had kept, and reads the store again.
            touched.append(Key(EXPERIMENT, live.record.namespace, live.record.name))
        return touched
