"""Turns what a user's function returns into plain data."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec

from bakeoff_core.evidence import Usage
from bakeoff_runners.usercode.types import Result, Score

_INPUT = ("input_tokens", "prompt_tokens")
_OUTPUT = ("output_tokens", "completion_tokens")
_DOLLARS = ("usd", "cost")


def plain(value: Any) -> Any:
    """JSON data, or a Score or a Result that holds it."""
    if isinstance(value, Score):
        return Score(plain(value.value), plain(str(value.reason)))
    if isinstance(value, Result):
        trajectory = msgspec.convert(_json(value.trajectory or []), list[dict[str, Any]])
        return Result(_json(value.output), None if value.usage is None else usage_of(value.usage), trajectory)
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
    """Reads usage in our names, OpenAI's or Anthropic's. Tokens with no dollars have an unknown cost."""
    if isinstance(reported, Usage):
        return msgspec.convert(_json(reported), Usage)
    given = _json(reported)
    if not isinstance(given, dict) or not given.keys() & {"calls", "total_tokens", *_INPUT, *_OUTPUT, *_DOLLARS}:
        raise ValueError("usage must be a mapping with any of calls, input_tokens, output_tokens and usd")

    def amount(*names: str) -> float | None:
        found = next((given[name] for name in names if given.get(name) is not None), None)
        if found is not None and not (isinstance(found, int | float) and 0 <= found < math.inf):
            raise ValueError(f"usage: {names[0]} must be a number, and not negative")
        return found

    calls, read, usd = amount("calls"), int(amount(*_INPUT) or 0), amount(*_DOLLARS)
    written = max(int(amount(*_OUTPUT) or 0), int(amount("total_tokens") or 0) - read)
    return Usage(1 if calls is None else int(calls), read, written, float(usd or 0), unpriced=int(usd is None))
