"""Threads for branches. They are daemons, unlike an executor's, so a hung shadow cannot keep a process alive."""

import os
import threading
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")

Inbox = SimpleQueue[Callable[[], object]]

_idle: list[Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _idle_thread() -> Inbox:
    try:
        return _idle.pop()
    except IndexError:
        inbox: Inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="bakeoff-branch", daemon=True).start()
        return inbox


def _serve(inbox: Inbox) -> None:
    while True:
        inbox.get()()


class Fork(Generic[T]):
    """Work that begins at once on another thread, with the caller's context variables. It must raise nothing."""

    def __init__(self, work: Callable[..., T], *args: Any) -> None:
        self._work = partial(copy_context().run, work, *args)
        self._claim = threading.Lock()
        self._result: SimpleQueue[T] = SimpleQueue()
        self._thread = _idle_thread()
        self._thread.put(self._run_once)

    def _run_once(self) -> None:
        if self._claim.acquire(blocking=False):
            result = self._work()
            _idle.append(self._thread)  # Before the result, so that the next call finds this thread.
            self._result.put(result)

    def join(self) -> T:
        self._run_once()  # Doing it here beats waiting for a thread that has yet to wake.
        return self._result.get()
