"""Spans for cases, model calls, tools and judges, named as OpenTelemetry's GenAI conventions name them.

Each is a wrapper that is put in place once, and only when tracing is on. So without it a call costs nothing more.
"""

import json
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from opentelemetry.trace import Span, get_current_span

from bakeoff_core.records.evidence import Result
from bakeoff_core.records.wire import Assignment, Fail, Task, TrialBrief
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.judge import JudgeSpec, Question
from bakeoff_core.tracing import Tracer, present
from bakeoff_llm import retry
from bakeoff_llm.keys import scrub
from bakeoff_llm.meter import Meter
from bakeoff_llm.protocol import Completion, text_of
from bakeoff_runners.templates import as_text

if TYPE_CHECKING:
    from bakeoff_llm.client import _Model
    from bakeoff_runners.judges.client import JudgeVerdict
    from bakeoff_runners.tools import Offer

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
LONGEST_TEXT = 16_000

Evaluate = Callable[[Task, TrialBrief, Result], Awaitable[Fail | None]]
Ask = Callable[..., Awaitable[Any]]
Rule = Callable[..., Awaitable["JudgeVerdict"]]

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
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self._content = os.environ.get(CONTENT, "").lower() in ("true", "span_only", "span_and_event")
        if _note_failure not in retry.observers:
            retry.observers.append(_note_failure)

    def cases(self, evaluate: Evaluate, assignment: Assignment, repeats: int) -> Evaluate:
        async def traced(task: Task, trial: TrialBrief, result: Result) -> Fail | None:
            attributes = {
                "bakeoff.namespace": assignment.namespace or None,
                "bakeoff.experiment": assignment.experiment,
                "bakeoff.run": assignment.run,
                "bakeoff.variant": trial.variant["name"],
                "bakeoff.trial": trial.name,
                "bakeoff.case": task.case.id,
                "bakeoff.repeat": task.slot % repeats,
                "bakeoff.reused": task.reused,
            }
            with self.tracer.span(f"case {trial.variant['name']}", attributes, root=True) as span:
                self._messages(span, "input", [{"role": "user", "content": task.case.inputs}])
                failure = await evaluate(task, trial, result)
                if failure or result.missing:
                    self.tracer.fail(span, failure.reason if failure else "Unavailable")
                elif result.output and result.output.error:
                    self.tracer.fail(span, "VariantError")
                elif result.output:
                    self._messages(span, "output", [{"role": "assistant", "content": result.output.value}])
                for name, score in (result.scores or {}).items():
                    span.add_event("gen_ai.evaluation.result", self._evaluation(name, score.value, score.reason))
                return failure

        return traced

    def model_calls(self, ask: Ask) -> Ask:
        async def traced(model: "_Model", request: Json, kind: type, meter: Meter) -> Any:
            settings, operation = model.settings, "chat" if kind is Completion else "embeddings"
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
                self._messages(span, "input", request.get("messages", ()))
                answer = await ask(model, request, kind, meter)
                if usage := model.usage(answer.usage):
                    used = {
                        "gen_ai.usage.input_tokens": usage.input_tokens,
                        "gen_ai.usage.output_tokens": usage.output_tokens,
                        "bakeoff.usd": usage.cost,
                    }
                    span.set_attributes(present(used))
                if isinstance(answer, Completion):
                    reply = answer.reply()
                    if reply.finish_reason:
                        span.set_attribute("gen_ai.response.finish_reasons", [reply.finish_reason])
                    self._messages(span, "output", [reply.message], finish_reason=reply.finish_reason or "stop")
                return answer

        return traced

    def tool(self, offer: "Offer") -> "Offer":
        async def traced(arguments: Json, meter: Meter) -> str:
            attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": offer.name}
            with self.tracer.span(f"execute_tool {offer.name}", attributes) as span:
                if self._content:
                    span.set_attribute("gen_ai.tool.call.arguments", _text(arguments))
                answer = await offer.run(arguments, meter)
                if self._content:
                    span.set_attribute("gen_ai.tool.call.result", _text(answer))
                if answer.startswith("Error: "):
                    self.tracer.fail(span, "ToolError")
                return answer

        return offer._replace(run=traced)

    def rulings(self, rule: Rule, judge: JudgeSpec) -> Rule:
        async def traced(question: Question, *rest: Any) -> "JudgeVerdict":
            attributes = {"gen_ai.evaluation.name": question.name, "bakeoff.judge.model": judge.model}
            with self.tracer.span(f"judge {question.name}", attributes) as span:
                ruling = await rule(question, *rest)
                span.set_attributes(self._evaluation(question.name, ruling.value, ruling.reason))
                span.set_attribute("gen_ai.evaluation.score.label", ruling.outcome)
                return ruling

        return traced

    def _evaluation(self, name: str, value: float | None, reason: str) -> Json:
        return present(
            {
                "gen_ai.evaluation.name": name,
                "gen_ai.evaluation.score.value": value,
                "gen_ai.evaluation.explanation": _text(reason) if self._content and reason else None,
            }
        )

    def _messages(self, span: Span, side: str, messages: Any, **more: str) -> None:
        if self._content and messages and span.is_recording():
            said = [{"role": each.get("role"), "parts": _parts(each), **more} for each in messages]
            span.set_attribute(f"gen_ai.{side}.messages", json.dumps(said, ensure_ascii=False))


def _note_failure(attempt: retry.Attempt) -> None:
    """A call's span covers its retries, and each attempt that failed is an event in it."""
    if attempt.outcome != "ok":
        get_current_span().add_event("bakeoff.attempt", {"error.type": attempt.outcome, "seconds": attempt.seconds})


def _parts(message: Json) -> list[Json]:
    content = message.get("content")
    if isinstance(content, list) and content and all(isinstance(part, dict) and "type" in part for part in content):
        content = text_of(content) or content
    if message.get("role") == "tool":
        return [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": _text(content)}]
    parts: list[Json] = [] if content is None else [{"type": "text", "content": _text(content)}]
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {}
        called = {name: _text(function.get(name)) for name in ("name", "arguments")}
        parts.append({"type": "tool_call", "id": call.get("id"), **called})
    return parts


def _text(value: Any) -> str:
    """With no key in it, and fit for protobuf, which refuses half a surrogate pair."""
    return scrub(as_text(value), LONGEST_TEXT).encode(errors="replace").decode()
