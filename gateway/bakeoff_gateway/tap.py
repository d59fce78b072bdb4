"""Decides which requests to capture, and copies their bytes. It never delays a request, or raises into one."""

import time
from collections.abc import AsyncIterator, Callable, Mapping
from functools import lru_cache, partial

from aiohttp import web

from bakeoff_core.capture import Recorder, Unusable, conversation_of
from bakeoff_gateway import chat
from bakeoff_llm.apis import chat_api_at
from bakeoff_llm.apis.base import ChatApi

SKIPS = ("not_chat", "not_asked", "not_sampled", "upstream_error", "interrupted", "stored_at_provider")

_MOST_HELD = 32 * 2**20
_api_at = lru_cache(64)(chat_api_at)


class Tap:
    def __init__(self, recorder: Recorder, conversation_header: str, provider: str | None) -> None:
        self.recorder, self.provider = recorder, provider
        self.held = 0  # Bytes, of all the exchanges that are being copied.
        self._header = conversation_header

    def open(self, request: web.BaseRequest) -> "Copy | None":
        """A copy of this exchange, unless its headers already rule it out. No header is ever kept."""
        api = _api_at(request.path)
        if request.method != "POST" or api is None:
            self.recorder.skip("not_chat")
        elif not self.recorder.sample:
            self.recorder.skip("not_asked")
        else:
            named = request.headers.get(self._header)
            conversation = conversation_of(ascii(named)) if named else None
            if conversation is None or self.recorder.wants(conversation):
                return Copy(self, api, conversation, request.headers.get("Content-Encoding", ""))
        return None


class Copy:
    """One exchange, as it passes. It ends in exactly one offer, skip or drop, and then holds nothing."""

    def __init__(self, tap: Tap, api: type[ChatApi], conversation: str | None, encoding: str) -> None:
        self._tap, self._api, self._conversation, self._encoding = tap, api, conversation, encoding
        self._open = True
        self._request: bytes | None = None
        self._bytes = bytearray()  # The request until it is whole, and then the reply.
        self._headers: Mapping[str, str] = {}
        self._began = self._ended = 0.0
        self._size = 0

    def add(self, piece: bytes) -> None:
        """The next bytes of the request or, after `asked`, of the reply."""
        if self._open:
            self._bytes += piece
            self._ended = time.perf_counter()
            self._hold(len(piece))
            if len(self._bytes) > (chat.LARGEST_REQUEST if self._request is None else chat.LARGEST_REPLY):
                self._end(self._tap.recorder.drop, "too_large")

    def asked(self) -> None:
        """The request is whole."""
        if self._request is not None:
            return
        recorder, self._began = self._tap.recorder, time.perf_counter()
        try:
            self._request = chat.decoded(bytes(self._bytes), self._encoding, chat.LARGEST_REQUEST)
            self._bytes.clear()
            self._hold(len(self._request) - self._size)
            if self._open and self._conversation is None:
                self._conversation = conversation_of(*self._api.opening(self._request))
                if not recorder.wants(self._conversation):
                    self._release()
        except Exception as error:
            self._end(recorder.drop, str(error) if isinstance(error, Unusable) else "unreadable")

    def answered(self, status: int, headers: Mapping[str, str]) -> None:
        self._headers = headers
        if status != 200 or self._request is None:
            self._end(self._tap.recorder.skip, "upstream_error")

    def close(self, *, whole: bool, mirrored: bool = False) -> None:
        """A stream may be complete without being `whole`: some clients hang up as soon as they read [DONE]."""
        streamed = self._headers.get("Content-Type", "").startswith("text/event-stream")
        if not (self._request is not None and self._conversation and (whole or streamed)):
            self._end(self._tap.recorder.skip, "interrupted")
        elif self._open:
            encoding, seconds = self._headers.get("Content-Encoding", ""), self._ended - self._began
            reply = chat.UpstreamReply(bytes(self._bytes), encoding, streamed, seconds, self._tap.provider)
            make_case = partial(chat.case_of, self._conversation, self._request, None if mirrored else reply, self._api)
            self._tap.recorder.offer(make_case, self._size)
            self._release()

    def _hold(self, size: int) -> None:
        self._size += size
        self._tap.held += size
        if self._tap.held > _MOST_HELD:
            self._end(self._tap.recorder.drop, "queue_full")

    def _end(self, count: Callable[[str], None], reason: str) -> None:
        if self._open:
            count(reason)
            self._release()

    def _release(self) -> None:
        self._tap.held -= self._size
        self._open, self._request, self._bytes, self._size = False, b"", bytearray(), 0


async def copied_whole(request: web.BaseRequest, copy: Copy | None) -> bytes:
    """The request's body, for one that is known to be small."""
    body = await request.content.read()
    if copy:
        copy.add(body)
        copy.asked()
    return body


async def copied(request: web.BaseRequest, copy: Copy | None) -> AsyncIterator[bytes]:
    """The request's body, piece by piece."""
    while piece := await request.content.readany():
        if copy:
            copy.add(piece)
            if request.content.at_eof():  # Said before the last piece leaves, as the reply may follow at once.
                copy.asked()
        yield piece
    if copy:
        copy.asked()
