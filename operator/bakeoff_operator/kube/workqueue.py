"""A level-triggered work queue."""

import asyncio
import itertools
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from bakeoff_operator.kube.client import ApiError
from bakeoff_operator.kube.objects import Key

_log = logging.getLogger(__name__)
_LONGEST_BACKOFF = 15.0


class _Priority(NamedTuple):
    can_wait: bool
    arrival: int


class WorkQueue:
    """A key is in one pass at a time, and any number of wakes before a pass come to one."""

    def __init__(self) -> None:
        self.passes = self.errors = 0
        self.busy_seconds = 0.0
        self._ready: asyncio.PriorityQueue[tuple[_Priority, Key]] = asyncio.PriorityQueue()
        self._due: dict[Key, _Priority] = {}
        self._arrivals = itertools.count()
        self._active: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: Counter[Key] = Counter()

    @property
    def depth(self) -> int:
        return len(self._due)

    def wake(self, key: Key, after: float = 0, *, urgent: bool = False) -> None:
        """The earliest wake wins. An urgent one, as for a person's edit, goes before those for our own writes."""
        loop, queued = asyncio.get_running_loop(), self._due.get(key)
        if after == math.inf or (queued and not (urgent and queued.can_wait)):
            return
        if timer := self._timers.get(key):
            if after > 0 and timer.when() <= loop.time() + after:
                return
            self._timers.pop(key).cancel()
        if after > 0:
            self._timers[key] = loop.call_later(after, self.wake, key)
            return
        self._due[key] = _Priority(not urgent, next(self._arrivals))
        if key not in self._active:
            self._ready.put_nowait((self._due[key], key))

    async def serve(self, reconcile: Callable[[Key], Awaitable[None]], workers: int) -> None:
        await asyncio.gather(*(self._work(reconcile) for _ in range(workers)))

    async def _work(self, reconcile: Callable[[Key], Awaitable[None]]) -> None:
        while True:
            priority, key = await self._ready.get()
            if self._due.get(key) != priority:  # It was queued again, as urgent.
                continue
            del self._due[key]
            self._active.add(key)
            started = time.monotonic()
            try:
                await reconcile(key)
                del self._failures[key]
            except Exception as error:
                if not (isinstance(error, ApiError) and error.status == 409):  # A conflict only means a newer object.
                    self.errors += 1
                    _log.warning("%s: %s", key, error, exc_info=not isinstance(error, ApiError))
                self._failures[key] = min(self._failures[key] + 1, 10)
                self.wake(key, min(0.025 * 2 ** self._failures[key], _LONGEST_BACKOFF))
            self.passes += 1
            self.busy_seconds += time.monotonic() - started
            self._active.remove(key)
            if key in self._due:
                self._ready.put_nowait((self._due[key], key))
