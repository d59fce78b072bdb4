"""OpenTelemetry, for the runners and the decorator alike. Nothing of it is imported unless an endpoint is set."""

import atexit
import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry.trace import Span, TracerProvider

FLUSH_SECONDS = 10.0

_log = logging.getLogger(__name__)
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_QUEUE = 16_384  # A quick variant fills the SDK's 2,048 in a second.
_NOT_INSTALLED = "An OTLP endpoint is set, but no trace is sent. Install bakeoff's `tracing` extra."


class Tracer:
    """Sends through the application's provider, from the moment that it has one, and until then through our own."""

    def __init__(self) -> None:
        from opentelemetry import context, trace

        self._api, self._nowhere = trace, context.Context()
        self._settings = frozenset(item for item in os.environ.items() if item[0].startswith("OTEL_"))

    @contextmanager
    def span(
        self, name: str, attributes: Mapping[str, Any], *, root: bool = False, client: bool = False
    ) -> "Iterator[Span]":
        """Of an exception it keeps only the type, since the message may quote a prompt or a key."""
        with _tracer_of(self._provider()).start_as_current_span(
            name,
            context=self._nowhere if root else None,
            kind=self._api.SpanKind.CLIENT if client else self._api.SpanKind.INTERNAL,
            attributes=present(attributes),
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield span
            except Exception as error:
                self.fail(span, type(error).__name__)
                raise

    def start(self, name: str, attributes: Mapping[str, Any]) -> "Span":
        """A span that never becomes the current one, as a generator's would be for its caller too."""
        span: Span = _tracer_of(self._provider()).start_span(name, attributes=present(attributes))
        return span

    def fail(self, span: "Span", kind: str) -> None:
        span.set_attribute("error.type", kind)
        span.set_status(self._api.StatusCode.ERROR)

    def flush(self) -> None:
        """It blocks, for at most FLUSH_SECONDS."""
        _flush(self._provider())

    def _provider(self) -> "TracerProvider":
        provider = self._api.get_tracer_provider()
        return _own_provider(self._settings) if isinstance(provider, self._api.ProxyTracerProvider) else provider


def tracer() -> Tracer | None:
    if not any(map(os.environ.get, _ENDPOINTS)) or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return None
    if find_spec("opentelemetry") is None:
        _log.warning(_NOT_INSTALLED)
        return None
    return Tracer()


def present(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


@cache
def _tracer_of(provider: "TracerProvider") -> Any:
    return provider.get_tracer("bakeoff")


@cache
def _own_provider(settings: frozenset[tuple[str, str]]) -> "TracerProvider":
    """The SDK reads the environment itself. Each .env file may give other `settings`, which need another provider."""
    from opentelemetry.trace import NoOpTracerProvider

    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk import resources, trace
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        _log.warning(_NOT_INSTALLED)
        return NoOpTracerProvider()
    named = resources.Resource({"service.name": "bakeoff"}).merge(resources.OTELResourceDetector().detect())
    provider = trace.TracerProvider(resource=resources.Resource.create(named.attributes), shutdown_on_exit=False)
    queue = None if "OTEL_BSP_MAX_QUEUE_SIZE" in dict(settings) else _QUEUE
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=queue))
    _flush_at_exit(provider)
    return provider


def _flush_at_exit(provider: Any) -> None:
    """Python starts no thread once it is exiting, so this one waits from now on."""
    exiting = threading.Event()
    flusher = threading.Thread(target=lambda: exiting.wait() and provider.force_flush(), daemon=True)
    flusher.start()
    atexit.register(flusher.join, FLUSH_SECONDS)
    atexit.register(exiting.set)  # The last to be registered is the first to run.


def _flush(provider: "TracerProvider") -> None:
    """On a thread, since the SDK ignores its own time limit, and would wait out a dead collector for each batch."""
    flusher = threading.Thread(target=getattr(provider, "force_flush", None), daemon=True)
    flusher.start()
    flusher.join(FLUSH_SECONDS)
