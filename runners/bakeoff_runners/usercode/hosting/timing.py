"""Times a call where it runs, and measures how long it waited for other calls' computing or blocking code."""

import os
import threading
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import suppress
from contextvars import ContextVar
from time import perf_counter, process_time, thread_time
from typing import TYPE_CHECKING, Any

from bakeoff_runners.usercode.messages import SWITCH_SECONDS, Timing

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Task

BRIEF = 0.001  # Work that is shorter than this holds nobody up.

_current: ContextVar["Stopwatch | None"] = ContextVar("stopwatch", default=None)


class _Scheduling:
    """A thread's own statistics. The file stays open, as each system call lets another thread take the interpreter."""

    def __init__(self) -> None:
        self._descriptor = -1
        self._descriptor = os.open("/proc/thread-self/schedstat", os.O_RDONLY)

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._descriptor >= 0:
            close(self._descriptor)

    def queued(self) -> float:
        return int(os.pread(self._descriptor, 100, 0).split()[1]) / 1e9


class _Thread(threading.local):
    scheduling: _Scheduling | None = None
    queued = 0.0
    held = 0.0  # The seconds for which tasks have held this thread's event loop.
    blocked = (0.0, 0.0)  # When the latest run of long steps on that loop began and ended.


_thread = _Thread()


def _newly_queued() -> float:
    """The seconds for which this thread has waited for a core since it last asked. Only Linux tells."""
    before = _thread.queued
    with suppress(OSError):
        _thread.scheduling = _thread.scheduling or _Scheduling()
        _thread.queued = _thread.scheduling.queued()
    return _thread.queued - before


class Stopwatch:
    """It starts when it is made, on the thread of the call."""

    def __init__(self, shared: bool) -> None:
        self.shared = shared  # Whether anything else runs in the process meanwhile.
        self._on_loop = False
        self._busy = self._blocked = 0.0
        self._process, self._clock = process_time(), thread_time()
        self._started = self._stepped = perf_counter()

    def leave_thread(self) -> None:
        self._busy = thread_time() - self._clock
        self._stepped = perf_counter()

    def on_loop(self, awaitable: Awaitable[Any]) -> Awaitable[Any]:
        """The call goes on as a coroutine. Its wait for a first turn on the loop is left out."""
        _current.set(self)
        _newly_queued()  # So that a long step is excused only the waits since now.
        self._on_loop, self._clock = True, _thread.held
        self._started += perf_counter() - self._stepped
        self._stepped = perf_counter()
        return self.steps(awaitable)

    @types.coroutine
    def steps(self, awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
        """Awaits it, and times each step between two waits."""
        inner: Any = awaitable if isinstance(awaitable, Coroutine | Generator) else awaitable.__await__()
        resume, value = inner.send, None
        while True:
            began = perf_counter()
            try:
                waits_for = resume(value)
            except StopIteration as end:
                return end.value
            finally:
                self._count_step(began, perf_counter())
            try:
                resume, value = inner.send, (yield waits_for)
            except BaseException as error:
                resume, value = inner.throw, error

    def _count_step(self, began: float, ended: float) -> None:
        since, until = _thread.blocked
        follows_a_block = began - until < max(BRIEF, (until - since) / 4)
        if follows_a_block and until > self._stepped:  # It may have been ready all that time.
            self._blocked += until - max(since, self._stepped)
        held = ended - began
        if held > BRIEF:
            held = max(held - _newly_queued(), 0.0)
        if held > SWITCH_SECONDS:
            _thread.blocked = (since if follows_a_block else began, ended)
        self._busy += held
        _thread.held += held
        self._stepped = ended

    def stop(self) -> Timing:
        seconds = perf_counter() - self._started
        in_process = process_time() - self._process
        if self._on_loop:
            busy, everyone = self._busy, _thread.held - self._clock
        else:
            busy, everyone = thread_time() - self._clock, in_process
        others = max(min(everyone, seconds) - busy, 0.0) if self.shared or self._on_loop else 0.0
        # With others using this share of the time, work takes 1 / (1 - share) times as long.
        share = min(others / seconds, 0.95) if others else 0.0
        contention = max(min(busy * share / (1 - share), others), self._blocked)
        if not self.shared and in_process > seconds / 2:  # It computes on threads of its own.
            busy = max(busy, min(in_process, seconds))
        if busy > BRIEF and not self._on_loop:  # On a busy machine, computing would pass for waiting.
            busy *= seconds / max(seconds - _newly_queued(), busy)
        return Timing(seconds, busy, contention, self._on_loop)


def time_tasks(loop: "AbstractEventLoop") -> None:
    """The tasks that a call starts on this loop are timed as a part of it."""
    from asyncio import Task

    async def timed(stopwatch: Stopwatch, coroutine: Any) -> Any:
        return await stopwatch.steps(coroutine)

    def make_task(loop: "AbstractEventLoop", coroutine: Any, **options: Any) -> "Task[Any]":
        if (stopwatch := _current.get()) is None:
            return Task(coroutine, loop=loop, **options)
        task = Task(timed(stopwatch, coroutine), loop=loop, **options)
        task.add_done_callback(lambda _: coroutine.close())  # In case it was cancelled before it began.
        return task

    loop.set_task_factory(make_task)
