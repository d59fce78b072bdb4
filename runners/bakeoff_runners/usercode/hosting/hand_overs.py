"""Follows a call into the threads and tasks that it starts, and sees work and results pass from one call to another."""

import contextvars
import functools
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any

from bakeoff_runners.usercode.hosting.branches import Branch, branch
from bakeoff_runners.usercode.hosting.host import caller

_PUT_BY, _WAITING = "bakeoff_put_by", "bakeoff_waiting"  # Attributes of a queue, and of a Condition.
_SEVERAL = object()
_GIVE_A_RESULT = ("set", "set_result", "set_exception")
# What these pass from call to call is a turn, a connection, or the waiting call's own data.
_NO_RESULTS = {"httpcore", "httpcore2", "anyio", "aiohttp", "aiolimiter"}
_NO_RESULTS |= {f"asyncio.{module}" for module in ("queues", "streams", "selector_events", "sslproto")}


def watch_threads() -> None:
    start = threading.Thread.start
    submit: Any = ThreadPoolExecutor.submit
    wait, notify_all = threading.Condition.wait, threading.Condition.notify_all

    def start_in_context(thread: Any) -> None:
        if parent := branch.get():
            started = Branch(parent, is_thread=True)
            started.is_alive, thread.run = thread.is_alive, functools.partial(_context_of(started).run, thread.run)
        start(thread)

    def submit_in_context(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (parent := branch.get()) is None:
            return submit(pool, function, *args, **kwargs)
        job = Branch(parent)
        # The pool's threads outlast the call, so they start outside its context.
        future = contextvars.Context().run(submit, pool, _context_of(job).run, function, *args, **kwargs)
        job.is_alive = future.running
        return future

    def watched_wait(condition: Any, timeout: float | None = None) -> bool:
        if (own := branch.get()) is None:
            return wait(condition, timeout)
        (waiting := vars(condition).setdefault(_WAITING, [])).append(own)
        try:
            return wait(condition, timeout)
        finally:
            waiting.remove(own)

    def watched_notify_all(condition: Any) -> None:
        if (own := branch.get()) and sys._getframe(1).f_code.co_name in _GIVE_A_RESULT:  # Of an Event or a Future.
            for each in getattr(condition, _WAITING, ()):
                own.hand_over(each)
        notify_all(condition)

    threading.Thread.start = start_in_context  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_in_context  # type: ignore[method-assign]
    threading.Condition.wait = watched_wait  # type: ignore[method-assign, assignment]
    threading.Condition.notify_all = watched_notify_all  # type: ignore[method-assign, assignment]
    _watch_queues(queue)


def watch_tasks(asyncio: Any) -> None:
    create_task, call_soon = asyncio.BaseEventLoop.create_task, asyncio.BaseEventLoop.call_soon

    def create_in_branch(loop: Any, coroutine: Any, **options: Any) -> Any:
        if (parent := branch.get()) is None or options.get("context") is not None:
            return create_task(loop, coroutine, **options)
        token = branch.set(started := Branch(parent))
        try:
            task = create_task(loop, coroutine, **options)
        finally:
            branch.reset(token)
        started.is_alive = lambda: not (task.done() or task.cancelling())
        return task

    def watched_call_soon(loop: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        """A future calls this when it is done, with the context of whoever waits for it."""
        own, waiting = branch.get(), context and context.get(branch)
        if waiting is not own and own and waiting and own.answered and _gives_a_result(sys._getframe(1)):
            own.hand_over(waiting)
        return call_soon(loop, callback, *args, context=context)

    asyncio.BaseEventLoop.create_task, asyncio.BaseEventLoop.call_soon = create_in_branch, watched_call_soon
    _watch_queues(asyncio)


def _context_of(started: Branch) -> contextvars.Context:
    context = contextvars.copy_context()
    context.run(branch.set, started)
    return context


def _gives_a_result(frame: FrameType) -> bool:
    module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
    if module in _NO_RESULTS or (module == "asyncio.locks" and name not in _GIVE_A_RESULT):
        return False
    if not module.startswith("asyncio.") or module == "asyncio.events" or not frame.f_back:
        return module.partition(".")[0] not in _NO_RESULTS
    return _gives_a_result(frame.f_back)


def _watch_queues(module: Any) -> None:
    """A thread or a task that takes what another call has put in a queue is a worker, and belongs to no call.

    A LifoQueue, and a queue that was first filled outside any call, are taken to lend things such as connections.
    """

    def watch(kind: Any) -> None:
        put, get = kind._put, kind._get

        def watched_put(jobs: Any, item: Any) -> None:
            if vars(jobs).setdefault(_PUT_BY, own := caller.get()) not in (None, own):
                setattr(jobs, _PUT_BY, _SEVERAL)
            put(jobs, item)

        def watched_get(jobs: Any) -> Any:
            own, taker = caller.get(), branch.get()
            if own and taker and taker.parent and getattr(jobs, _PUT_BY, None) not in (None, own):
                caller.set((own[0], None))
                taker.is_worker = True
            return get(jobs)

        kind._put, kind._get = watched_put, watched_get

    watch(module.Queue)
    watch(module.PriorityQueue)
