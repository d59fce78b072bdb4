"""Decides which host runs a call and when, and whose fault it is when one fails, hangs or dies."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from msgspec.structs import replace

from bakeoff_core.records import notes
from bakeoff_core.spec.reasons import Reason
from bakeoff_llm import Meter, ModelClient
from bakeoff_llm.faults import Fatal, Unavailable, VariantError
from bakeoff_llm.keys import scrub
from bakeoff_llm.retry import Transient
from bakeoff_runners.usercode.exchanges import CaseRelay, Relay
from bakeoff_runners.usercode.messages import Call, Done, Load, Loaded, Lost, Traffic
from bakeoff_runners.usercode.pacing import CallPattern, Pacer
from bakeoff_runners.usercode.processes import Processes
from bakeoff_runners.usercode.reads import Project, Reads
from bakeoff_runners.usercode.retries import Retries, fault_of
from bakeoff_runners.usercode.sources import registered
from bakeoff_runners.usercode.spending import Account, Spending
from bakeoff_runners.usercode.types import Result

if TYPE_CHECKING:
    from bakeoff_runners.usercode.connection import Connection
    from bakeoff_runners.usercode.hosting.forks import Forks

SECONDS_TO_IMPORT = 600.0
_MOST_ALONE = 4  # Each of these processes may load a model.
_TOOLS, _CHECKS = "tools", "checks"

T = TypeVar("T")


class Target(NamedTuple):
    """A function, and the process that it runs in."""

    function: str
    group: str  # _TOOLS, _CHECKS, or a digest of a variant's function, config and rewrite.

    @property
    def here(self) -> bool:
        return self.function in registered

    @property
    def is_variant(self) -> bool:
        return self.group not in (_TOOLS, _CHECKS)


class UserCode:
    """Each config of a variant has a warm process, tools share one, and so do checks.

    A call that is lost in company is run again alone, and that outcome counts. Nothing starts until it is used.
    """

    def __init__(self, folder: Path, models: ModelClient) -> None:
        self.models = models
        self.untied: dict[str, Relay] = {}  # By group: for the calls to models that belong to no case.
        self._folder = folder.resolve()
        self._forks: Forks | None = None
        self._processes = Processes(partial(self._connect, here=False))
        self._shared: dict[Hashable, Connection] = {}
        self._connections: set[Connection] = set()
        self._tools: set[str] = set()
        self._project = Project(self._folder)
        self._spending: dict[Target, Spending] = {}
        self._pacer = Pacer()
        self._patterns: dict[Target, CallPattern] = {}
        self._imported: set[tuple[str, bool]] = set()
        self._unimportable: dict[tuple[str, bool], str] = {}
        self._room_alone = asyncio.Semaphore(_MOST_ALONE)
        self._spare: list[tuple[str, Connection]] = []
        self._suspects = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for connection in self._connections:
            connection.close()
        try:
            await asyncio.gather(*(connection.ended for connection in self._connections))
        finally:
            if self._forks:
                self._forks.close()
            self._project.note_how_files_are_left()

    async def call(self, function: str, /, *args: Any, meter: Meter, timeout: float, **kwargs: Any) -> Any:
        """What a tool or a check returns: JSON data or a Score.

        Its own exception, timeout or crash raises VariantError, and a provider's fault Unavailable or Fatal.
        """
        return await self.apply(function, args, kwargs, meter=meter, timeout=timeout)

    async def apply(
        self, function: str, args: tuple[Any, ...], kwargs: dict[str, Any], *, meter: Meter, timeout: float
    ) -> Any:
        """As `call`, for keyword arguments with any names."""
        target = Target(function, _TOOLS if function in self._tools else _CHECKS)
        value = await self.run(target, args, kwargs, meter, timeout, self.account(target, meter))
        return value.output if isinstance(value, Result) else value

    def account(self, target: Target, meter: Meter, calls: CaseRelay | None = None) -> Account:
        if target not in self._spending:
            self._spending[target] = Spending(target.function, self.models.allowance)
        return Account(self._spending[target], meter, target.is_variant, calls)

    async def describe(self, function: str, *, meter: Meter, as_tool: bool = False, group: str = _CHECKS) -> Loaded:
        if as_tool:
            self._tools.add(function)
        target = Target(function, _TOOLS if as_tool else group)
        return await self._on_a_host(target, lambda host: self._load(host, target, as_tool, meter), meter)

    async def run(
        self,
        target: Target,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        meter: Meter,
        timeout: float,
        account: Account,
    ) -> Any:
        """Calls it, and again after a fault that may pass. A variant gives a Returned."""
        before, retries = meter.latency, None
        call = Call(0, target.function, args, kwargs, target.is_variant)
        attempt = partial(self._attempt, target, call, meter, timeout, account)
        while (done := await self._on_a_host(target, attempt, meter)).error is not None:
            if not isinstance(fault := fault_of(target.function, done.error, done.cause), Transient):
                raise fault
            retries = retries or Retries(target.function, self._pattern(target))
            meter.rewind(before)
            with meter.waiting():
                await retries.wait_after(fault)
        if done.timing and target.group != _CHECKS and done.timing.contended(meter.latency):
            meter.unknown["latency"] = notes.CONTENTION
        return done.value

    async def _attempt(
        self, target: Target, call: Call, meter: Meter, timeout: float, account: Account, host: Connection
    ) -> Done:
        if (target.function, False) not in host.loaded:
            await self._load(host, target, False, meter)
        pattern, done = self._pattern(target), None
        # Nobody times a check, so it waits for a turn only where it could slow a variant.
        paced = target.is_variant or target.here or pattern.one_at_a_time or pattern.alone
        if paced and not self._pacer.enter_now(pattern):
            with meter.waiting():
                await self._pacer.wait_for_turn(pattern)
        watch = None
        if paced and not pattern.measured and pattern.load:
            watch = asyncio.create_task(self._watch_first_call(pattern, host))
        try:
            await account.begin()
            if host.retired:
                raise _Retired
            sent = perf_counter()
            placed = replace(call, on_main_thread=pattern.one_at_a_time)  # A copy, as each attempt gets its own id.
            try:
                done = await host.request(placed, meter, timeout, account)
            except Exception as fault:
                traffic = Traffic(other=True) if target.function in host.reached_out else None
                with suppress(Fatal):  # The next attempt raises it.
                    account.ended(Done(call.id, error=str(fault), traffic=traffic))
                raise
            if done.timing and target.is_variant:  # The way to the host and back is ours.
                meter.rewind(max(meter.latency - (perf_counter() - sent - done.timing.seconds), 0.0))
            if account.calls:
                await account.calls.settle()
            account.ended(done)
            return done
        finally:
            account.close()
            # A call on its own shows how much of the budget one needs, and whom a shared thread is working for.
            needs_unknown = bool(self.models.allowance.capped) and not self._spending[target].shown
            pattern.alone = needs_unknown or host.shares_a_thread
            if watch:
                watch.cancel()
            if paced:
                self._pacer.leave(pattern, done.timing if done else None)
            if reads := host.reads.current:
                meter.reads = meter.reads | reads if meter.reads else reads

    async def _watch_first_call(self, pattern: CallPattern, host: Connection) -> None:
        """Others that began while it loads a library or a model would only wait for that, and be timed."""
        await asyncio.sleep(pattern.patience)
        await host.until_idle()
        pattern.alone |= host.shares_a_thread
        self._pacer.presume_waiting(pattern)

    def _pattern(self, target: Target) -> CallPattern:
        if target not in self._patterns:
            is_new = all(each.function != target.function for each in self._patterns)
            self._patterns[target] = CallPattern(
                process="here" if target.here else target.group,
                patience=0.5 if is_new else 0.0,
                alone=bool(self.models.allowance.capped),
            )
        return self._patterns[target]

    async def _on_a_host(self, target: Target, attempt: Callable[[Connection], Awaitable[T]], meter: Meter) -> T:
        before = meter.latency
        while True:
            try:
                return await self._on_usual_host(target, attempt, meter)
            except _Retired:
                continue
            except Lost as lost:
                if lost.alone or target.here:
                    raise VariantError(str(lost)) from None
                break
        async with self._alone(target.group) as host:
            meter.rewind(before)
            try:
                return await attempt(host)
            except Lost as lost:
                raise VariantError(str(lost)) from None
            except _Retired:
                raise Unavailable(f"Crash: the process for {target.function} ended before the call") from None

    async def _on_usual_host(self, target: Target, attempt: Callable[[Connection], Awaitable[T]], meter: Meter) -> T:
        if target.is_variant and not target.here:
            own = await self._processes.take(target.group, meter)
            try:
                return await attempt(own)
            finally:
                self._processes.give_back(target.group)
        key = target.here, "variants" if target.is_variant else target.group
        if (host := self._shared.get(key)) is None or host.retired:
            host = self._shared[key] = self._connect(target.here)
        return await attempt(host)

    async def _load(self, host: Connection, target: Target, as_tool: bool, meter: Meter) -> Loaded:
        function, host.untied = target.function, self.untied.get(target.group)
        key = function, as_tool
        if key not in host.loaded:
            with meter.waiting():  # Starting up is no part of any case's latency or timeout.
                async with host.loading:
                    if key not in host.loaded and not host.retired and key not in self._unimportable:
                        await self._import(host, key)
            if key in self._unimportable:
                raise Fatal(Reason.IMPORT_FAILED, f"{function} cannot be loaded. {self._unimportable[key]}")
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
    async def _alone(self, group: str) -> AsyncIterator[Connection]:
        self._suspects += 1
        try:
            async with self._room_alone:
                last_group, host = self._spare.pop() if self._spare else (group, self._connect(here=False))
                if host.retired or last_group != group:
                    host.close()
                    host = self._connect(here=False)
                try:
                    yield host
                except BaseException:
                    host.close()
                    raise
                self._spare.append((group, host))
        finally:
            self._suspects -= 1
            while self._spare and not self._suspects:
                self._spare.pop()[1].close()

    def _connect(self, here: bool) -> Connection:
        # Imported here, as most runs have no user code.
        from bakeoff_runners.usercode.channels import InProcess, ToChild
        from bakeoff_runners.usercode.connection import Connection
        from bakeoff_runners.usercode.hosting.forks import Forks

        self._forks = self._forks or Forks(self._folder)
        self._forks.with_chat |= any(each.asked for each in self._connections)
        open_channel = partial(InProcess, self._folder) if here else partial(ToChild, self._forks)
        connection = Connection(open_channel, self.models, Reads(self._project))
        self._connections.add(connection)
        connection.ended.add_done_callback(lambda _: self._connections.discard(connection))
        return connection


class _Retired(Exception):
    """The host stopped taking calls before this one began."""
