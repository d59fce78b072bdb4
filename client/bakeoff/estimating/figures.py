"""The figures of an estimate, and how they compare with an Experiment's limits and budget."""

import math
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from bakeoff_core.spec import ExperimentSpec
from bakeoff_runners.forecasting import Span, Use


class ForecastLine(Struct):
    name: str
    kind: Literal["variant", "user", "search", "holdout", "judge", "embeddings", "check", "calibration", "proposer"]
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


class LikelyStop(Struct):
    """After how many cases a gate that stops early is decided."""

    soonest: int
    failing: int  # For a candidate that clearly misses a rule.
    passing: int  # For one that meets every rule with a little to spare.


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
    stop: LikelyStop | None = None  # None if the run has every case evaluated.


def wall_time(spec: ExperimentSpec, use: Use) -> float:
    rate = spec.limits.requests_per_minute
    return max(use.seconds / spec.limits.concurrency, use.calls / rate * 60 if rate else 0)


def _limits(spec: ExperimentSpec) -> dict[str, float]:
    return {name: limit for name, limit in spec.budget.filled().items() if limit is not None}


def _amount(spec: ExperimentSpec, use: Use, name: str) -> float:
    return round(wall_time(spec, use) if name == "time" else float(getattr(use, name)), 9)


def caps(spec: ExperimentSpec, span: Span) -> Iterator[Cap]:
    for name, limit in _limits(spec).items():
        low, high, worst = (_amount(spec, end, name) for end in (span.low, span.high, span.worst))
        worst = math.inf if name == "time" else worst  # Nothing bounds how slow a server can be.
        if worst <= limit:
            yield Cap(name, limit, worst, "surely")
        else:
            yield Cap(name, limit, worst, "likely" if high <= limit else "no" if low > limit else "maybe")


def affordable(spec: ExperimentSpec, fixed: Span, each: Span, most: int) -> tuple[int, int] | None:
    """The fewest and the most proposals that fit beside the rest of the run. None with no budget."""

    def fitting(rest: Use, one: Use) -> Iterator[int]:
        for name, limit in _limits(spec).items():
            room, size = limit - _amount(spec, rest, name), _amount(spec, one, name)
            yield 0 if not room >= size else min(int(room / size), most) if size else most

    return (min(fitting(fixed.high, each.high)), min(fitting(fixed.low, each.low))) if _limits(spec) else None
