"""What a supervisor and a host say to each other. Between processes, each is a pickle after its length."""

import pickle
import struct
from typing import Any, NamedTuple

from bakeoff_runners.usercode.causes import Cause
from bakeoff_runners.usercode.hosting.timing import Timing

LENGTH = struct.Struct("<Q")
FORK, FORK_WITH_CHAT = b"f", b"c"  # Requests for a new process.


class Load(NamedTuple):
    id: int
    function: str
    as_tool: bool


class Loaded(NamedTuple):
    positional: range  # How many positional arguments it can be called with.
    description: str = ""
    parameters: dict[str, Any] | None = None  # A JSON Schema, for a tool.


class Call(NamedTuple):
    id: int
    function: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_variant: bool = False  # Its value comes back as an Answer.
    on_main_thread: bool = False  # For code that is tied to one thread.


class Stop(NamedTuple):
    id: int


class Probe(NamedTuple):
    """Asks how long the host's process has computed for, and comes back with the answer."""

    cpu_seconds: float = 0.0


class Done(NamedTuple):
    """Ends a Load or a Call."""

    id: int
    value: Any = None
    error: str | None = None
    cause: Cause | None = None  # What lies behind the error, if it is more than a bug in the function.
    timing: Timing | None = None
    reached_out: bool = False  # The function has used the network or another program, where we cannot follow it.


class Touched(NamedTuple):
    """User code is about to read or write one of the project's files."""

    name: str
    digest: str | None  # None for a write.


class Ask(NamedTuple):
    """A `bakeoff.chat`, by the call that made it, if that is known."""

    id: int
    call: int | None
    settings: bytes  # JSON.
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None
    response_schema: dict[str, Any] | None


class Told(NamedTuple):
    """Ends an Ask, with a Reply or the exception to raise."""

    id: int
    answer: Any


def frame(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(body)) + body
