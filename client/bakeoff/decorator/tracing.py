"""A span for each branch, with no argument, output or message in it."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def spans(experiment: str, strategy: str) -> Callable[[str], AbstractContextManager[Any]]:
    """Gives a function from a branch's id to its span. The application's own tracer provider exports them."""
    if not (any(map(os.environ.get, _ENDPOINTS)) and find_spec("opentelemetry")):
        return nullcontext
    from opentelemetry import trace

    tracer = trace.get_tracer("bakeoff")

    @contextmanager
    def span(branch: str) -> Iterator[None]:
        attributes = {"bakeoff.experiment": experiment, "bakeoff.strategy": strategy, "bakeoff.branch": branch}
        with tracer.start_as_current_span(
            f"{experiment} {branch}", attributes=attributes, record_exception=False, set_status_on_exception=False
        ) as current:
            try:
                yield
            except Exception as error:
                current.set_attribute("error.type", type(error).__name__)
                current.set_status(trace.StatusCode.ERROR)
                raise

    return span
