"""Holds users' functions, and runs each call on a thread of its own or, if it is async, on one shared loop."""

import inspect
import itertools
import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from time import process_time
from typing import TYPE_CHECKING, Any

from bakeoff_llm.faults import VariantError
from bakeoff_runners.usercode.causes import cause_of
from bakeoff_runners.usercode.hosting.timing import Stopwatch, time_tasks
from bakeoff_runners.usercode.messages import (
    Ask,
    Call,
    Done,
    Load,
    Loaded,
    Probe,
    ReachedOut,
    Stop,
    Timing,
    Told,
    Touched,
    Traffic,
)
from bakeoff_runners.usercode.project_files import FileWatch
from bakeoff_runners.usercode.sources import registered
from bakeoff_runners.usercode.values import answer_of, plain

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# The host and the call that the running code belongs to: how `bakeoff.chat` finds its budget.
caller: ContextVar["tuple[Host, int] | None"] = ContextVar("caller", default=None)
_starting = threading.Lock()
STARTED_BY_A_CALL = "bakeoff_started_by_a_call"  # An attribute of such a thread.


def current_call() -> "tuple[Host | None, int | None]":
    return caller.get() or (Host.of_process, None)


def background_loop(name: str) -> "AbstractEventLoop":
    with _starting:
        return _started_loop(name)


@cache
def _started_loop(name: str) -> "AbstractEventLoop":
    import asyncio

    loop = asyncio.new_event_loop()
    time_tasks(loop)

    def run() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # A task's sys.exit must not end the others.
                loop.run_forever()

    threading.Thread(target=run, name=name, daemon=True).start()
    return loop


class Host:
    """`receive` is called from one thread. `send` is called from any."""

    of_process: "Host | None" = None  # Set in a process that does nothing else.

    def __init__(
        self,
        send: Callable[[Any], None],
        folder: Path,
        on_main_thread: Callable[[Callable[[], None]], object],
    ) -> None:
        self.files = FileWatch(folder, send)
        self.opened_on_import: list[tuple[int, int]] = []  # The descriptor and inode of each socket.
        self.calls: dict[int, str] = {}  # The function of each call under way.
        self.traffic: dict[int, Traffic] = {}  # Of each call under way.
        self._reached_out: set[str] = set()
        self._variables: set[str] = set()
        self.send, self.pid = send, os.getpid()
        self._asking_threads: dict[threading.Thread, int] = {}  # Those that a call started, and that called a model.
        self._on_main_thread = on_main_thread
        self._functions: dict[str, Callable[..., Any]] = {}
        self._running: dict[int, Future[None] | None] = {}
        self._asks: dict[int, Future[Any]] = {}
        self._ids = itertools.count()
        self._idle: list[SimpleQueue[Call | None]] = []

    def receive(self, message: Call | Probe | Stop | Told) -> None:
        if isinstance(message, Call):
            self._running[message.id] = None
            self.calls[message.id], self.traffic[message.id] = message.function, Traffic()
            if message.on_main_thread:
                self._on_main_thread(lambda: self._finish(self._run(message)))
            else:
                (self._idle.pop() if self._idle else self._new_thread()).put(message)
        elif isinstance(message, Probe):
            self.send(Probe(process_time()))
        elif isinstance(message, Stop):
            if task := self._running.get(message.id):
                task.cancel()
        elif (asked := self._asks.pop(message.id, None)) and asked.set_running_or_notify_cancel():
            (asked.set_exception if isinstance(message.answer, Exception) else asked.set_result)(message.answer)

    def load(self, message: Load) -> None:
        try:
            if message.function not in self._functions:
                self._functions[message.function] = _find(message.function)
            if self is Host.of_process and self._is_connected():
                self.reach_out(message.function)
            done = Done(message.id, _describe(self._functions[message.function], message.as_tool))
        except BaseException as error:
            done = Done(message.id, error=_explain(error))
        self.send(done)

    def reach_out(self, function: str) -> None:
        """It holds from then on, as later calls can use the same connection."""
        if function not in self._reached_out:
            self._reached_out.add(function)
            self.send(ReachedOut(function))

    def read_variable(self, name: str) -> None:
        if name not in self._variables:
            self._variables.add(name)
            self.send(Touched(name, "variable"))

    def ask(self, call: int | None, ask: Ask) -> Future[Any]:
        future = self.expect(number := self.new_id())
        self.send(ask._replace(id=number, call=call if call in self._running else None))
        return future

    def new_id(self) -> int:
        return next(self._ids)

    def expect(self, number: int) -> Future[Any]:
        """What the next Told with this id says."""
        future: Future[Any] = Future()
        self._asks[number] = future
        return future

    def note_asking_thread(self, thread: threading.Thread, call: int | None) -> None:
        if call in self.calls and hasattr(thread, STARTED_BY_A_CALL):
            self._asking_threads[thread] = call

    def _shared_a_thread(self, call: int) -> bool:
        """A thread that outlives the call that started it may be a worker, which does other calls' work in its name."""
        threads = self._asking_threads.copy()
        own = [thread for thread, starter in threads.items() if starter == call]
        for thread in own:
            del self._asking_threads[thread]
        return any(thread.is_alive() for thread in own or threads)

    def forget_functions(self) -> None:
        self._functions.clear()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().put(None)

    def _is_connected(self) -> bool:
        for descriptor, inode in self.opened_on_import:
            with suppress(OSError):
                if os.fstat(descriptor).st_ino == inode:
                    return True
        return False

    def _new_thread(self) -> SimpleQueue[Call | None]:
        inbox: SimpleQueue[Call | None] = SimpleQueue()

        def work() -> None:
            while call := inbox.get():
                done = self._run(call)
                self._idle.append(inbox)  # Before the answer, so that the next call finds this thread.
                self._finish(done)

        threading.Thread(target=work, name="bakeoff-call", daemon=True).start()
        return inbox

    def _run(self, call: Call) -> Done | None:
        caller.set((self, call.id))
        stopwatch = Stopwatch(shared=self is not Host.of_process or len(self.calls) > 1)
        try:
            value = self._functions[call.function](*call.args, **call.kwargs)
        except BaseException as error:
            return self._failed(call, error, stopwatch.stop())
        if not inspect.isawaitable(value):
            stopwatch.shared |= len(self.calls) > 1
            return self._returned(call, value, stopwatch.stop())
        import asyncio

        stopwatch.leave_thread()
        task = asyncio.run_coroutine_threadsafe(self._await(call, value, stopwatch), background_loop("bakeoff-async"))
        self._running[call.id] = task
        task.add_done_callback(lambda _: self._running.pop(call.id, None))
        return None

    async def _await(self, call: Call, awaitable: Awaitable[Any], stopwatch: Stopwatch) -> None:
        try:
            value = await stopwatch.on_loop(awaitable)
        except BaseException as error:
            self._finish(self._failed(call, error, stopwatch.stop()))
        else:
            stopwatch.shared |= len(self.calls) > 1
            self._finish(self._returned(call, value, stopwatch.stop()))

    def _returned(self, call: Call, value: Any, timing: Timing) -> Done:
        try:
            return Done(call.id, answer_of(value) if call.is_variant else plain(value), timing=timing)
        except BaseException as error:
            return self._failed(call, error, timing)

    def _failed(self, call: Call, error: BaseException, timing: Timing) -> Done:
        return Done(call.id, error=_explain(error), cause=cause_of(error), timing=timing)

    def _finish(self, done: Done | None) -> None:
        if done:
            self._running.pop(done.id, None)
            function, traffic = self.calls.pop(done.id), self.traffic.pop(done.id)
            if self is Host.of_process and "grpc" in sys.modules:  # It connects from C, which no hook sees.
                self.reach_out(function)
                traffic.note_other()
            done.shared_a_thread = bool(self._asking_threads) and self._shared_a_thread(done.id)
            if function in self._reached_out:
                done.traffic = traffic
            self.send(done)


def _find(name: str) -> Callable[..., Any]:
    module, _, path = name.partition(":")
    target = registered[name] if name in registered else reduce(getattr, path.split("."), import_module(module))
    if hasattr(target, "execute"):
        target = (target() if isinstance(target, type) else target).execute
    if not callable(target):
        raise TypeError(f"it is a {type(target).__name__}, not a function or an object with execute()")
    return target  # type: ignore[no-any-return]


def _describe(function: Any, as_tool: bool) -> Loaded:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Compiled functions often have no signature.
        return Loaded(range(sys.maxsize))
    named = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    endless = any(each.kind == each.VAR_POSITIONAL for each in parameters)
    positional = range(sum(each.default is each.empty for each in named), sys.maxsize if endless else len(named) + 1)
    if not as_tool:
        return Loaded(positional)
    from pydantic import TypeAdapter

    return Loaded(positional, inspect.getdoc(function) or "", TypeAdapter(function).json_schema())


def _explain(error: BaseException) -> str:
    """As "Kind: detail (file, line)"."""
    if isinstance(error, VariantError):
        return str(error)
    ours = (str(Path(__file__).parents[1]), inspect.getfile(import_module), "<frozen")
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    theirs = [each for each in frames if not each[0].startswith(ours)]
    file, line = next((each for each in reversed(theirs) if not each[0].startswith(sys.base_prefix)), (None, 0))
    place = f" ({file.rpartition('/')[2]}, line {line})" if file else ""
    return f"{type(error).__name__}: {error}{place}".encode(errors="replace").decode()
