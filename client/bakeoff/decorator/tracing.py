"""A span for each branch, with no argument, output or message in it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from bakeoff_core import tracing


def spans(experiment: str, strategy: str) -> Callable[[str], AbstractContextManager[Any]]:
    """Gives a function from a branch's id to its span."""
    if (tracer := tracing.tracer()) is None:
        return nullcontext
    shared = {"bakeoff.experiment": experiment, "bakeoff.strategy": strategy}
    return lambda branch: tracer.span(f"{experiment} {branch}", shared | {"bakeoff.branch": branch})
