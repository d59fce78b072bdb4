"""Finds a question's `context`: a column of the case, or else a path into the output."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bakeoff_runners.text.paths import compile_path
from bakeoff_runners.text.values import as_text, find_json

_FIELDS = re.compile(r"(?:@\.)?(\w+(?:\.\w+)*)(?=\[|$)")


def is_empty(value: Any) -> bool:
    """Whether it holds no text or number, at any depth."""
    if isinstance(value, dict | list):
        return all(map(is_empty, value.values() if isinstance(value, dict) else value))
    return as_text(value).strip() in ("", "[]", "{}")


class ContextSource:
    def __init__(self, name: str) -> None:
        self.name = name
        plain = _FIELDS.match(name)
        self.fields = plain[1].split(".") if plain else []  # Those that lead to it in an output, if that is plain.

    def find(self, columns: Mapping[str, Any], output: Any) -> Any:
        """None if the output has nothing at the path. A column wins, so that no variant can swap in its own."""
        if self.name in columns:
            return "" if columns[self.name] is None else columns[self.name]
        with suppress(ValueError, TypeError, OverflowError):
            return compile_path(self.name).search(find_json(output))
        return None

    def answer_in(self, output: Any) -> Any:
        """The output without the context, whose own sentences would count as claims that it supports."""
        try:
            whole = find_json(output)
        except ValueError:
            return output
        rest = _without(whole, self.fields)
        if rest == whole:
            return output
        return next(iter(rest.values())) if len(rest) == 1 else rest


def _without(value: Any, fields: list[str]) -> Any:
    if not (fields and isinstance(value, dict) and fields[0] in value):
        return value
    first, *deeper = fields
    if deeper:
        return value | {first: _without(value[first], deeper)}
    return {name: item for name, item in value.items() if name != first}
