"""What of an output may be scored. It is decided here, so that it holds for every variant and for reused outputs."""

from collections.abc import Iterator
from typing import Any

from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Output, Score
from bakeoff_llm.thinking import joined, split_thinking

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
        "is unknown: `bakeoff.chat` was called from a thread that several cases share. "
        "Run the work in its case's `contextvars.copy_context()`, or set `limits.concurrency: 1`."
    ),
}
_BLOCKS_THAT_CALL = ("tool_use", "server_tool_use", "mcp_tool_use", "function_call", "tool_call")


class UnknownTrajectory(Exception):
    """A check needs the trajectory, and the variant gave none that can be read."""

    def __init__(self, note: str) -> None:
        cause = _WHY_UNKNOWN.get(note, f"was not reported. {_HOW_TO_GIVE_ONE}")
        self.score = Score(None, f"The trajectory {cause}", notes.NO_TRAJECTORY)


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


def tools_called(output: Output) -> list[str]:
    """Their names, in order. Raises UnknownTrajectory."""
    require_trajectory(output)
    try:
        names = [_name(call) for said in output.trajectory for call in _calls(said)]
    except (AttributeError, KeyError, TypeError):
        raise UnknownTrajectory(notes.UNREADABLE) from None
    if not all(isinstance(name, str) for name in names):
        raise UnknownTrajectory(notes.UNREADABLE)
    return names


def _calls(said: dict[str, Any]) -> Iterator[Any]:
    """A message in another shape raises, since it may hold a call that would go unseen."""
    if "role" not in said or "parts" in said:
        raise KeyError("role")
    yield from said.get("tool_calls") or ()
    if said.get("function_call"):
        yield said["function_call"]
    if isinstance(said.get("content"), list):
        blocks = (block for block in said["content"] if isinstance(block, dict))
        yield from (block for block in blocks if block.get("type") in _BLOCKS_THAT_CALL)


def _name(call: dict[str, Any]) -> Any:
    return (call.get("function") or call.get("custom") or call)["name"]
