"""What runs in a Ray worker."""

import asyncio
import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from bakeoff_core.records.wire import Request
from bakeoff_runners.usercode.sources import registered
from bakeoff_runners.worker import session

R = TypeVar("R")


class Actor:
    """It is its own Link. The driver fetches each message and brings the answer, so it needs no address or token."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._outbox: asyncio.Queue[tuple[int, bytes] | None] = asyncio.Queue()
        self._answers: dict[int, asyncio.Future[bytes]] = {}

    async def start(self, folder: str, variables: Mapping[str, str], functions: Mapping[str, Any]) -> None:
        os.environ.update(variables)
        registered.update(functions)
        self._work = asyncio.create_task(session.work(self, Path(folder).absolute()))
        self._work.add_done_callback(lambda _: self._outbox.put_nowait(None))

    async def stop(self) -> None:
        """It goes on speaking until it has posted what it has."""
        self._work.cancel()

    async def fetch(self) -> tuple[int, bytes] | None:
        """Its next message, or None when it has ended. Raises what it crashed with."""
        message = await self._outbox.get()
        if message is None and not self._work.cancelled():
            self._work.result()
        return message

    async def answer(self, number: int, content: bytes) -> None:
        if not (waiting := self._answers.pop(number)).cancelled():
            waiting.set_result(content)

    async def send(self, request: Request[R], /) -> R:
        number = next(self._numbers)
        waiting = self._answers[number] = asyncio.get_running_loop().create_future()
        self._outbox.put_nowait((number, msgspec.json.encode(request)))
        answer: R = msgspec.json.decode(await waiting, type=request.answer)
        return answer
