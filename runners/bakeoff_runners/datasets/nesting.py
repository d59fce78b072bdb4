"""Finds the rows in a JSON or YAML document."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.spec.base import Json

_EACH = re.compile(r"^\$\.?|\[\*?\]")  # The `$.` and `[*]` of JSONPath and JMESPath, which are not needed here.


def rows_in(document: Any, path: str, refusal: Callable[[str], Exception]) -> Iterator[Any]:
    """`path` is keys with dots between them. It passes through each item of a list on its way."""
    keys = [key for key in _EACH.sub("", path).split(".") if key]
    return _under(document, keys, {}, refusal)


def is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def only_list(document: Any, source: str) -> str:
    """The path to the rows, where no other could be meant."""
    if isinstance(document, list):
        return ""
    if isinstance(document, dict) and isinstance(document.get("cases"), list):
        return "cases"
    paths = list(_lists(document))
    if not paths:
        raise InvalidInput(f"{source} must hold a list of rows, or a mapping with such a list in it.")
    if len(paths) > 1:
        raise InvalidInput(f"{source} has lists under {', '.join(paths[:10])}. Name one with `rows`, or --rows.")
    return paths[0]


def _lists(value: Any, above: str = "") -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else ():
        if is_rows(item):
            yield f"{above}{key}"
        yield from _lists(item, f"{above}{key}.")


def _under(value: Any, keys: Sequence[str], shared: Json, refusal: Callable[[str], Exception]) -> Iterator[Any]:
    """A row also gets the plain fields of the items that it lies in, as a question does its paragraph's text."""
    for item in value if isinstance(value, list) else [value]:
        if not keys:
            yield shared | item if shared and isinstance(item, dict) else item
            continue
        if not isinstance(item, dict) or keys[0] not in item:
            found = suggest(keys[0], item) if isinstance(item, dict) else "Give keys with dots between them."
            raise refusal(f"`rows` names {keys[0]!r}, which is not there. {found}")
        fields = item if isinstance(value, list) else {}
        plain = {name: cell for name, cell in fields.items() if not isinstance(cell, list | dict)}
        yield from _under(item[keys[0]], keys[1:], shared | plain, refusal)
