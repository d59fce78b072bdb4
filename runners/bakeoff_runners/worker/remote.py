"""A pod's way to the operator."""

import asyncio
import logging
import random
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import aiohttp
import msgspec

from bakeoff_core.records.leader import LEADER_HEADER
from bakeoff_core.records.wire import Refused, Request
from bakeoff_llm.faults import Unavailable

R = TypeVar("R")

# Long enough to keep unposted results through an upgrade of the operator, or its move to another node.
PATIENCE_SECONDS = 600.0

_log = logging.getLogger(__name__)
_WAITS = (0.05, 1.0)
_TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=2, sock_read=120)
_PROBE_SECONDS = 1.0
_PASSING = (401, 408, 429)


class HttpLink:
    """Every message is safe to send twice, so it tries until the operator answers."""

    def __init__(self, url: str, token_file: Path, patience: float = PATIENCE_SECONDS) -> None:
        self._url = url.rstrip("/")
        self._token_file = token_file
        self._patience = patience
        self._leader: str | None = None

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(timeout=_TIMEOUT)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def send(self, request: Request[R], /) -> R:
        answer: R = msgspec.json.decode(await self.call("POST", "/v1/runner", request), type=request.answer)
        return answer

    async def call(self, method: str, path: str, message: Any = None) -> bytes:
        """Raises Refused, or Unavailable when its patience runs out."""
        content = None if message is None else msgspec.json.encode(message)
        deadline, wait = time.monotonic() + self._patience, _WAITS[0]
        while True:
            try:
                status, body = await self._ask_leader(method, path, content)
                if status == 200:
                    return body
                cause = f"{status} {body.decode(errors='replace')[:500]}"
                if status < 500 and status not in _PASSING:
                    raise Refused(f"The operator refused: {cause}")
            except (aiohttp.ClientError, TimeoutError) as error:
                cause = f"{type(error).__name__} {error}"
            if time.monotonic() > deadline:
                raise Unavailable(f"The operator at {self._url} gave no answer for {self._patience:g} s: {cause}")
            if wait == _WAITS[0]:
                _log.warning("Waiting for the operator: %s", cause)
            await asyncio.sleep(wait * random.uniform(0.5, 1))
            wait = min(wait * 2, _WAITS[1])

    async def _ask_leader(self, method: str, path: str, content: bytes | None) -> tuple[int, bytes]:
        """A slow leader is waited for. One that was frozen or lost with its node is left as soon as another leads."""
        asked, asking = self._leader, asyncio.create_task(self._request(method, path, content))
        try:
            while not (await asyncio.wait([asking], timeout=_PROBE_SECONDS))[0]:
                with suppress(aiohttp.ClientError, TimeoutError):
                    async with asyncio.timeout(2 * _PROBE_SECONDS):
                        await self._request("GET", "/", None)
                if self._leader != asked and not asking.done():
                    raise TimeoutError("It gave no answer, and another may lead now.")
            return asking.result()
        finally:
            asking.cancel()

    async def _request(self, method: str, path: str, content: bytes | None) -> tuple[int, bytes]:
        # The kubelet replaces the token before it expires.
        headers = {"Authorization": f"Bearer {self._token_file.read_text().strip()}"}
        async with self._session.request(method, self._url + path, data=content, headers=headers) as response:
            self._leader = response.headers.get(LEADER_HEADER, self._leader)
            return response.status, await response.read()
