"""Spans for cases, tools and judges. Each function wraps another, or returns it as it is when tracing is off."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from bakeoff_core.records.evidence import Result
from bakeoff_core.records.wire import Assignment, Fail, Task, TrialBrief
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.judge import JudgeSpec, Question
from bakeoff_core.tracing import present
from bakeoff_llm import Meter
from bakeoff_llm.spans import Spans, span_text

Evaluate = Callable[[Task, TrialBrief, Result], Awaitable[Fail | None]]
RunTool = Callable[[Json, Meter], Awaitable[str]]
Verdict = TypeVar("Verdict")
AskJudge = Callable[..., Awaitable[Verdict]]


def traced_cases(spans: Spans | None, evaluate: Evaluate, assignment: Assignment, repeats: int) -> Evaluate:
    if spans is None:
        return evaluate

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
        with spans.tracer.span(f"case {trial.variant['name']}", attributes, root=True) as span:
            spans.note_messages(span, "input", [{"role": "user", "content": task.case.inputs}])
            failure = await evaluate(task, trial, result)
            if failure or result.missing:
                spans.tracer.fail(span, failure.reason if failure else "Unavailable")
            elif result.output and result.output.error:
                spans.tracer.fail(span, "VariantError")
            elif result.output:
                spans.note_messages(span, "output", [{"role": "assistant", "content": result.output.value}])
            for name, score in (result.scores or {}).items():
                span.add_event("gen_ai.evaluation.result", _evaluation(spans, name, score.value, score.reason))
            return failure

    return traced


def traced_tool(spans: Spans | None, run: RunTool, name: str) -> RunTool:
    if spans is None:
        return run

    async def traced(arguments: Json, meter: Meter) -> str:
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        with spans.tracer.span(f"execute_tool {name}", attributes) as span:
            if spans.with_content:
                span.set_attribute("gen_ai.tool.call.arguments", span_text(arguments))
            answer = await run(arguments, meter)
            if spans.with_content:
                span.set_attribute("gen_ai.tool.call.result", span_text(answer))
            if answer.startswith("Error: "):
                spans.tracer.fail(span, "ToolError")
            return answer

    return traced


def traced_judge(spans: Spans | None, ask: AskJudge[Verdict], judge: JudgeSpec) -> AskJudge[Verdict]:
    if spans is None:
        return ask

    async def traced(question: Question, *rest: Any) -> Any:
        attributes = {"gen_ai.evaluation.name": question.name, "bakeoff.judge.model": judge.model}
        with spans.tracer.span(f"judge {question.name}", attributes) as span:
            verdict: Any = await ask(question, *rest)
            span.set_attributes(_evaluation(spans, question.name, verdict.value, verdict.reason))
            span.set_attribute("gen_ai.evaluation.score.label", verdict.outcome)
            return verdict

    return traced


def _evaluation(spans: Spans, name: str, value: float | None, reason: str) -> Json:
    explanation = span_text(reason) if spans.with_content and reason else None
    attributes = {"name": name, "score.value": value, "explanation": explanation}
    return present({f"gen_ai.evaluation.{key}": each for key, each in attributes.items()})
