"""Threads for branches. They are daemons, unlike an executor's, so a hung shadow cannot keep a process alive."""

import os
import threading
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_idle: list[SimpleQueue[Callable[[], object]]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def start(work: Callable[..., object], *args: Any) -> None:
    """At once, with the caller's context variables. `work` must raise nothing."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="bakeoff-branch", daemon=True).start()
    inbox.put(partial(copy_context().run, work, *args))


def _serve(inbox: SimpleQueue[Callable[[], object]]) -> None:
    while True:
        inbox.get()()
        _idle.append(inbox)


class Fork(Generic[T]):
    """Work that is begun on another thread, unless `join` comes first. `work` must raise nothing."""

    def __init__(self, work: Callable[..., T], *args: Any) -> None:
        self._work = partial(copy_context().run, work, *args)
        self._claim = threading.Lock()
        self._result: SimpleQueue[T] = SimpleQueue()
        start(self._run_once)

    def _run_once(self) -> None:
        if self._claim.acquire(blocking=False):
            self._result.put(self._work())

    def join(self) -> T:
        self._run_once()  # Which beats waiting for a thread that has yet to wake.
        return self._result.get()
