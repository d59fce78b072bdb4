"""Which of the operator's pods leads: the one that holds the store.

The leader labels its pod, and the Service selects that label. While the store cannot say who holds it, the label does,
so that one pod, and only one, tells of the outage.
"""

import asyncio
import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from bakeoff_core.spec.base import GROUP, Json
from bakeoff_operator.evidence import Evidence
from bakeoff_operator.kube.client import ApiError, Kube
from bakeoff_operator.kube.objects import POD, Key, is_deleted, true_condition

LEADER = f"{GROUP}/leader"
DEPOSED = "Another operator has taken over the store. This one stops."

_log = logging.getLogger(__name__)
_RENEW_SECONDS = 0.5
_LABEL_SECONDS = 10.0


class NotLeading(ApiError):
    """Another operator has the store, so this one may change nothing in the cluster."""

    def __init__(self) -> None:
        super().__init__(0, DEPOSED)


class Leadership:
    """`pod` is this process's own, or None outside a cluster."""

    def __init__(self, evidence: Evidence, kube: Kube, pod: Key | None) -> None:
        self.has_stood_by = False  # It has reached the store, and found another holding it.
        self.labelled = asyncio.Event()
        self._evidence = evidence
        self._kube = kube
        self._pod = pod
        self._thread = ThreadPoolExecutor(1)  # Its own, so that no renewal waits behind other work.
        self._asking: asyncio.Future[bool | None] | None = None

    async def wait(self) -> None:
        while not (holds := await asyncio.to_thread(self._evidence.take_store)):
            if holds is None and not self.has_stood_by:
                with suppress(ApiError):
                    if not await self._has_rival():
                        _log.warning("Leading without the store, to tell of that in conditions.")
                        return
            if holds is False and not self.has_stood_by:
                self.has_stood_by = True
                _log.info("Standing by, as another operator has the store.")
            await asyncio.sleep(_RENEW_SECONDS)
        _log.info("Leading.")

    async def require(self) -> None:
        """Raises NotLeading, or ApiError if neither the store nor the API server can say."""
        holds = await self._holds_store()
        if holds is False or (holds is None and await self._has_rival()):
            raise NotLeading

    async def keep(self) -> None:
        """Until it raises NotLeading."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._watch_for_freezes())
            group.create_task(self._keep_label())
            while True:
                try:
                    await self.require()
                except NotLeading:
                    raise
                except ApiError:
                    pass
                await asyncio.sleep(_RENEW_SECONDS)

    async def _holds_store(self) -> bool | None:
        if self._asking is None or self._asking.done():
            self._asking = asyncio.wrap_future(self._thread.submit(self._evidence.holds_store))
        return await asyncio.shield(self._asking)

    async def _watch_for_freezes(self) -> None:
        """A freeze may fall between `require` and the request that it allowed.

        The kernel's timer runs on meanwhile. On waking, Python calls its handler before this thread does anything else,
        and only this thread talks to the API server and to runners.
        """

        def woken(*_: object) -> None:
            if not self._evidence.holds_store():
                _log.error("It was frozen, and another operator may have taken over the store. This one stops.")
                os._exit(1)

        if self._evidence.lapse:
            signal.signal(signal.SIGALRM, woken)
            try:
                while True:
                    signal.setitimer(signal.ITIMER_REAL, self._evidence.lapse - 2 * _RENEW_SECONDS)
                    await asyncio.sleep(_RENEW_SECONDS)
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)

    async def _keep_label(self) -> None:
        while self._pod:
            try:
                if not self.labelled.is_set():
                    await self._leave_if_deleted(self._pod)
                labelled = {Key.of(pod) for pod in await self._labelled_pods(self._pod)}
                if labelled != {self._pod}:
                    await self.require()
                    await self._kube.label(self._pod, {LEADER: "true"})
                    for pod in labelled - {self._pod}:
                        await self._kube.label(pod, {LEADER: None})
                self.labelled.set()
                await asyncio.sleep(_LABEL_SECONDS)
            except ApiError as error:
                _log.warning("This pod could not be labelled as the leader: %s", error)
                await asyncio.sleep(1)
        self.labelled.set()

    async def _leave_if_deleted(self, own: Key) -> None:
        """A SIGTERM that came while Python started was lost. The Service sends nothing to such a pod."""
        if (pod := await self._kube.get(own)) is None or is_deleted(pod):
            signal.raise_signal(signal.SIGTERM)

    async def _has_rival(self) -> bool:
        pods = await self._labelled_pods(self._pod) if self._pod else []
        return any(Key.of(pod) != self._pod and true_condition(pod, "Ready") and not is_deleted(pod) for pod in pods)

    async def _labelled_pods(self, own: Key) -> list[Json]:
        return await self._kube.find(POD, own.namespace, labelSelector=f"{LEADER}=true")
