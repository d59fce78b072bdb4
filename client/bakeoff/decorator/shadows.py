"""Runs the other configs once the caller has its answer, within a bound."""

import asyncio
import dis
import logging
import threading
import time
import types
from collections import Counter
from collections.abc import Callable, Collection, Coroutine, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from bakeoff.decorator.branches import Branch, ConfiguredFunction, arun_all, run_all
from bakeoff.decorator.copies import Arguments, own_copy
from bakeoff.decorator.threads import Fork

T = TypeVar("T")
Report = Callable[[list[Branch[Any]]], None]
Where = Literal["threads", "this loop", "own loop"]

_log = logging.getLogger("bakeoff")
_BLOCKING_SECONDS = 0.1
_PAUSE_FACTOR = 100  # So that shadows which block take about a hundredth of the callers' loop.


@dataclass
class Shadows:
    """Nothing here waits for a shadow or raises, so the caller can use it with no guard."""

    name: str
    functions: Sequence[ConfiguredFunction]
    shared: Collection[str]
    bound: int
    timeout: float
    where: Where

    def __post_init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.counts: Counter[str] = Counter()
        self._held = 0
        self._paused_until = 0.0
        self._lock = threading.RLock()  # The collector may close a generator, which releases, at any point.
        self._released = threading.Condition(self._lock)
        self._tasks: dict[asyncio.Task[Any], Report] = {}  # A loop holds its tasks only weakly.

    def reserve(self, arguments: Arguments) -> Arguments | None:
        """Reserves room for one call's shadows, and copies the arguments. Unless None, `start` or `release` follows."""
        if self._paused_until and time.monotonic() < self._paused_until:
            self._count("unshadowed.blocking", "A shadow blocked the event loop, so shadows pause. Set own_loop=True.")
            return None
        with self._lock:
            room = self._held < self.bound
            self._held += room
        if not room:
            self._count("unshadowed.busy", f"{self.bound} calls are being shadowed, which is `max_shadowed`.")
            return None
        try:
            return own_copy(arguments, self.shared)
        except TypeError as error:
            self.release("unshadowed.uncopyable", str(error))
            return None

    def start(self, arguments: Arguments, report: Report) -> None:
        """Starts the shadows. When they end, `report` is called on another thread with their Branches."""
        try:
            if self.where == "this loop":
                task = asyncio.get_running_loop().create_task(self._gather(arguments))
                self._tasks[task] = report
                task.add_done_callback(self._task_ended)
            else:
                Fork(self._conclude, lambda: self._run(arguments), report)
        except RuntimeError as error:  # No thread is left, or the loop is not asyncio's.
            self.release("unshadowed.unstarted", str(error))

    def _run(self, arguments: Arguments) -> list[Branch[Any]]:
        if self.where == "own loop":
            return asyncio.run(self._gather(arguments))
        return run_all(self.functions, arguments, self.shared)

    async def _gather(self, arguments: Arguments) -> list[Branch[Any]]:
        return await arun_all(self.functions, arguments, self.shared, self._timed)

    async def _timed(self, function: ConfiguredFunction, arguments: Arguments) -> Branch[Any]:
        async with asyncio.timeout(self.timeout) as deadline:
            branch = await _timing_steps(function.arun(arguments), self._pause_if_blocking)
        if deadline.expired() and isinstance(branch.exception, asyncio.CancelledError):
            branch.exception = TimeoutError(f"{function.id} took over {self.timeout} s")
        return branch

    def _pause_if_blocking(self, seconds: float) -> None:
        if seconds > _BLOCKING_SECONDS and self.where == "this loop":
            self._paused_until = max(self._paused_until, time.monotonic()) + _PAUSE_FACTOR * seconds

    def _task_ended(self, task: asyncio.Task[list[Branch[Any]]]) -> None:
        report = self._tasks.pop(task)
        if task.cancelled():
            self.release("unshadowed.cancelled")
            return
        try:
            Fork(self._conclude, task.result, report)
        except RuntimeError as error:
            self.release("unreported", str(error))

    def _conclude(self, branches: Callable[[], list[Branch[Any]]], report: Report) -> None:
        try:
            report(branches())
        except BaseException as error:
            self.release("unreported", f"Reporting its shadows raised {type(error).__name__}.")
        else:
            self.release("shadowed")

    def release(self, outcome: str, warning: str | None = None) -> None:
        self._count(outcome, warning)
        with self._lock:
            self._held -= 1
            self._released.notify_all()

    def _count(self, outcome: str, warning: str | None) -> None:
        with self._lock:
            self.counts[outcome] += 1
            first = self.counts[outcome] == 1
        if first and warning:
            _log.warning("%s: %s Callers are not affected; stats() counts it as %s.", self.name, warning, outcome)

    def wait(self, timeout: float) -> bool:
        with self._released:
            return self._released.wait_for(lambda: not self._held, timeout)


def never_awaits(function: Callable[..., Any]) -> bool:
    """Such a function uses no async client, and holds a loop for as long as it runs."""
    return isinstance(function, types.FunctionType) and all(
        each.opname != "SEND" for each in dis.get_instructions(function)
    )


@types.coroutine
def _timing_steps(coroutine: Coroutine[Any, Any, T], took: Callable[[float], None]) -> Generator[Any, Any, T]:
    """Awaits it, and tells `took` the seconds from each of its awaits to the next."""
    resume: Callable[[Any], Any] = coroutine.send
    value: Any = None
    while True:
        start = time.perf_counter()
        try:
            awaited = resume(value)
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            took(time.perf_counter() - start)
        try:
            resume, value = coroutine.send, (yield awaited)
        except BaseException as error:
            resume, value = coroutine.throw, error
