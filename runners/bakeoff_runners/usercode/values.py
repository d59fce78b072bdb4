"""Turns what a user's function returns into plain data."""

import math
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from types import MethodType
from typing import Any

import msgspec

from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Usage
from bakeoff_runners.usercode import trajectories
from bakeoff_runners.usercode.types import Result, Score

_CALLS = ("calls", "requests")
_INPUT = ("input_tokens", "prompt_tokens", "request_tokens", "prompt_token_count", "inputTokens")
_OUTPUT = ("output_tokens", "completion_tokens", "response_tokens", "candidates_token_count", "outputTokens")
_TOTAL = ("total_tokens", "total_token_count", "totalTokens", "tokens")
_DOLLARS = ("usd", "cost")
_ANTHROPIC_CACHE = ("cache_read_input_tokens", "cache_creation_input_tokens")  # Not in its `input_tokens`.


class Returned(msgspec.Struct):
    """What a variant returned. Its usage and its trajectory are each known, or else the note that says why not."""

    output: Any
    usage: Usage | str
    trajectory: list[dict[str, Any]] | str
    measures: dict[str, float] = {}


def answer_of(value: Any) -> Returned:
    """Only the output and the measures can make this fail."""
    if isinstance(value, Score):
        raise TypeError("a Score is for a check. A variant returns its output, or a Result")
    result = value if isinstance(value, Result) else Result(value)
    output, usage = result.output, result.usage
    if result.trajectory is not None:
        trajectory = _trajectory(result.trajectory)
    elif _is_agent_result(output):
        trajectory = _trajectory(output)
    else:
        trajectory = _conversation(output)
    if _is_agent_result(output):
        usage = getattr(output, "context_wrapper", output) if usage is None else usage
        output = output.final_output if hasattr(output, "final_output") else output.output
    return Returned(_json(output), _usage(usage), trajectory, _measures(result.measures))


def _measures(given: Any) -> dict[str, float]:
    """One that is None is unknown."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise TypeError('measures must map names to numbers, as {"steps": 4}')
    measures = {str(name): value for name, value in given.items() if value is not None}
    for name, value in measures.items():
        if isinstance(value, bool) or not isinstance(value, Real | Decimal) or not abs(float(value)) <= 1e15:
            raise ValueError(f"the measure {name!r} must be a finite number within 1e15 of 0, or None if it is unknown")
    return {name: float(value) for name, value in measures.items()}


def _is_agent_result(value: Any) -> bool:
    """Of pydantic-ai, or of openai-agents."""
    return hasattr(value, "all_messages") or hasattr(value, "new_items")


def _trajectory(given: Any) -> list[dict[str, Any]] | str:
    try:
        return list(_json(trajectories.read(given)))
    except Exception:
        return notes.UNREADABLE


def _conversation(output: Any) -> list[dict[str, Any]] | str:
    """The trajectory of a variant that returns its messages as its output."""
    messages = _trajectory(output) if isinstance(output, list | dict) else ""
    if isinstance(messages, list) and any(each["role"] == "assistant" for each in messages):
        return messages
    return notes.NOT_REPORTED


def _usage(given: Any) -> Usage | str:
    try:
        return notes.NOT_REPORTED if given is None else usage_of(given)
    except Exception:
        return notes.UNREADABLE


def plain(value: Any) -> Any:
    """JSON data, or a Score or a Result that holds it."""
    if isinstance(value, Score):
        return Score(plain(value.value), plain(str(value.reason)))
    if isinstance(value, Result):
        usage = None if value.usage is None else _usage(value.usage)
        return Result(plain(value.output), usage)
    return float(value) if isinstance(value, float) else _json(value)  # JSON would turn a check's NaN into null.


def _json(value: Any) -> Any:
    return msgspec.json.decode(encoded(value))


def _simpler(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return "".join(value)
    raise TypeError(f"a {type(value).__name__} was returned, which is not JSON data")


encoded = msgspec.json.Encoder(enc_hook=_simpler).encode


def usage_of(reported: Any) -> Usage:
    """Reads usage in our names, or a provider's or a framework's. Tokens with no dollars have an unknown cost.

    It may be several usages, or a reply that holds one. Raises ValueError.
    """
    if isinstance(reported, Usage):
        return msgspec.convert(_json(reported), Usage)
    if type(reported) in (int, float) and reported == 0:
        return Usage()

    def field(name: str) -> Any:
        return reported.get(name) if isinstance(reported, Mapping) else getattr(reported, name, None)

    def amount(*names: str) -> float | None:
        found = next((value for value in map(field, names) if value is not None and not callable(value)), None)
        if found is not None and not (isinstance(found, Real | Decimal) and 0 <= float(found) < math.inf):
            raise ValueError(f"usage: {names[0]} must be a number, and not negative")
        return None if found is None else float(found)

    calls, read, written, total, usd = amounts = [amount(*each) for each in (_CALLS, _INPUT, _OUTPUT, _TOTAL, _DOLLARS)]
    if all(each is None for each in amounts):
        if held := field("usage") or field("usage_metadata"):
            return usage_of(held() if isinstance(held, MethodType) else held)
        return _sum(reported)
    read = int((read or 0) + sum(amount(name) or 0 for name in _ANTHROPIC_CACHE))
    written = int(max(written or 0, (total or 0) - read))
    if not (calls or read or written or usd) and 0 in (calls, usd):
        return Usage()
    return Usage(1 if calls is None else int(calls), read, written, usd or 0.0, unpriced=int(usd is None))


def _sum(several: Any) -> Usage:
    """A list of usages, or LangChain's mapping of one for each model."""
    parts = list(several.values()) if isinstance(several, Mapping) else several
    if not isinstance(parts, list | tuple) or not parts or any(isinstance(each, Real) for each in parts):
        raise ValueError("usage must be a mapping with any of calls, input_tokens, output_tokens and usd")
    total = Usage()
    for part in parts:
        total.add(usage_of(part))
    return total
