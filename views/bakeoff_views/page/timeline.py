"""An output's trajectory as steps, with the time and cost of each call to a model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from bakeoff_core.records.evidence import ModelCall, Output


class Step(NamedTuple):
    role: str
    agent: str
    content: list[Any]
    tools: list[tuple[str, Any]]  # Those that it calls, each with its arguments.
    answers: str  # For a tool's result: that tool's name.
    call: ModelCall | None = None


class Timeline(NamedTuple):
    steps: list[Step]
    calls: list[ModelCall]  # Those that no step shows.
    slowest: float


def of(output: Output, *, in_turn: bool = False) -> Timeline | None:
    """`in_turn` says that its agents are known to work one after another."""
    steps, calls = list(_steps(output.trajectory or output.conversation)), output.calls
    if not (steps or calls):
        return None
    slowest = max((call.seconds or 0 for call in calls), default=0)
    replies = [at for at, step in enumerate(steps) if step.role == "assistant"]
    # Calls are kept in the order of their replies. Several agents may work at once, and then that is not the steps'.
    is_serial = in_turn or len({steps[at].agent for at in replies}) == 1
    if is_serial and [[name for name, _ in steps[at].tools] for at in replies] == [call.tools for call in calls]:
        for at, call in zip(replies, calls, strict=True):
            steps[at] = steps[at]._replace(call=call)
        calls = []
    return Timeline(steps, calls, slowest)


def _steps(messages: list[dict[str, Any]]) -> Iterator[Step]:
    """A python variant may give messages of any shape."""
    names: dict[str, str] = {}
    for message in messages:
        content, asked, tools = message.get("content"), message.get("tool_calls"), []
        for call in asked if isinstance(asked, list) else ():
            function = _part(call, "function") or call
            name = names[str(_part(call, "id"))] = str(_part(function, "name"))
            tools.append((name, _part(function, "arguments")))
        parts = [_part(each, "text") or each for each in content] if isinstance(content, list) else [content]
        role, agent = (str(message.get(key) or "") for key in ("role", "agent"))
        answers = names.get(str(message.get("tool_call_id")), "") if role == "tool" else ""
        yield Step(role, agent, [each for each in parts if each not in (None, "")], tools, answers)


def _part(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None
