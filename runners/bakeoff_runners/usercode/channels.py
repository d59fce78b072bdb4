"""The two ways to reach a Host: in a child process, or in this one."""

import asyncio
import os
import pickle
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Protocol

from bakeoff_runners.usercode.hosting.forks import Forks
from bakeoff_runners.usercode.hosting.host import Host
from bakeoff_runners.usercode.messages import LENGTH, Load, frame
from bakeoff_runners.usercode.sources import registered

_SECONDS_TO_EXIT = 2


class Channel(Protocol):
    def send(self, message: Any) -> None: ...

    def close(self, *, force: bool) -> None: ...

    async def run(self) -> str:
        """Lasts as long as the host does, and says how it ended."""


class ToChild(asyncio.Protocol):
    def __init__(self, forks: Forks, receive: Callable[[Any], None]) -> None:
        self._receive, self._loop = receive, asyncio.get_running_loop()
        self._socket, self._news = forks.start()
        self._pid: int | None = None
        self._killed = False
        self._transport: Any = None
        self._unsent: list[bytes] = []
        self._unread = bytearray()
        self._over = asyncio.Event()

    def send(self, message: Any) -> None:
        """Those of one turn of the loop go together, as each write wakes the other process."""
        self._unsent.append(frame(message))
        if len(self._unsent) == 1:
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        if self._transport is not None:
            unsent, self._unsent = self._unsent, []
            if not self._transport.is_closing():
                self._transport.write(b"".join(unsent))

    def close(self, *, force: bool) -> None:
        self._killed |= force
        if self._killed and self._pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
        self._over.set()

    async def run(self) -> str:
        news, writer = await asyncio.open_unix_connection(sock=self._news)
        ending = asyncio.create_task(self._follow(news))
        try:
            await self._loop.create_unix_connection(lambda: self, sock=self._socket)
            await self._over.wait()
            self._transport.abort()
            await asyncio.wait([ending], timeout=_SECONDS_TO_EXIT)
        finally:
            self.close(force=True)
            await asyncio.wait([ending])
            writer.close()
        status = ending.result()
        return f"was ended by a signal: {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"

    async def _follow(self, news: asyncio.StreamReader) -> int:
        """Gives its exit status. A process that it forked can keep the channel open after its death."""
        try:
            self._pid = int(await news.readline())
            if self._killed:
                self.close(force=True)
            return int(await news.readline())
        except (ValueError, OSError):  # The process that started it was killed.
            return -signal.SIGKILL
        finally:
            self._over.set()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._flush()

    def connection_lost(self, exc: Exception | None) -> None:
        self._over.set()

    def data_received(self, data: bytes) -> None:
        unread = self._unread
        unread += data
        while len(unread) >= LENGTH.size and len(unread) >= (end := LENGTH.size + LENGTH.unpack_from(unread)[0]):
            message = pickle.loads(unread[LENGTH.size : end])
            del unread[:end]
            self._receive(message)


class InProcess:
    """For registered callables. A thread cannot be killed, so one that hangs is left behind."""

    def __init__(self, folder: Path, receive: Callable[[Any], None]) -> None:
        from bakeoff_runners.usercode.hosting import hooks  # Most functions have a process of their own.

        loop = asyncio.get_running_loop()

        def deliver(message: Any) -> None:
            with suppress(RuntimeError):  # The run ended first.
                loop.call_soon_threadsafe(receive, message)

        self._host = Host(deliver, folder, lambda work: _one_thread().put(work))
        hooks.install()
        self._over = asyncio.Event()

    def send(self, message: Any) -> None:
        if isinstance(message, Load):
            from bakeoff_runners.usercode.identity import holds_a_client

            if holds_a_client(registered[message.function]):  # It may have connected before the run.
                self._host.reach_out(message.function)
            threading.Thread(target=self._host.load, args=(message,), daemon=True).start()
        else:
            self._host.receive(deepcopy(message))  # A function may edit its arguments, which other Trials share.

    def close(self, *, force: bool) -> None:
        self._over.set()

    async def run(self) -> str:
        await self._over.wait()
        self._host.close()
        return "was closed"


@cache
def _one_thread() -> SimpleQueue[Callable[[], None]]:
    """Stands in for the main thread, which is the caller's. It outlasts a run, as the clients that it serves do."""
    inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def work() -> None:
        asyncio.set_event_loop(asyncio.new_event_loop())
        while True:
            inbox.get()()

    threading.Thread(target=work, name="bakeoff-one-thread", daemon=True).start()
    return inbox
