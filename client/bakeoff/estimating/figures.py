"""The figures of an estimate. NaN is a figure that is unknown, and infinity one that has no bound."""

import math
from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple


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


class ForecastLine(Struct):
    name: str
    kind: Literal["variant", "search", "holdout", "judge", "embeddings", "calibration", "proposer"]
    use: Span
    reused: int = 0  # Outputs or verdicts that the store holds already.


class Cap(Struct):
    """One field of `budget`, and whether the run fits it."""

    name: str
    limit: float
    worst: float
    fits: Literal["surely", "likely", "maybe", "no"]


class RuleReach(Struct):
    rule: str
    decidable: bool | None  # None where it depends on figures that only a run can give.
    message: str


class Reach(Struct, rename="camel"):
    """What the cases that decide can tell apart."""

    units: int
    comparisons: int
    margins: dict[str, float]  # By the share of cases on which two variants disagree.
    rules: list[RuleReach]
    attempt: int = 1  # Which try of its candidate the run is, if that has not changed and gives new results.


class OptimizerForecast(Struct, rename="camel"):
    """A prompt optimizer's intentions."""

    plan: str
    first_prompt: str | None
    proposals: int
    affordable: tuple[int, int] | None  # None with no budget that caps them.


class Forecast(Struct, rename="camel"):
    experiment: str
    cases: int
    trials: int
    lines: list[ForecastLine]
    total: Span
    seconds: tuple[float, float]
    budget: list[Cap]
    unpriced: list[str]
    reach: Reach
    optimizer: OptimizerForecast | None
    notes: list[str]
