"""Keeps a warm process for each config of a variant, up to a cap."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from bakeoff_core.records.wire import MOST_PROCESSES
from bakeoff_llm import Meter

if TYPE_CHECKING:
    from bakeoff_runners.usercode.connection import Connection


class Processes:
    """When there is no room, the process that has been idle for longest is closed."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._live: dict[Hashable, Connection] = {}  # In order of last use.
        self._users: Counter[Hashable] = Counter()
        self._freed = asyncio.Event()

    async def take(self, key: Hashable, meter: Meter) -> Connection:
        while key not in self._live and len(self._live) >= MOST_PROCESSES:
            if idle := [each for each in self._live if not self._users[each]]:
                self._live.pop(idle[0]).close()
            else:
                self._freed.clear()
                with meter.waiting():
                    await self._freed.wait()
        host = self._live.pop(key, None)
        if host is None or host.retired:
            with meter.waiting():
                host = self._connect()
        self._live[key] = host
        self._users[key] += 1
        return host

    def give_back(self, key: Hashable) -> None:
        self._users[key] -= 1
        if not self._users[key]:
            self._freed.set()
