"""What passes between whoever holds an app's request to a model, and the runner that decides what becomes of it."""

import re
from collections.abc import Awaitable, Callable
from enum import Enum
from typing import Protocol

from msgspec import Struct
from msgspec.json import encode

from bakeoff_core.records.evidence import Usage

# Requests that an SDK makes besides, and that cost nothing: traces, and counts of tokens.
FREE_PATH = re.compile(
    r"(/traces/ingest|/v1/(traces|logs|metrics)|/runs/(multipart|batch)|/api/public/ingestion"
    r"|/moderations|/count_tokens|/input_tokens|:countTokens)$"
)
READING_METHODS = ("GET", "HEAD", "OPTIONS")  # No model is called with these.
# These describe a body as it travelled, and not as it is passed on.
BODY_HEADERS = ("content-length", "content-encoding", "transfer-encoding")

_EVENT_END = re.compile(rb"(?<=\n\n)|(?<=\r\n\r\n)")
_NO_CHOICES = re.compile(rb'"choices":\s*\[\s*\]')
_HAS_USAGE = re.compile(rb'"usage":\s*\{')


class Send(Struct):
    """Send the request, with these changes. If it `streams`, a reply of 200 goes on to the app as it comes."""

    streams: bool
    body: bytes | None = None
    path: str | None = None
    hides_usage: bool = False  # The app did not ask for the stream's chunk of usage.
    waits: bool = False  # The app waits for the runner's word even after a reply that looks sound.


class Received(Struct):
    """How one attempt ended. The body is decompressed, and the headers' names are in lower case."""

    status: int = 0
    headers: dict[str, str] = {}
    body: bytes = b""
    passed_on: bool = False  # The app has it already.
    abandoned: bool = False  # The app stopped waiting for it, or reading it.
    failure: tuple[str, str] | None = None  # If the connection failed: the kind of Transient, and what was said.
    timed_out: bool = False  # The app's own client gave up on it, and the app has that error.
    seconds: float | None = None  # If it was timed where it was sent.


class Substitute(Struct):
    """What the app gets in place of a reply from its provider: a stored one, or a refusal."""

    status: int
    headers: dict[str, str]
    body: bytes


class Ending(Enum):
    AS_RECEIVED = "The app gets what the last attempt got."
    UNREAD = "It is no request that can be read, and goes out untouched."


Sender = Callable[[Send], Awaitable[Received]]


class Relay(Protocol):
    async def relay(self, url: str, body: bytes, send: Sender, unseen: int = 0) -> Substitute | Ending:
        """`url` has no query and no password. `unseen` is the count in its case's Traffic so far."""


class CaseRelay(Relay, Protocol):
    """For the calls of one case."""

    @property
    def any_seen(self) -> bool:
        """In any case of its Trial."""

    @property
    def any_unread(self) -> bool: ...

    def begin(self) -> None: ...

    def share(self) -> None: ...

    async def settle(self) -> None: ...

    def beyond(self, reported: Usage, went_out: bool) -> Usage: ...


def refusal(why: str) -> Substitute:
    """In a form that every SDK reads, and that none retries."""
    body = encode({"type": "error", "error": {"type": "bakeoff_refused", "code": 400, "message": f"bakeoff: {why}"}})
    return Substitute(400, {"content-type": "application/json", "x-should-retry": "false"}, body)


class StreamCopy:
    """Keeps all of a stream, and gives the part of each piece that is for the app."""

    def __init__(self, hides_usage: bool) -> None:
        self._hides_usage = hides_usage
        self._pieces: list[bytes] = []
        self._held = bytearray()

    @property
    def held(self) -> bytes:
        """The start of an event. It is for the app if the stream ends here."""
        return bytes(self._held)

    @property
    def whole(self) -> bytes:
        return b"".join(self._pieces)

    def add(self, piece: bytes) -> bytes:
        self._pieces.append(piece)
        if not self._hides_usage:
            return piece
        if not self._held and piece.endswith(b"\n\n") and not _HAS_USAGE.search(piece):
            return piece
        self._held += piece
        if not _EVENT_END.search(self._held, len(self._held) - len(piece)):  # So a long event is read only once.
            return b""
        *events, rest = _EVENT_END.split(self.held)
        self._held = bytearray(rest)
        return b"".join(event for event in events if not (_NO_CHOICES.search(event) and _HAS_USAGE.search(event)))
