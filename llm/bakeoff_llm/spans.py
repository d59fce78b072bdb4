"""Spans for model calls, named as OpenTelemetry's GenAI conventions name them."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from bakeoff_core import tracing
from bakeoff_core.records.evidence import Usage
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm import retry
from bakeoff_llm.keys import scrub
from bakeoff_llm.protocol import ChatRequest, Reply, text_of

if TYPE_CHECKING:
    from opentelemetry.trace import Span

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
LONGEST_TEXT = 16_000

# Where LiteLLM's prefix is not the conventions' name.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "xai": "x_ai",
}


class Spans:
    def __init__(self, tracer: tracing.Tracer) -> None:
        self.tracer = tracer
        self.with_content = os.environ.get(CONTENT, "").lower() in ("true", "span_only", "span_and_event")
        if _note_failure not in retry.observers:
            retry.observers.append(_note_failure)

    @contextmanager
    def model_call(self, settings: ModelSettings, operation: str, request: object) -> "Iterator[Span]":
        prefix, slash, rest = settings.model.partition("/")
        provider, name = (_PROVIDERS.get(prefix, prefix), rest) if slash else (None, settings.model)
        attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": name,
            "gen_ai.request.temperature": settings.temperature,
            "gen_ai.request.max_tokens": settings.max_tokens,
        }
        with self.tracer.span(f"{operation} {name}", attributes, client=True) as span:
            if isinstance(request, ChatRequest):
                self.note_messages(span, "input", request.messages)
            yield span

    def note_response(self, span: "Span", reply: object, usage: Usage | None) -> None:
        if usage:
            used = {"gen_ai.usage.input_tokens": usage.input_tokens, "gen_ai.usage.output_tokens": usage.output_tokens}
            span.set_attributes(tracing.present({**used, "bakeoff.usd": usage.cost}))
        if isinstance(reply, Reply):
            if reply.finish_reason:
                span.set_attribute("gen_ai.response.finish_reasons", [reply.finish_reason])
            self.note_messages(span, "output", [reply.message], finish_reason=reply.finish_reason or "stop")

    def note_messages(self, span: "Span", side: str, messages: Any, **more: str) -> None:
        if self.with_content and messages and span.is_recording():
            said = [{"role": each.get("role"), "parts": _parts(each), **more} for each in messages]
            span.set_attribute(f"gen_ai.{side}.messages", json.dumps(said, ensure_ascii=False))


def _note_failure(attempt: retry.Attempt) -> None:
    """A call's span covers its retries, and each attempt that failed is an event in it."""
    from opentelemetry.trace import get_current_span

    if attempt.outcome != "ok":
        get_current_span().add_event("bakeoff.attempt", {"error.type": attempt.outcome, "seconds": attempt.seconds})


def _parts(message: Json) -> list[Json]:
    content = message.get("content")
    if isinstance(content, list) and content and all(isinstance(part, dict) and "type" in part for part in content):
        content = text_of(content) or content
    if message.get("role") == "tool":
        return [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": span_text(content)}]
    parts: list[Json] = [] if content is None else [{"type": "text", "content": span_text(content)}]
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {}
        called = {name: span_text(function.get(name)) for name in ("name", "arguments")}
        parts.append({"type": "tool_call", "id": call.get("id"), **called})
    return parts


def span_text(value: Any) -> str:
    """With no key in it, and fit for protobuf, which refuses half a surrogate pair."""
    text = value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    return scrub(text, LONGEST_TEXT).encode(errors="replace").decode()
