"""Runs the other configs once the caller has its answer, within a bound."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

from bakeoff.decorator.blocking import timing_steps
from bakeoff.decorator.branches import Branch, ConfiguredFunction, arun_all, run_all
from bakeoff.decorator.copies import Arguments, own_copy
from bakeoff.decorator.threads import Fork

Report = Callable[[list[Branch[Any]]], None]
Where = Literal["threads", "this loop", "own loop"]

_log = logging.getLogger("bakeoff")
_BLOCKING_SECONDS = 0.1
_PAUSE_FACTOR = 100  # So that shadows which block take about a hundredth of the callers' loop.


class Shadows:
    """Nothing here waits for a shadow or raises, so the caller can use it with no guard."""

    def __init__(
        self,
        name: str,
        functions: Sequence[ConfiguredFunction],
        shared: Collection[str],
        bound: int,
        timeout: float,
        where: Where,
    ) -> None:
        self._name, self._functions, self._shared = name, functions, shared
        self._bound, self._timeout, self._where = bound, timeout, where
        self.reset()

    def reset(self) -> None:
        self.counts: Counter[str] = Counter()
        self._held = 0
        self._paused_until = 0.0
        self._lock = threading.Lock()
        self._released = threading.Condition(self._lock)
        self._tasks: dict[asyncio.Task[Any], Report] = {}  # A loop holds its tasks only weakly.

    def reserve(self, arguments: Arguments) -> Arguments | None:
        """Reserves room for one call's shadows, and copies the arguments. Unless None, `start` or `release` follows."""
        if self._paused_until and time.monotonic() < self._paused_until:
            self._count("unshadowed.blocking", "A shadow blocked the event loop, so shadows pause. Set own_loop=True.")
            return None
        with self._lock:
            room = self._held < self._bound
            self._held += room
        if not room:
            self._count("unshadowed.busy", f"{self._bound} calls are being shadowed, which is `max_shadowed`.")
            return None
        try:
            return own_copy(arguments, self._shared)
        except TypeError as error:
            self.release("unshadowed.uncopyable", str(error))
            return None

    def start(self, arguments: Arguments, report: Report) -> None:
        """Starts the shadows. When they end, `report` is called on another thread with their Branches."""
        try:
            if self._where == "this loop":
                task = asyncio.get_running_loop().create_task(self._gather(arguments))
                self._tasks[task] = report
                task.add_done_callback(self._task_ended)
            else:
                Fork(self._conclude, lambda: self._run(arguments), report)
        except RuntimeError as error:  # No thread is left, or the loop is not asyncio's.
            self.release("unshadowed.unstarted", str(error))

    def _run(self, arguments: Arguments) -> list[Branch[Any]]:
        if self._where == "own loop":
            return asyncio.run(self._gather(arguments))
        return run_all(self._functions, arguments, self._shared)

    async def _gather(self, arguments: Arguments) -> list[Branch[Any]]:
        return await arun_all(self._functions, arguments, self._shared, self._timed)

    async def _timed(self, function: ConfiguredFunction, arguments: Arguments) -> Branch[Any]:
        async with asyncio.timeout(self._timeout) as deadline:
            branch = await timing_steps(function.arun(arguments), self._pause_if_blocking)
        if deadline.expired() and isinstance(branch.exception, asyncio.CancelledError):
            branch.exception = TimeoutError(f"{function.id} took over {self._timeout} s")
        return branch

    def _pause_if_blocking(self, seconds: float) -> None:
        if seconds > _BLOCKING_SECONDS and self._where == "this loop":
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
            _log.warning("%s: %s Callers are not affected; stats() counts it as %s.", self._name, warning, outcome)

    def wait(self, timeout: float) -> bool:
        with self._released:
            return self._released.wait_for(lambda: not self._held, timeout)
