"""A span for each branch, with no argument, output or message in it."""

from collections.abc import Callable
from typing import Any

from bakeoff.decorator.copies import Arguments
from bakeoff_core import tracing

Call = Callable[[Arguments], Any]


def traced(call: Call, experiment: str, strategy: str, branch: str, *, is_async: bool) -> Call:
    if (tracer := tracing.tracer()) is None:
        return call
    name = f"{experiment} {branch}"
    attributes = {"bakeoff.experiment": experiment, "bakeoff.strategy": strategy, "bakeoff.branch": branch}

    def in_span(arguments: Arguments) -> Any:
        with tracer.span(name, attributes):
            return call(arguments)

    async def in_span_async(arguments: Arguments) -> Any:
        with tracer.span(name, attributes):
            return await call(arguments)

    return in_span_async if is_async else in_span
