"""What of an output may be scored. It is decided here, so that it holds for every variant and for reused outputs."""

from typing import Any

from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Output, Score
from bakeoff_core.spec.base import Json
from bakeoff_llm.protocol import text_of
from bakeoff_llm.thinking import joined, split_thinking
from bakeoff_runners.checks.tool_calls import ToolCall, calls_in, made_call
from bakeoff_runners.tools import read_call

_HOW_TO_GIVE_ONE = (
    "A Python variant gives one with `bakeoff.Result(output, trajectory=messages)`; `trajectory=[]` says that it "
    "called no tool."
)
_WHY_UNKNOWN = {
    notes.UNREADABLE: f"could not be read. {_HOW_TO_GIVE_ONE}",
    notes.RETRIED: (
        "is unknown: an earlier attempt failed part-way, and what it did was not seen. "
        "Retry the failing request inside the function."
    ),
    notes.OTHER_THREAD: (
        "is unknown: a model was called from a thread that several cases share, or after its case had ended. "
        "Run the work in its case's `contextvars.copy_context()`."
    ),
}


class UnknownTrajectory(Exception):
    """A check needs the trajectory, and the variant gave none that can be read."""

    def __init__(self, note: str) -> None:
        cause = _WHY_UNKNOWN.get(note, f"was not reported. {_HOW_TO_GIVE_ONE}")
        self.score = Score(None, f"The trajectory {cause}", notes.NO_TRAJECTORY)


def output_of(said: Json) -> Any:
    """An assistant message's text or, for a tool-call turn, its calls without their ids, which always differ."""
    if calls := said.get("tool_calls"):
        return [{"name": name, "arguments": arguments} for name, arguments in map(read_call, calls)]
    return text_of(said.get("content"))


def is_reply(value: Any) -> bool:
    return isinstance(value, dict) and value.get("role") == "assistant"


def as_output(logged: Any) -> Any:
    """What a variant's output would be, if this is an assistant's message, or messages that end in one."""
    last = logged[-1] if isinstance(logged, list) and logged else logged
    return output_of(last) if is_reply(last) else logged


def words_beside_calls(output: Output) -> str:
    """What a reply said along with the tool calls that are its output. The user reads that too."""
    if not isinstance(output.value, list) or not output.trajectory or not is_reply(last := output.trajectory[-1]):
        return ""
    return split_thinking(text_of(last.get("content"))).answer.strip() if last.get("tool_calls") else ""


def set_thinking_aside(output: Output) -> None:
    if isinstance(output.value, str):
        output.value, thinking = split_thinking(output.value)
        if thinking:
            output.thinking = joined([output.thinking, thinking])


def ends_in_tool_calls(output: Output) -> bool:
    last: dict[str, Any] = next((said for said in reversed(output.trajectory) if said.get("role") == "assistant"), {})
    return bool(last.get("tool_calls"))


def why_empty(output: Output) -> str:
    if output.truncated:
        return "EmptyOutput: the reply reached its token limit before any answer. Raise `maxTokens`."
    if output.thinking:
        return "EmptyOutput: the reply holds thinking, and no answer."
    return "EmptyOutput: the variant gave no answer."


def require_trajectory(output: Output) -> None:
    if note := output.unknown.get("trajectory"):
        raise UnknownTrajectory(note)


def tools_called(output: Output) -> list[ToolCall]:
    """In order. Raises UnknownTrajectory."""
    require_trajectory(output)
    try:
        # A message in another shape may hold a call that would go unseen.
        if all("role" in said and "parts" not in said for said in output.trajectory):
            return [made_call(call) for said in output.trajectory for call in calls_in(said)]
    except (AttributeError, TypeError, ValueError):
        pass
    raise UnknownTrajectory(notes.UNREADABLE)
