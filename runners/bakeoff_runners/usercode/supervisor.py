"""Decides which host runs a call, and whose fault it is when one hangs or dies."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, Self, TypeVar

from bakeoff_runners.faults import Fatal, Unavailable, VariantError
from bakeoff_runners.models import Meter, ModelClient
from bakeoff_runners.models.keys import scrub
from bakeoff_runners.usercode.channels import InProcess, ToChild
from bakeoff_runners.usercode.connection import Connection, Lost
from bakeoff_runners.usercode.messages import Call, Load, Loaded
from bakeoff_runners.usercode.sources import registered
from bakeoff_runners.usercode.types import Result

SECONDS_TO_IMPORT = 600.0
_MOST_ALONE = 4  # Each of these processes may load a model.

T = TypeVar("T")


class UserCode:
    """All calls share one warm process. One that is lost there in company is run again alone, and that outcome counts.

    It starts nothing until it is used.
    """

    def __init__(self, folder: Path, models: ModelClient) -> None:
        self.models = models
        self._folder = folder.resolve()
        self._shared: dict[bool, Connection] = {}  # By whether it is in this process.
        self._connections: set[Connection] = set()
        self._imported: set[tuple[str, bool]] = set()
        self._unimportable: dict[tuple[str, bool], str] = {}
        self._room_alone = asyncio.Semaphore(_MOST_ALONE)
        self._spare: list[Connection] = []
        self._suspects = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for connection in self._connections:
            connection.close()
        await asyncio.gather(*(connection.ended for connection in self._connections))

    async def call(self, function: str, /, *args: Any, meter: Meter, timeout: float, **kwargs: Any) -> Any:
        """What it returns: JSON data, a Score or a Result. Its exception, timeout or crash raises VariantError."""
        return await self.apply(function, args, kwargs, meter=meter, timeout=timeout)

    async def apply(
        self, function: str, args: tuple[Any, ...], kwargs: dict[str, Any], *, meter: Meter, timeout: float
    ) -> Any:
        """As `call`, for keyword arguments with any names."""

        async def attempt(host: Connection) -> Any:
            await self._load(host, function, False, meter)
            done = await host.request(Call(0, function, args, kwargs), meter, timeout)
            if done.error is not None:
                raise VariantError(scrub(done.error))
            return done.value

        value = await self._on_a_host(function, attempt, meter)
        if isinstance(value, Result) and value.usage:
            meter.usage.add(value.usage)
            self.models.allowance.charge(value.usage)
        return value

    async def describe(self, function: str, *, meter: Meter, as_tool: bool = False) -> Loaded:
        return await self._on_a_host(function, lambda host: self._load(host, function, as_tool, meter), meter)

    async def _on_a_host(self, function: str, attempt: Callable[[Connection], Awaitable[T]], meter: Meter) -> T:
        here = function in registered
        before = meter.latency
        while True:
            if (host := self._shared.get(here)) is None or host.retired:
                host = self._shared[here] = self._connect(here)
            try:
                return await attempt(host)
            except _Retired:
                continue
            except Lost as lost:
                if lost.alone or here:
                    raise VariantError(str(lost)) from None
                break
        async with self._alone() as host:
            meter.rewind(before)
            try:
                return await attempt(host)
            except Lost as lost:
                raise VariantError(str(lost)) from None
            except _Retired:
                raise Unavailable(f"Crash: the process for {function} ended before the call") from None

    async def _load(self, host: Connection, function: str, as_tool: bool, meter: Meter) -> Loaded:
        key = function, as_tool
        if key not in host.loaded:
            meter.hold(perf_counter())  # Starting up is no part of any case's latency or timeout.
            try:
                async with host.loading:
                    if key not in host.loaded and not host.retired and key not in self._unimportable:
                        await self._import(host, key)
            finally:
                meter.release()
            if key in self._unimportable:
                raise Fatal("ImportFailed", f"{function} cannot be loaded. {self._unimportable[key]}")
            if host.retired:
                raise _Retired
        return host.loaded[key]

    async def _import(self, host: Connection, key: tuple[str, bool]) -> None:
        try:
            done = await host.request(Load(0, *key), Meter(), SECONDS_TO_IMPORT)
            error = done.error
        except Lost as lost:
            if not lost.alone:
                raise
            error = str(lost)
        if error is None:
            host.loaded[key] = done.value
            self._imported.add(key)
        elif key in self._imported:  # As when a second copy of a model does not fit in memory.
            raise Unavailable(scrub(f"{key[0]} could not be loaded again. {error}"))
        else:
            self._unimportable[key] = scrub(error)

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[Connection]:
        self._suspects += 1
        try:
            async with self._room_alone:
                self._spare = [host for host in self._spare if not host.retired]
                host = self._spare.pop() if self._spare else self._connect(here=False)
                try:
                    yield host
                except BaseException:
                    host.close()
                    raise
                self._spare.append(host)
        finally:
            self._suspects -= 1
            while self._spare and not self._suspects:
                self._spare.pop().close()

    def _connect(self, here: bool) -> Connection:
        connection = Connection(InProcess if here else partial(ToChild, self._folder), self.models)
        self._connections.add(connection)
        connection.ended.add_done_callback(lambda _: self._connections.discard(connection))
        return connection


class _Retired(Exception):
    """The host stopped taking calls before this one began."""
