"""An estimate against an Experiment's limits and budget."""

import math
from collections.abc import Iterator

from bakeoff.estimating.figures import Cap
from bakeoff_core.spec import ExperimentSpec
from bakeoff_runners.forecasting import Span, Use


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
