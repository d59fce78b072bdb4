"""Holds users' functions, and runs each call on a thread of its own or, if it is async, on one shared loop."""

import inspect
import itertools
import os
import sys
import threading
import traceback
from collections import deque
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
from weakref import WeakKeyDictionary

from bakeoff_llm.faults import VariantError
from bakeoff_runners.usercode.causes import cause_of
from bakeoff_runners.usercode.hosting.branches import Branch, branch, now
from bakeoff_runners.usercode.hosting.credentials import keys_in_environment
from bakeoff_runners.usercode.hosting.timing import Stopwatch, time_tasks
from bakeoff_runners.usercode.messages import (
    AppKeys,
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
caller: ContextVar["tuple[Host, int | None] | None"] = ContextVar("caller", default=None)
_starting = threading.Lock()
_MOST_KEYS = 500  # Fewer than the runner remembers, so that one that is still in use is told again in time.


def current_call() -> "tuple[Host | None, int | None]":
    if (found := caller.get()) is None:
        return Host.of_process, None
    return (Host.in_process, None) if found[0].is_closed else found  # A worker can outlast the run that started it.


def background_loop(name: str) -> "AbstractEventLoop":
    with _starting:
        return _started_loop(name)


@cache
def _started_loop(name: str) -> "AbstractEventLoop":
    import asyncio

    loop = asyncio.SelectorEventLoop()  # Whatever the policy is, as only the tasks of such a loop are followed.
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
    in_process: "Host | None" = None  # The latest of variants that runs in the runner's own process, while it lasts.

    def __init__(
        self,
        send: Callable[[Any], None],
        folder: Path,
        on_main_thread: Callable[[Callable[[], None]], object],
        send_soon: Callable[[Any], None] | None = None,
    ) -> None:
        self.send_soon = send_soon or send  # From an event loop: with the other messages of this turn of it.
        self.is_closed = False
        self.files = FileWatch(folder, send)
        self.opened_on_import: list[tuple[int, int]] = []  # The descriptor and inode of each socket.
        self.calls: dict[int, str] = {}  # The function of each call under way.
        self.traffic: dict[int, Traffic] = {}  # Of each call under way.
        self._reached_out: set[str] = set()
        self._variables: set[str] = set()
        self.send, self.pid = send, os.getpid()
        self._roots: dict[int, Branch] = {}
        self._keys: set[str] = set()
        self._arrived: WeakKeyDictionary[AbstractEventLoop, deque[tuple[Any, Any]]] = WeakKeyDictionary()
        self._on_main_thread = on_main_thread
        self._functions: dict[str, Callable[..., Any]] = {}
        self._running: dict[int, Future[None] | None] = {}
        self._asks: dict[int, Any] = {}  # A future of a thread's, or of an event loop's.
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
        elif isinstance(asked := self._asks.pop(message.id, None), Future):
            if asked.set_running_or_notify_cancel():
                (asked.set_exception if isinstance(message.answer, Exception) else asked.set_result)(message.answer)
        elif asked:
            self._pass_to_loop(asked, message.answer)

    def _pass_to_loop(self, future: Any, answer: Any) -> None:
        """Answers that come together wake the loop once, since to wake it is most of what one costs."""
        arrived = self._arrived.setdefault(loop := future.get_loop(), deque())
        arrived.append((future, answer))
        if len(arrived) == 1:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(_set_results, arrived)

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
            self.note_keys(keys_in_environment())

    def note_keys(self, keys: list[str]) -> None:
        if not self._keys.issuperset(keys):
            self._keys = {*keys, *(self._keys if len(self._keys) < _MOST_KEYS else ())}
            self.send(AppKeys(keys))

    def read_variable(self, name: str) -> None:
        if name not in self._variables:
            self._variables.add(name)
            self.send(Touched(name, "variable"))

    def ask(self, call: int | None, ask: Ask) -> Future[Any]:
        future: Future[Any] = Future()
        self.expect(number := self.new_id(), future)
        if own := branch.get():
            asked = now()
            future.add_done_callback(lambda _: own.note_answer(asked))
        self.send(ask._replace(id=number, call=call if call in self._running else None))
        return future

    def new_id(self) -> int:
        return next(self._ids)

    def expect(self, number: int, future: Any) -> None:
        """It gets what the next Told with this id says."""
        self._asks[number] = future

    def forget_functions(self) -> None:
        self._functions.clear()

    def close(self) -> None:
        self.is_closed = True
        if Host.in_process is self:
            Host.in_process = None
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
        branch.set(self._roots.setdefault(call.id, Branch()))
        if call.is_variant and self is not Host.of_process:
            Host.in_process = self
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
        branch.set(self._roots[call.id])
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
            done.shared_a_thread = self._roots.pop(done.id).ends_shared()
            if function in self._reached_out:
                done.traffic = traffic
            self.send(done)


def _set_results(arrived: deque[tuple[Any, Any]]) -> None:
    while arrived:
        future, answer = arrived[0]  # It stays there meanwhile, so that one that comes now need not wake the loop.
        if not future.done():
            future.set_result(answer)
        arrived.popleft()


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
