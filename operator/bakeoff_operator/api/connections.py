"""Bounds the connections to a port, as each one costs memory before it has proved anything."""

import asyncio
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import cast

from aiohttp import web

MOST_CONNECTIONS = 2000


class Connections:
    """At the limit, a new one closes the oldest of the address that has most. So no caller can lock others out."""

    def __init__(self, runner: web.AppRunner) -> None:
        self._runner = runner
        self._open: list[tuple[str, asyncio.Transport]] = []

    async def listen(self, port: int, host: str | None = None) -> asyncio.Server:
        arrival = partial(_Arrival, self._admit)
        return await asyncio.get_running_loop().create_server(arrival, host, port, backlog=1024)

    def _admit(self, transport: asyncio.Transport) -> None:
        self._open = [each for each in self._open if not each[1].is_closing()]
        if len(self._open) >= MOST_CONNECTIONS:
            [(busiest, _)] = Counter(address for address, _ in self._open).most_common(1)
            next(oldest for address, oldest in self._open if address == busiest).abort()
        self._open.append(((transport.get_extra_info("peername") or [""])[0], transport))
        assert self._runner.server
        handler = self._runner.server()
        transport.set_protocol(handler)
        handler.connection_made(transport)


class _Arrival(asyncio.Protocol):
    def __init__(self, admit: Callable[[asyncio.Transport], None]) -> None:
        self._admit = admit

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._admit(cast("asyncio.Transport", transport))
