"""Reads tool calls in the shapes that SDKs and benchmarks store them in, and compares those made with those expected.

A reader raises ValueError with the end of a sentence about the value.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from bakeoff_runners.text.values import is_blank, parse_cell, quoted, same

_BLOCKS_THAT_CALL = ("tool_use", "server_tool_use", "mcp_tool_use", "function_call", "tool_call")
_WRAPPERS = ("function", "custom", "function_call", "functionCall", "toolUse")
_NAME_FIELDS = ("name", "tool", "tool_name", "function")
_ARGUMENT_FIELDS = ("arguments", "args", "input", "kwargs", "parameters", "params", "tool_input")
_OTHER_FIELDS = ("id", "call_id", "tool_call_id", "type", "index")
_NAME = re.compile(r"(?!(?i:none|null|nan)$)[^\W\d][\w.:-]*")
_HOW_TO_WRITE = 'Write a list such as [{"name": "refund", "arguments": {"order": 7}}], or [] for no call'


class ToolCall(NamedTuple):
    name: str
    arguments: Any  # Of an expected call, None accepts any.

    def accepts(self, made: "ToolCall") -> bool:
        return self.name == made.name and (self.arguments is None or same(made.arguments, self.arguments, strict=True))

    def __str__(self) -> str:
        return self.name if self.arguments is None else f"{self.name} {quoted(self.arguments, 300)}"


def calls_in(said: dict[str, Any]) -> Iterator[Any]:
    """Of one message, as they are written."""
    yield from said.get("tool_calls") or ()
    if said.get("function_call"):
        yield said["function_call"]
    if isinstance(said.get("content"), list):
        blocks = (block for block in said["content"] if isinstance(block, dict))
        yield from (block for block in blocks if block.get("type") in _BLOCKS_THAT_CALL)


def made_call(call: Any) -> ToolCall:
    """Arguments that are not JSON stay as they came: that is the variant's mistake."""
    name, arguments = _parts(call)
    with suppress(ValueError):
        arguments = _without_nulls(parse_cell(arguments))
    return ToolCall(name, {} if is_blank(arguments) else arguments)


def expected_calls(cell: Any) -> list[ToolCall]:
    if is_blank(cell):
        raise ValueError(f"is empty. {_HOW_TO_WRITE}, or leave such rows out with `when`")
    try:
        return list(_expected(cell))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{error if isinstance(error, ValueError) else 'lists no calls'}. {_HOW_TO_WRITE}") from None


def _expected(given: Any) -> Iterator[ToolCall]:
    if isinstance(given, str):
        names = [name.strip() for name in given.split(",")]
        if all(map(_NAME.fullmatch, names)):
            yield from (ToolCall(name, None) for name in names)
            return
        given = parse_cell(given)
    if isinstance(given, list):
        for each in given:
            yield from _expected(each)
    elif isinstance(given, dict) and ("role" in given or "tool_calls" in given) and "parts" not in given:
        yield from map(_expected_call, calls_in(given))
    elif isinstance(given, dict) and "actions" in given:  # A task of tau-bench.
        yield from map(_expected_call, given["actions"])
    elif not (isinstance(given, dict) and given.get("type") in ("text", "thinking")):
        yield _expected_call(given)


def _expected_call(call: Any) -> ToolCall:
    name, arguments = _parts(call)
    if arguments is None:
        # Arguments under a name that is not known here would go unchecked.
        if unknown := sorted(_unwrapped(call).keys() - {*_NAME_FIELDS, *_ARGUMENT_FIELDS, *_OTHER_FIELDS}):
            raise ValueError(f"has a call of {name} with {quoted(unknown[0])}, and no `arguments`")
        return ToolCall(name, None)
    made = made_call(call)
    if not isinstance(made.arguments, dict) and call.get("type") != "custom":  # Such a tool takes free text.
        raise ValueError(f"has a call of {name} whose arguments are not a JSON object")
    return made


def _unwrapped(call: dict[str, Any]) -> dict[str, Any]:
    return next((call[field] for field in _WRAPPERS if isinstance(call.get(field), dict)), call)


def _parts(call: Any) -> tuple[str, Any]:
    fields = _unwrapped(call) if isinstance(call, dict) else {}
    name = next(filter(None, map(fields.get, _NAME_FIELDS)), None)
    if not isinstance(name, str):
        raise ValueError(f"holds {quoted(call)}, which is no call with a `name`")
    return name, next((fields[field] for field in _ARGUMENT_FIELDS if fields.get(field) is not None), None)


def _without_nulls(value: Any) -> Any:
    """Parquet files and strict schemas both write null for an argument that is left out."""
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def differences(made: Sequence[ToolCall], expected: Sequence[ToolCall], *, in_order: bool) -> list[str]:
    """In words. Each expected call takes one of those made."""
    extra, faults = list(made), []
    # A call that accepts any arguments chooses last, or it could take another's only match.
    for wanted in sorted(expected, key=lambda call: call.arguments is None):
        if match := next(filter(wanted.accepts, extra), None):
            extra.remove(match)
        else:
            faults.append(f"did not call {wanted}")
    faults += [f"made the unexpected call {call}" for call in extra]
    if in_order and not faults and not all(map(ToolCall.accepts, expected, made)):
        faults.append(f"made the right calls in another order: {', '.join(call.name for call in made)}")
    return faults
