"""What a supervisor and a host say to each other. Between processes, each is a pickle after its length."""

import pickle
import struct
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from bakeoff_runners.usercode.causes import Cause
from bakeoff_runners.usercode.exchanges import Received

LENGTH = struct.Struct("<Q")
FORK, FORK_WITH_CHAT = b"f", b"c"  # Requests for a new process.
SWITCH_SECONDS = 0.005  # The interpreter's turns are this long, so a shorter wait cannot be told from noise.


class Load(Struct):
    id: int
    function: str
    as_tool: bool


class Loaded(NamedTuple):
    positional: range  # How many positional arguments it can be called with.
    description: str = ""
    parameters: dict[str, Any] | None = None  # A JSON Schema, for a tool.


class Call(Struct):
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


class Timing(Struct):
    seconds: float
    busy: float  # For how long it held the interpreter or the event loop.
    contention: float  # For how long it waited for them.
    on_loop: bool

    def contended(self, latency: float) -> bool:
        return self.contention > max(latency / 10, SWITCH_SECONDS)


class Traffic(Struct):
    """What one call sent outside its process, other than through `bakeoff.chat` and in seen calls."""

    requests: int = 0  # Over HTTP.
    turned_away: int = 0
    other: bool = False  # It started a program, or spoke another protocol, or may have.
    unseen: int = 0  # How often it did that, or sent a request of a kind that can call a model.
    called_model: bool = False  # One of its requests surely did.

    def note_other(self) -> None:
        self.other = True
        self.unseen += 1


class Done(Struct):
    """Ends a Load or a Call."""

    id: int
    value: Any = None
    error: str | None = None
    cause: Cause | None = None  # What lies behind the error, if it is more than a bug in the function.
    timing: Timing | None = None
    traffic: Traffic | None = None  # If the function has reached outside, in this call or an earlier one.
    shared_a_thread: bool = False  # A model was called, meanwhile, from a thread or task that served several.


class Lost(Exception):
    """A call ran out of time, or its host died. Unless it was alone there, another may be to blame."""

    def __init__(self, message: str, alone: bool) -> None:
        super().__init__(message)
        self.alone = alone


class ReachedOut(NamedTuple):
    """A function is about to use the network or another program, for the first time."""

    function: str


class Touched(NamedTuple):
    """User code is about to use one of the project's files, or an environment variable."""

    name: str
    use: Literal["look", "read", "edit", "replace", "variable"]
    digest: str = ""  # Of a file that it looks for or reads.


class Ask(NamedTuple):
    """A `bakeoff.chat`, by the call that made it, if that is known."""

    id: int
    call: int | None
    settings: bytes  # JSON.
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None
    response_schema: dict[str, Any] | None


class ModelRequest(Struct):
    """User code's own client is about to send this to a model."""

    id: int
    call: int | None
    url: str
    body: bytes
    unseen: int  # As in its call's Traffic, so far.


class AppKeys(NamedTuple):
    """User code is about to send these. They are told only so that they can be hidden."""

    keys: list[str]


class Attempted(Struct):
    """How an attempt at a ModelRequest ended."""

    id: int
    received: Received


class Told(NamedTuple):
    """Ends an Ask, with a Reply or the exception to raise, or says what to do next with a ModelRequest."""

    id: int
    answer: Any


def frame(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(body)) + body
