"""Single results, in words."""

from collections.abc import Iterable, Iterator
from typing import Any

from bakeoff_core import wording
from bakeoff_core.queries.protocol import Row, Rows
from bakeoff_core.records.evidence import Case, ModelCall, Output
from bakeoff_core.spec.metrics import RESERVED, UNBOUNDED
from bakeoff_views.report.blocks import Block, Fields, Heading, Paragraph, left_out

BRIEF = 300
_BRIEF_FIELDS = 8
_BRIEF_LINES = 6


def shown(value: Any, *, full: bool) -> str:
    text = wording.as_text(value)
    if wording.is_image(text):
        return "(an image)"
    if value is None or not text.strip():
        return "(empty)"
    if full:
        return text
    first_lines = "\n".join(text[: BRIEF + 1].split("\n")[:_BRIEF_LINES])
    return wording.clipped(text, min(BRIEF, len(first_lines)))


def case_fields(case: Case, *, full: bool) -> list[tuple[str, str]]:
    most = None if full else _BRIEF_FIELDS
    columns = [*list(case.inputs.items())[:most], *list(case.hidden.items())[:most]]
    return [(name, shown(value, full=full)) for name, value in columns]


def fault_of(row: Row) -> str | None:
    unscored = (f"{name}: {reason}" for name, reason in row.reasons.items() if row.measures.get(name) is None)
    return (row.output and row.output.error) or row.missing or next(unscored, None)


def near_miss(row: Row, metric: str) -> str:
    output = wording.clipped(wording.as_text(row.output and row.output.value), 200)
    return (
        f"An answer that may be wrong only in form: on case {row.case.id}, {row.trial} gave {output!r}. "
        f"{metric}: {row.reasons[metric]}."
    )


def outcome(row: Row, *, full: bool) -> str:
    if row.output is None:
        return f"(missing) {shown(row.missing or '', full=full)}"
    if row.output.error is not None:
        return f"(error) {shown(row.output.error, full=full)}"
    return shown(row.output.value, full=full) + (" (cut short by maxTokens)" if row.output.truncated else "")


def scores_of(measures: dict[str, float | None], output: Output | None) -> dict[str, float | None]:
    """Those of a result's numbers that metrics gave."""
    unscored = {*RESERVED, *(output.measures if output else ())}
    return {name: value for name, value in measures.items() if name not in unscored}


def verdicts(row: Row, *, full: bool) -> list[str]:
    """Each metric's value and reason, the worst first."""
    own = sorted(scores_of(row.measures, row.output).items(), key=lambda each: each[1] or 0)
    if not full:  # A `fields` check's reason names its wrong fields already.
        own = [(name, value) for name, value in own if "." not in name]
    lines = []
    for name, value in own[: None if full else _BRIEF_FIELDS]:
        reason = row.reasons.get(name)
        said = f": {shown(reason, full=full)}" if reason and not (row.output and row.output.error) else ""
        lines.append(f"{name} {'missing' if value is None else f'{value:.3g}'}{said}")
    return lines + ([f"and {len(own) - len(lines):,} more"] if len(own) > len(lines) else [])


def trajectory(messages: list[dict[str, Any]], *, full: bool) -> str:
    steps = []
    for message in messages:
        speaker = " ".join(str(message[key]) for key in ("agent", "role") if message.get(key))
        content = message.get("content")
        if isinstance(content, list):
            content = " ".join(str(_part(each, "text") or "(an image)") for each in content)
        if content:
            steps.append(f"{speaker}: {shown(content, full=full)}")
        calls = message.get("tool_calls")
        for function in (_part(call, "function") or call for call in (calls if isinstance(calls, list) else ())):
            steps.append(f"{speaker} calls {_part(function, 'name')} {shown(_part(function, 'arguments'), full=full)}")
    return "\n".join(steps)


def _part(value: Any, key: str) -> Any:
    """A python variant may give a trajectory of any shape."""
    return value.get(key) if isinstance(value, dict) else None


def worst_first(found: Rows, offset: int, *, full: bool) -> Iterator[Block]:
    yield Heading(f"{found.run.name}, run {found.run.number}: {wording.some(found.trials) or 'no Trials'}", level=1)
    if found.why:
        yield Paragraph(found.why, "quiet")
    if not found.rows:
        yield Paragraph("No results match.")
        return
    for row in found.rows:
        repeat = f", repeat {row.repeat}" if found.run.repeats > 1 else ""
        yield Heading(f"Case {row.case.id}{repeat}" + (f": {row.trial}" if len(found.trials) > 1 else ""))
        yield Fields([*case_fields(row.case, full=full), *_result_fields(row, full=full)])
    if (following := offset + len(found.rows)) < found.total:
        yield from left_out(found.total, len(found.rows), "results", f"For the next, add --offset {following}.")


def _result_fields(row: Row, *, full: bool) -> Iterator[tuple[str, str]]:
    if row.output and row.output.thinking:
        yield "thinking", shown(row.output.thinking, full=full)
    yield "output", outcome(row, full=full)
    if scores := verdicts(row, full=full):
        yield "scores", "\n".join(scores)
    steps = row.output.trajectory if row.output else []
    if steps and full:
        yield "trajectory", trajectory(steps, full=full)
    elif any(step.get("tool_calls") or step.get("agent") for step in steps):
        yield "trajectory", f"{wording.count(len(steps), 'message')}; --full shows them"
    if full and row.output and row.output.calls:
        yield "calls", calls(row.output.calls)
    if full and (spent := used(row.measures, row.output, row.output.unknown if row.output else ())):
        yield "used", spent


def calls(made: Iterable[ModelCall]) -> str:
    """A line for each. Its names are the app's and the model's, so none may start a line of its own."""
    lines = []
    for number, call in enumerate(made, 1):
        usage = call.usage
        parts = [
            f"tokens {usage.input_tokens:,} in, {usage.output_tokens:,} out" if usage.tokens else "tokens unknown",
            "cost unknown" if usage.cost is None else wording.dollars(usage.cost),
            "reused" if call.seconds is None else wording.figure("latency", call.seconds),
            *([f"calls {', '.join(call.tools)}"] if call.tools else []),
        ]
        model = f"{call.model} (in place of {call.asked_for})" if call.asked_for else call.model
        lines.append(" ".join(f"{number}. {model}: {', '.join(parts)}".split()))
    return "\n".join(lines)


def used(measures: dict[str, float | None], output: Output | None, unknown: Iterable[str]) -> str:
    figures = [f"{name} {wording.figure(name, value)}" for name in UNBOUNDED if (value := measures.get(name))]
    if output:
        figures += [f"{name} {wording.precisely(name, value, 4)}" for name, value in output.measures.items()]
    return ", ".join([*figures, *(f"{name} not known" for name in unknown)])
