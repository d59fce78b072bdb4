"""Holds an app's request to a model until the runner lets it go, and tells the runner what came back.

The request leaves through the app's own client, so its key, its proxy and its certificates stay as they are.
"""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter
from typing import Any, NamedTuple

from bakeoff_runners.usercode.causes import cause_of, is_timeout
from bakeoff_runners.usercode.exchanges import Ending, Received, Send, StreamCopy, Substitute
from bakeoff_runners.usercode.hosting.addresses import is_other_service
from bakeoff_runners.usercode.hosting.branches import branch, now
from bakeoff_runners.usercode.hosting.credentials import keys_in
from bakeoff_runners.usercode.hosting.host import Host, current_call
from bakeoff_runners.usercode.messages import Attempted, ModelRequest

_MODEL_PATH = re.compile(r"(/(chat/completions|responses|messages|embeddings)/?|:\w*([gG]enerate|[eE]mbed)Contents?)$")
_MAY_HAVE_FAILED = re.compile(rb'"error"(?!:\s*null)')
_OF_THE_NETWORK = ("NoConnection", "ConnectionLost")

# Set while a request goes out that is known, so that it is not also counted among those that are not.
accounted_for: ContextVar[bool] = ContextVar("accounted_for", default=False)


class Accounting:
    def __enter__(self) -> None:
        self._token = accounted_for.set(True)

    def __exit__(self, *_: object) -> None:
        accounted_for.reset(self._token)


class Incoming(NamedTuple):
    """A response whose body is still to come. `pieces` is decompressed, and is async if `close` is."""

    status: int
    headers: dict[str, str]
    pieces: Any
    close: Callable[[], Any]
    native: Any = None  # The client library's own response.


class Exchange:
    """One request, over all its attempts. `run` gives None if the request is to go out untouched."""

    def __init__(self, host: Host, call: int | None, url: str, body: bytes) -> None:
        self._host, self._id = host, host.new_id()
        self._asked, self._sent = now(), 0.0
        unseen = traffic.unseen if call is not None and (traffic := host.traffic.get(call)) else 0
        self._request = ModelRequest(self._id, call, url, body, unseen)
        self._last: Incoming | Exception | None = None

    @classmethod
    def of(
        cls, method: str, origin: str, path: str, query: str, headers: Mapping[str, Any], body: object
    ) -> "Exchange | None":
        host, call = current_call()
        if host is None or host.pid != os.getpid() or accounted_for.get():
            return None
        host.note_keys(keys_in(headers, query))
        is_signed = str(headers.get("authorization")).startswith("AWS4")  # Its body cannot be changed.
        if method.upper() != "POST" or is_signed or not isinstance(body, bytes) or not _MODEL_PATH.search(path):
            return None
        return None if is_other_service(origin + path, headers) else cls(host, call, origin + path, body)

    def run(self, send: Callable[[Send], Incoming]) -> Incoming | Substitute | None:
        step = self._ask(self._request).result()
        while isinstance(step, Send):
            try:
                with Accounting():
                    self._sent = perf_counter()
                    incoming = send(step)
                    if step.streams and incoming.status == 200:
                        self._note_answer()
                        return _Stream(self, incoming, step).blocking()
                    try:
                        body = b"".join(incoming.pieces)
                    finally:
                        incoming.close()
                if (received := self._whole(incoming, body, step)).passed_on:
                    self.tell(received)
                    return self._end(Ending.AS_RECEIVED)
            except BaseException as error:
                received = self._failed(error)
            step = self._ask(Attempted(self._id, received)).result()
        return self._end(step)

    async def run_async(self, send: Callable[[Send], Awaitable[Incoming]]) -> Incoming | Substitute | None:
        step = await self._ask_async(self._request)
        while isinstance(step, Send):
            try:
                with Accounting():
                    self._sent = perf_counter()
                    incoming = await send(step)
                    if step.streams and incoming.status == 200:
                        self._note_answer()
                        return _Stream(self, incoming, step).awaited()
                    try:
                        body = b"".join([piece async for piece in incoming.pieces])
                    finally:
                        await incoming.close()
                if (received := self._whole(incoming, body, step)).passed_on:
                    self._host.send_soon(Attempted(self._id, received))
                    return self._end(Ending.AS_RECEIVED)
            except BaseException as error:
                received = self._failed(error)
            step = await self._ask_async(Attempted(self._id, received))
        return self._end(step)

    def tell(self, received: Received) -> None:
        self._host.send(Attempted(self._id, received))

    def _ask(self, message: ModelRequest | Attempted) -> Future[Any]:
        answer: Future[Any] = Future()
        self._host.expect(self._id, answer)
        self._host.send(message)
        return answer

    async def _ask_async(self, message: ModelRequest | Attempted) -> Any:
        import asyncio

        self._host.expect(self._id, answer := asyncio.get_running_loop().create_future())
        self._host.send_soon(message)
        try:
            return await answer
        except asyncio.CancelledError:
            self.tell(Received(abandoned=True))
            raise

    def _whole(self, incoming: Incoming, body: bytes, step: Send) -> Received:
        """A reply that looks sound goes straight to the app. If it is not, the app is run again."""
        self._last = incoming._replace(pieces=body)
        passed_on = incoming.status == 200 and not step.waits and not _MAY_HAVE_FAILED.search(body)
        return Received(incoming.status, incoming.headers, body, passed_on, seconds=perf_counter() - self._sent)

    def _failed(self, error: BaseException) -> Received:
        """Only a fault of the network is worth another attempt. Any other is the app's, and is raised."""
        self._note_answer()
        if is_timeout(error):  # The app set that limit, and may have a plan for it.
            self.tell(Received(timed_out=True))
            raise error
        if not isinstance(error, Exception) or not (failure := _network_failure(error)):
            self.tell(Received(abandoned=True, failure=("NotSent", "") if isinstance(error, Exception) else None))
            raise error
        self._last = error
        return Received(failure=failure)

    def _note_answer(self) -> None:
        if own := branch.get():
            own.note_answer(self._asked)

    def _end(self, step: Substitute | Ending) -> Incoming | Substitute | None:
        if step is Ending.UNREAD:
            return None
        self._note_answer()
        if isinstance(step, Substitute):
            return step
        if isinstance(self._last, Exception):
            raise self._last
        return self._last


def _network_failure(error: BaseException) -> tuple[str, str] | None:
    cause = cause_of(error)  # The error's own text is left out, as it can quote an address that holds a key.
    return (cause.kind, type(error).__name__) if cause and cause.kind in _OF_THE_NETWORK else None


class _Stream:
    """Passes a reply on as it comes, and tells the runner once when it is over."""

    def __init__(self, exchange: Exchange, incoming: Incoming, step: Send) -> None:
        self._exchange, self._incoming = exchange, incoming
        self._copy = StreamCopy(step.hides_usage)
        self._told = False

    def blocking(self) -> Incoming:
        def pieces() -> Iterator[bytes]:
            with self._telling():
                yield from filter(None, map(self._copy.add, self._incoming.pieces))
            yield self._copy.held

        return self._incoming._replace(pieces=pieces(), close=self._close)

    def awaited(self) -> Incoming:
        async def pieces() -> AsyncIterator[bytes]:
            with self._telling():
                async for piece in self._incoming.pieces:
                    if shown := self._copy.add(piece):
                        yield shown
            yield self._copy.held

        return self._incoming._replace(pieces=pieces(), close=self._close)

    def _close(self) -> Any:
        self._tell(abandoned=True)
        return self._incoming.close()

    @contextmanager
    def _telling(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            failure = _network_failure(error) or ("ConnectionLost", type(error).__name__)
            self._tell(failure=failure, timed_out=is_timeout(error))
            raise
        except BaseException:
            self._tell(abandoned=True)
            raise
        self._tell()

    def _tell(
        self, *, abandoned: bool = False, failure: tuple[str, str] | None = None, timed_out: bool = False
    ) -> None:
        if not self._told:
            self._told = True
            headers, body = self._incoming.headers, self._copy.whole
            self._exchange.tell(Received(200, headers, body, True, abandoned, failure, timed_out))
