"""Requests and replies, in the same form for every model API. A message has the form of a chat completion's."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from bakeoff_core.prices import Tariff
from bakeoff_core.spec.base import Json

T = TypeVar("T")

# What a captured request says about its answer. The rest is about its provider, its account or its transport.
REPLAYED = (
    *("top_p", "stop", "seed", "presence_penalty", "frequency_penalty"),
    *("response_format", "tool_choice", "parallel_tool_calls"),
)
PAUSED = "pause_turn"  # The finish reason of a reply that goes on when it is sent back.


class ChatRequest(Struct):
    messages: Sequence[Json]
    tools: Sequence[Json] | None = None
    response_schema: Json | None = None
    is_partial: bool = False  # Of another client's request: the rest of its input is stored at the provider.


class Reply(Struct):
    """A model's answer."""

    text: str
    message: Json  # The assistant's message, fit to be sent back in the next request.
    tool_calls: list[Json]
    finish_reason: str | None
    thinking: str = ""  # It is no part of `text`.

    @property
    def tool_names(self) -> list[str]:
        functions = (each.get("function") for each in self.tool_calls if isinstance(each, dict))
        return [str(each.get("name")) for each in functions if isinstance(each, dict)]


class Tokens(Struct):
    """What a provider counted for one call."""

    input: int  # With those that were read from the cache or written to it.
    output: int
    cache_read: int = 0
    cache_write: int = 0
    for_an_hour: int = 0  # The part of `cache_write` that is kept so long.
    price_terms: dict[str, str] = {}  # The PRICE_TERMS that applied, which need not be those that were asked for.
    output_counted: bool = True

    def cost(self, tariff: Tariff) -> float:
        return tariff.cost(self.input, self.output, self.cache_read, self.cache_write, self.for_an_hour)


class ModelResponse(Struct, Generic[T]):
    """All that is read of one response."""

    value: T
    tokens: Tokens | None
    model: object = None  # The id that the provider gave.
    fault: tuple[str, str] | None = None  # If the model gave no usable reply: the kind of error, and the finish reason.
    broken_off: bool = False  # The server gave up on the reply, so another attempt may succeed.
    may_cut_input: bool = False  # The server shortens an input that is too long, and does not say so.
    raw_message: Json = {}  # These two are what the gateway stores.
    raw_usage: Json | None = None
    error: Json | None = None  # The provider's, if it came under a 200.
    first_token: float | None = None  # Of a stream: seconds from the request to the start of the answer.


def text_of(content: str | list[Json] | None) -> str:
    """The words of a message's content, which can be a list of parts."""
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if part.get("type") == "text")
    return content or ""
