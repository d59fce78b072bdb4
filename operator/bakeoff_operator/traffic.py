"""The route that gateways and decorated functions feed, and the timer that enforces `keep`."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Collection
from typing import NamedTuple

import msgspec
from aiohttp import web

from bakeoff_core.capture.protocol import LARGEST_DELIVERY, ROUTE, SOURCE_LABEL, Delivery, Receipt
from bakeoff_core.store import StoreError, captures, expiry
from bakeoff_core.wire import Refused
from bakeoff_operator.activity import PROGRESS_SECONDS
from bakeoff_operator.context import Context
from bakeoff_operator.identity import Authenticator, Unauthenticated
from bakeoff_operator.kube import EXPERIMENT, Key
from bakeoff_operator.web import reply

_log = logging.getLogger(__name__)
_TRUSTED_SECONDS = 60.0
_deliveries = msgspec.json.Decoder(Delivery)


class Feeder(NamedTuple):
    namespace: str
    source: str | None  # As the pod's label has it.
    reviewed: float


class _Feeders(Authenticator):
    """The same review of a token as for a runner. What the pod may do then comes from its label."""

    def __init__(self, context: Context) -> None:
        super().__init__(context.kube, context.settings.namespace)
        self._feeders: dict[bytes, Feeder] = {}

    async def feeder(self, authorization: str) -> Feeder:
        scheme, _, token = authorization.partition(" ")
        if scheme != "Bearer" or not token or not token.isascii():
            raise Unauthenticated("Send the pod's projected token.")
        mark, now = hashlib.sha256(token.encode()).digest(), time.monotonic()
        if (known := self._feeders.get(mark)) is None or now - known.reviewed > _TRUSTED_SECONDS:
            try:
                pod, uid = await self._review(token)
                labels = (await self._same(pod, uid))["metadata"].get("labels", {})
            except Refused:
                raise Refused("Only a pod in a namespace that this operator serves may send traffic.") from None
            known = self._feeders[mark] = Feeder(pod.namespace, labels.get(SOURCE_LABEL), now)
        return known

    def sweep(self) -> None:
        oldest = time.monotonic() - _TRUSTED_SECONDS
        self._feeders = {mark: known for mark, known in self._feeders.items() if known.reviewed > oldest}


class TrafficApi:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._feeders = _Feeders(context)

    def routes(self) -> list[web.RouteDef]:
        return [web.post(ROUTE, self._receive)]

    async def _receive(self, request: web.Request) -> web.Response:
        """The namespace is the token's own. No message can name another."""
        namespace, source, _ = await self._feeders.feeder(request.headers.get("Authorization", ""))
        if source != request.match_info["source"]:
            raise Refused(f"A pod may feed only the source that its label {SOURCE_LABEL} names.")
        content = await request.clone(client_max_size=LARGEST_DELIVERY).read()

        def receive(source: str) -> tuple[Receipt, Collection[str]]:
            store, cases = self._context.evidence.store(), _deliveries.decode(content).cases
            receipt = captures.receive(store, namespace, source, cases, now=time.time())
            if len(cases) == receipt.unwanted:
                return receipt, ()
            with store.read() as db:
                return receipt, captures.subscribers(db, namespace, source)

        receipt, fed = await asyncio.to_thread(receive, source)
        for name in fed:  # Their runners may have left, for want of work.
            self._context.queue.wake(Key(EXPERIMENT, namespace, name), PROGRESS_SECONDS)
        return reply(receipt)

    async def enforce_keep(self) -> None:
        """For ever. It needs only the store, so it goes on while the API server is away."""
        while True:
            self._feeders.sweep()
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
