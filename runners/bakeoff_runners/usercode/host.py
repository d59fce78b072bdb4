"""Holds users' functions, and runs each call on a thread of its own or, if it is async, on one shared loop."""

import inspect
import itertools
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, reduce
from importlib import import_module
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from bakeoff_runners.faults import VariantError
from bakeoff_runners.usercode.messages import Ask, Call, Done, Load, Loaded, Stop, Told
from bakeoff_runners.usercode.sources import registered
from bakeoff_runners.usercode.values import plain

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# The host and the call that the running code belongs to: how `bakeoff.chat` finds its budget.
caller: ContextVar["tuple[Host, int] | None"] = ContextVar("caller", default=None)
_starting = threading.Lock()


def background_loop(name: str) -> "AbstractEventLoop":
    with _starting:
        return _started_loop(name)


@cache
def _started_loop(name: str) -> "AbstractEventLoop":
    import asyncio

    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # A task's sys.exit must not end the others.
                loop.run_forever()

    threading.Thread(target=run, name=name, daemon=True).start()
    return loop


class Host:
    """`receive` is called from one thread. `send` is called from any."""

    of_process: "Host | None" = None  # Set in a process that does nothing else.

    def __init__(self, send: Callable[[Done | Ask], None]) -> None:
        self._send = send
        self._functions: dict[str, Callable[..., Any]] = {}
        self._running: dict[int, Future[None] | None] = {}
        self._asks: dict[int, Future[Any]] = {}
        self._ids = itertools.count()
        self._idle: list[SimpleQueue[Call | None]] = []

    def receive(self, message: Call | Stop | Told) -> None:
        if isinstance(message, Call):
            self._running[message.id] = None
            (self._idle.pop() if self._idle else self._new_thread()).put(message)
        elif isinstance(message, Stop):
            if task := self._running.get(message.id):
                task.cancel()
        elif (asked := self._asks.pop(message.id)).set_running_or_notify_cancel():
            (asked.set_exception if isinstance(message.answer, Exception) else asked.set_result)(message.answer)

    def load(self, message: Load) -> None:
        try:
            if message.function not in self._functions:
                self._functions[message.function] = _find(message.function)
            done = Done(message.id, _describe(self._functions[message.function], message.as_tool))
        except BaseException as error:
            done = Done(message.id, error=_explain(error))
        self._send(done)

    def ask(self, call: int | None, ask: Ask) -> Future[Any]:
        number = next(self._ids)
        future = self._asks[number] = Future[Any]()
        self._send(ask._replace(id=number, call=call if call in self._running else None))
        return future

    def close(self) -> None:
        while self._idle:
            self._idle.pop().put(None)

    def _new_thread(self) -> SimpleQueue[Call | None]:
        inbox: SimpleQueue[Call | None] = SimpleQueue()

        def work() -> None:
            while call := inbox.get():
                done = self._run(call)
                self._idle.append(inbox)  # Before the answer, so that the next call finds this thread.
                if done:
                    self._finish(done)

        threading.Thread(target=work, name="bakeoff-call", daemon=True).start()
        return inbox

    def _run(self, call: Call) -> Done | None:
        caller.set((self, call.id))
        try:
            value = self._functions[call.function](*call.args, **call.kwargs)
            if not inspect.isawaitable(value):
                return Done(call.id, plain(value))
        except BaseException as error:
            return Done(call.id, error=_explain(error))
        import asyncio

        task = asyncio.run_coroutine_threadsafe(self._await(call.id, value), background_loop("bakeoff-async"))
        self._running[call.id] = task
        task.add_done_callback(lambda _: self._running.pop(call.id, None))
        return None

    async def _await(self, number: int, value: Awaitable[Any]) -> None:
        try:
            done = Done(number, plain(await value))
        except BaseException as error:
            done = Done(number, error=_explain(error))
        self._finish(done)

    def _finish(self, done: Done) -> None:
        self._running.pop(done.id, None)
        self._send(done)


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
    ours = (__file__, inspect.getfile(plain), inspect.getfile(import_module))
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    theirs = [each for each in frames if each[0] not in ours and not each[0].startswith("<frozen")]
    file, line = next((each for each in reversed(theirs) if not each[0].startswith(sys.base_prefix)), (None, 0))
    place = f" ({file.rpartition('/')[2]}, line {line})" if file else ""
    return f"{type(error).__name__}: {error}{place}".encode(errors="replace").decode()
