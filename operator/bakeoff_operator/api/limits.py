"""Bounds on what the API's callers can cost: the API server's time, and the operator's memory."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import cast

from aiohttp import web

# Decoding and storing a message takes several times its size, and the chart gives the operator 2 GiB.
LARGEST_MESSAGE = 128 * 2**20
# A namespace's next message waits while it has this much in flight.
NAMESPACE_BYTES = 16 * 2**20
# With the largest message on top of that, the others still have as much again.
MOST_BYTES = LARGEST_MESSAGE + 2 * NAMESPACE_BYTES
# A decoded value takes far more memory than the few bytes of its JSON, so each counts as at least this many.
VALUE_BYTES = 32
SECONDS_TO_SEND = 60.0
MOST_CONNECTIONS = 2000  # Each one costs memory before it has proved anything.

# In a second.
CALLER_TRIES = 5
STRANGERS_TRIES = 30


class TooMany(Exception):
    """The same request may be let in a second later."""


class Throttle:
    """Counts the checks of a credential that are under way, or have failed. One that succeeds is free."""

    def __init__(self) -> None:
        self._second = 0
        self._tries: Counter[Hashable] = Counter()

    @contextmanager
    def attempt(self, caller: Hashable, *, familiar: bool = False) -> Iterator[None]:
        """Raises TooMany. A familiar caller is held up only by its own failures."""
        if (second := int(time.monotonic())) != self._second:
            self._second, self._tries = second, Counter()
        tries = self._tries
        if tries[caller] >= CALLER_TRIES or (not familiar and tries.total() >= STRANGERS_TRIES):
            raise TooMany("Too many credentials were refused or are being checked. Try again in a second.")
        tries[caller] += 1
        yield
        tries[caller] -= 1


class BodyReader:
    """Reads the bodies of authenticated requests, as far as there is room. The rest wait in their sockets."""

    def __init__(self) -> None:
        self._in_flight: Counter[str] = Counter()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def read(self, request: web.Request, namespace: str, largest: int = LARGEST_MESSAGE) -> AsyncIterator[bytes]:
        """It takes up its room until the block ends."""
        size = largest if request.content_length is None else max(request.content_length, 1)
        if size > largest:
            raise web.HTTPRequestEntityTooLarge(largest, size)
        while self._in_flight[namespace] >= NAMESPACE_BYTES or self._in_flight.total() + size > MOST_BYTES:
            await self._freed.wait()
        self._in_flight[namespace] += size
        try:
            async with asyncio.timeout(SECONDS_TO_SEND):
                # No more than it declared, even if it is compressed.
                content = await request.clone(client_max_size=size).read()
            weight = VALUE_BYTES * sum(map(content.count, b",[{"))
            if weight > LARGEST_MESSAGE:
                most = LARGEST_MESSAGE // VALUE_BYTES
                raise web.HTTPRequestEntityTooLarge(most, weight, text=f"A message may hold {most:,} JSON values.")
            if weight > size:
                # To wait here, with room already taken, could hold up everyone.
                crowded = self._in_flight[namespace] - size >= NAMESPACE_BYTES
                if crowded or self._in_flight.total() - size + weight > MOST_BYTES:
                    raise TooMany("There is no room for that message just now. Try again in a second.")
                self._in_flight[namespace] += weight - size
                size = weight
            yield content
        finally:
            self._in_flight -= Counter({namespace: size})
            self._freed.set()
            self._freed.clear()


class Connections(asyncio.Protocol):
    """At the limit, a new one closes the oldest of the address that has most. So no caller can lock others out."""

    def __init__(self, runner: web.AppRunner) -> None:
        self._runner = runner
        self._open: list[tuple[str, asyncio.Transport]] = []

    async def listen(self, port: int, host: str | None = None) -> asyncio.Server:
        return await asyncio.get_running_loop().create_server(lambda: self, host, port, backlog=1024)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """Makes room for it, and hands it over to aiohttp."""
        self._open = [each for each in self._open if not each[1].is_closing()]
        if len(self._open) >= MOST_CONNECTIONS:
            [(busiest, _)] = Counter(address for address, _ in self._open).most_common(1)
            next(oldest for address, oldest in self._open if address == busiest).abort()
        self._open.append(((transport.get_extra_info("peername") or [""])[0], cast("asyncio.Transport", transport)))
        assert self._runner.server
        handler = self._runner.server()
        transport.set_protocol(handler)
        handler.connection_made(transport)
