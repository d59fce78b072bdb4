"""A runner's side of the call cache. New entries travel with its reports, and stored ones are asked for in batches."""

import asyncio
from collections.abc import Mapping
from typing import Any

from bakeoff_core.records.wire import MOST_RECALLED, Link, Recall

_GATHER_SECONDS = 0.1  # Entries wait so long for a report that goes anyway. One each would cost more than its call.


class RunCallCache:
    def __init__(self, link: Link, news: asyncio.Event) -> None:
        self.unposted: dict[str, Any] = {}
        self._link, self._news = link, news
        self._due: asyncio.TimerHandle | None = None
        self._unsent: tuple[list[str], asyncio.Task[dict[str, Any]]] | None = None

    async def recall(self, key: str) -> Any:
        if key in self.unposted:
            return self.unposted[key]
        if self._unsent is None or len(self._unsent[0]) == MOST_RECALLED:
            keys: list[str] = []
            self._unsent = keys, asyncio.create_task(self._ask(keys))
        keys, answer = self._unsent
        keys.append(key)
        return (await asyncio.shield(answer)).get(key)

    async def _ask(self, keys: list[str]) -> dict[str, Any]:
        """By the time that it starts, every case that was ready in the same turn of the loop has added its key."""
        self._unsent = None
        return await self._link.send(Recall(keys))

    def keep(self, key: str, value: Any) -> None:
        self.unposted[key] = value
        if self._due is None:
            self._due = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._announce)

    def _announce(self) -> None:
        self._due = None
        if self.unposted:
            self._news.set()

    def posted(self, entries: Mapping[str, Any]) -> None:
        for key, value in entries.items():
            if self.unposted[key] is value:  # Or it was replaced while the report was on its way.
                del self.unposted[key]
