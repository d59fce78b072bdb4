"""The figures of an estimate."""

from typing import Literal

from msgspec import Struct

from bakeoff_runners.forecasting import Span


class ForecastLine(Struct):
    name: str
    kind: Literal["variant", "search", "holdout", "judge", "embeddings", "check", "calibration", "proposer"]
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
