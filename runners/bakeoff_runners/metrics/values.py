"""Reads outputs and cells. A CSV holds only text, so text stands for the list, object or number that it spells.

A reader raises ValueError with the end of a sentence about the value.
"""

import ast
import re
import string
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec

from bakeoff_core.kubeyaml import kubectl_scalar, load_json
from bakeoff_runners import templates

_OUTER = string.whitespace + "\u00a0\"'`“”‘’«»"
# A hyphen after a word joins, as in 10-20 or COVID-19. Anywhere else it is a sign.
_NUMBER = re.compile(
    r"((?<![\w)])[-−][$€£¥]?)?"
    r"((?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)"
    r"([eE][-+]?[0-9]{1,3}(?![0-9]))?"
)
_FENCE = re.compile(r"```(?:[A-Za-z][\w+-]*(?=[\s\[{]))?(.*)```", re.DOTALL)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else templates.as_text(value)


def quoted(value: Any, limit: int = 80) -> str:
    """A value, short enough for a reason."""
    text = as_text(value)
    short = text if len(text) <= limit else text[:limit] + "…"
    return repr(short) if isinstance(value, str) or value is None else short


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def caseless(text: str) -> str:
    """A no-break space, which web pages and models write unseen, is a space."""
    return unicodedata.normalize("NFC", text).casefold().replace("\u00a0", " ").replace("\u202f", " ")


def folded(text: str) -> str:
    """Without case, outer space and quotes, and a final stop."""
    return caseless(text.strip(_OUTER).removesuffix(".").strip(_OUTER) or text.strip())


def unfenced(text: str) -> str:
    text = text.strip()
    fenced = text.startswith("```") and text.endswith("```") and _FENCE.fullmatch(text)
    return fenced[1] if fenced else text


def parse_json(value: Any) -> Any:
    """Text that is JSON and nothing else, but for a code fence around it."""
    if not isinstance(value, str):
        return value
    try:
        return load_json(unfenced(value))
    except RecursionError:
        raise ValueError("is nested too deeply to read as JSON") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise ValueError(f"is not JSON: {str(error).removeprefix('JSON is malformed: ')}") from None


def find_json(value: Any) -> Any:
    """JSON, which may be the first fenced block of a longer text."""
    try:
        return parse_json(value)
    except ValueError:
        if len(parts := value.split("```", 2)) < 3:
            raise
        return parse_json(f"```{parts[1]}```")


def parse_cell(value: Any) -> Any:
    """A list or object in JSON, or as pandas writes one to a CSV."""
    try:
        return find_json(value)
    except ValueError as not_json:
        try:
            return load_json(msgspec.json.encode(ast.literal_eval(value.strip())).decode())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise not_json from None


def _decimal(sign: str, digits: str, exponent: str) -> Decimal:
    """Not a float, in which 1.01 is not within 0.01 of 1."""
    return Decimal(f"{'-' if sign else ''}{digits.replace(',', '')}{exponent}")


def last_number(value: Any) -> Decimal | None:
    found = _NUMBER.findall(as_text(value))
    return _decimal(*found[-1]) if found else None


def one_number(value: Any) -> Decimal:
    found = _NUMBER.findall(as_text(value))
    if len(found) != 1:
        raise ValueError(f"holds {len(found)} numbers. Write one, as in 1234.5, or pick it with `extract.expected`")
    return _decimal(*found[0])


def same(actual: Any, expected: Any, strict: bool) -> bool:
    if isinstance(actual, str) and isinstance(expected, str):
        if actual == expected or (not strict and folded(actual) == folded(expected)):
            return True
        if not expected.startswith(("[", "{")):
            return False
    elif _is_number(actual) and _is_number(expected):
        return bool(actual == expected)
    elif _is_number(actual) or _is_number(expected):
        texts = [as_text(each) if strict else folded(as_text(each)) for each in (actual, expected)]
        return all(map(_NUMBER.fullmatch, texts)) and one_number(texts[0]) == one_number(texts[1])
    elif not isinstance(actual, list | dict) and not isinstance(expected, list | dict):
        texts = [folded(templates.as_text(each)) for each in (actual, expected)]
        # YAML has read an unquoted `yes` as true.
        return texts[0] == texts[1] or (
            not strict and isinstance(expected, bool) and kubectl_scalar(texts[0]) is expected
        )
    try:
        return _same_structure(parse_json(actual), parse_cell(expected), strict)
    except ValueError:
        return False


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _same_structure(actual: Any, expected: Any, strict: bool) -> bool:
    if isinstance(actual, list) and isinstance(expected, list):
        return len(actual) == len(expected) and all(same(a, e, strict) for a, e in zip(actual, expected, strict=True))
    if isinstance(actual, dict) and isinstance(expected, dict):
        return actual.keys() == expected.keys() and all(same(actual[key], expected[key], strict) for key in expected)
    return False


def items(value: Any) -> dict[str, Any]:
    """The distinct items of a list, by their folded text. Text that is not JSON is split at its first separator."""
    if isinstance(value, str):
        try:
            parsed = find_json(value)
        except ValueError:
            parsed = None
        value = parsed if isinstance(parsed, list) else _split(value.strip())
    listed = value if isinstance(value, list) else [value]
    return {_item_key(item): item for item in listed if not is_blank(item)}


def _split(text: str) -> list[str]:
    if text.startswith("[") and text.endswith("]") and text.count("[") == 1:
        text = text[1:-1]
    separator = next((each for each in "\n;|," if each in text), ",")
    return [part.strip().removeprefix("- ").removeprefix("* ") for part in text.split(separator)]


def _item_key(item: Any) -> str:
    return folded(item if isinstance(item, str) else msgspec.json.encode(item, order="sorted").decode())


def expected_items(value: Any) -> dict[str, Any]:
    if isinstance(value, str) and value.lstrip().startswith(("['", '["')):
        value = parse_cell(value)
    if found := items(value):
        return found
    raise ValueError("is an empty list. Leave such rows out with `when`")


def expected_fields(value: Any) -> dict[tuple[str, ...], Any]:
    """The leaves of an object, by their paths."""
    parsed = parse_cell(value)
    if not isinstance(parsed, dict) or not parsed:
        raise ValueError('is not an object with fields. Write one such as {"total": 12.5}')
    return dict(_leaves(parsed, ()))


def _leaves(value: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, item in value.items():
        if isinstance(item, dict) and item:
            yield from _leaves(item, (*path, key))
        else:
            yield (*path, key), item
