"""What requests to a model are likely to use. NaN is a figure that is unknown, and infinity one that has no bound."""

import math
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import astuple, replace

from bakeoff_core.prices import tariff_of
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.apis.chat_completions import ChatCompletions
from bakeoff_llm.protocol import text_of
from bakeoff_runners.text.values import as_text

Range = tuple[float, float]

# Each is a low and a high assumption, which holds until a run has measured better.
_TOKENS_A_BYTE = (1 / 5, 1 / 3)
_TOKENS_A_MESSAGE = (4, 30)  # A chat template may add a system message of its own.
_TOKENS_AN_IMAGE = (85, 1600)
_SECONDS_TO_START = (0.2, 1.0)
_SECONDS_A_TOKEN = (1 / 150, 1 / 30)
TOKENS_A_TOOL_RESULT = 1000


class Use(Struct, frozen=True, rename="camel"):
    calls: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    usd: float = 0
    seconds: float = 0  # Of work, as if one case ran at a time.

    @property
    def tokens(self) -> float:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Use") -> "Use":
        return Use(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __mul__(self, times: float) -> "Use":
        """What never happens costs nothing, even at an unknown price."""
        return Use(*(each * times if each and times else 0 for each in astuple(self)))


UNBOUNDED = Use(*[math.inf] * 5)


class Span(Struct, frozen=True):
    """From `low` to `high` is likely. `worst` is what a budget would have to reserve, retries aside."""

    low: Use = Use()
    high: Use = Use()
    worst: Use = Use()

    def __add__(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high, self.worst + other.worst)

    def times(self, fewest: float, most: float) -> "Span":
        return Span(self.low * fewest, self.high * most, self.worst * most)


UNPRICED = Span(*[Use(usd=math.nan)] * 3)


def total(spans: Iterable[Span]) -> Span:
    return sum(spans, Span())


def mean(spans: Iterable[Span]) -> Span:
    listed = list(spans)
    return total(listed).times(1 / len(listed), 1 / len(listed)) if listed else Span()


def any_of(spans: Iterable[Span]) -> Span:
    """Covers each of them."""
    listed = list(spans) or [Span()]

    def extreme(pick: Callable[[tuple[float, ...]], float], end: str) -> Use:
        columns = zip(*(astuple(getattr(span, end)) for span in listed), strict=True)
        return Use(*(math.nan if any(map(math.isnan, column)) else pick(column) for column in columns))

    return Span(extreme(min, "low"), extreme(max, "high"), extreme(max, "worst"))


def tokens_in(text: str) -> Range:
    size = len(text.encode(errors="replace"))
    return size * _TOKENS_A_BYTE[0], size * _TOKENS_A_BYTE[1]


class RequestSizer:
    """Sizes the requests to one model."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings, self._tariff = settings, tariff_of(settings)

    def reply(self, likely: Range) -> Range:
        most = self.settings.max_tokens or math.inf
        return min(likely[0], most), min(likely[1], most)

    def call(self, messages: Sequence[Json], reply: Range, unseen: Span | None = None, **request: object) -> Span:
        """`unseen` is text that the request will also hold, as the output tokens of whatever writes it."""
        contents = [each.get("content") for each in messages]
        images = sum(part.get("type") == "image_url" for each in contents if isinstance(each, list) for part in each)
        request = {name: value for name, value in request.items() if value}
        text = tokens_in("".join(map(text_of, contents)) + (as_text(request) if request else ""))
        unseen, ends = unseen or Span(), []
        for end, (written, more) in enumerate(zip(self.reply(reply), (unseen.low, unseen.high), strict=True)):
            read = text[end] + len(messages) * _TOKENS_A_MESSAGE[end] + images * _TOKENS_AN_IMAGE[end]
            ends.append(self._use(read + more.output_tokens, written, end))
        most_read = ChatCompletions.most_input_tokens({"messages": messages, **request}) + unseen.worst.output_tokens
        return Span(ends[0], ends[1], self._use(most_read, self.settings.max_tokens or math.inf, 1, worst=True))

    def reading(self, tokens: float) -> Use:
        """So much more input, in a request that is made anyway."""
        return replace(self._use(tokens, 0, 1), calls=0, seconds=0)

    def _use(self, read: float, written: float, end: int, *, worst: bool = False) -> Use:
        if self._tariff is None:
            usd = math.nan
        elif math.isfinite(read + written):
            usd = (self._tariff.worst if worst else self._tariff.cost)(round(read), round(written))
        else:
            usd = math.inf if self._tariff.cost(1, 1) else 0
        return Use(1, read, written, usd, _SECONDS_TO_START[end] + written * _SECONDS_A_TOKEN[end])


def text_of_size(low: float, high: float, worst: float) -> Span:
    return Span(*(Use(output_tokens=tokens) for tokens in (low, high, worst)))
