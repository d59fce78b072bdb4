"""Reads outputs and cells. A CSV holds only text, so text stands for the list, object or number that it spells.

A reader raises ValueError with the end of a sentence about the value.
"""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any

import msgspec

from bakeoff_core.kubeyaml import kubectl_scalar, load_json
from bakeoff_runners import templates
from bakeoff_runners.text import numerals
from bakeoff_runners.text.texts import alike, folded

_LANGUAGE = r"(?:[A-Za-z][\w+-]*(?=[\s\[{]))?"
_FENCED = re.compile(rf"(`{{3,6}}){_LANGUAGE}(.*)\1", re.DOTALL)
_FENCE = re.compile(rf"(?:`{{3,}}|~{{3,}}){_LANGUAGE}\s*")
_MOST_FENCES = 20
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_NUMPY_TEXTS = re.compile(rf"\[{_QUOTED}(?:\s+{_QUOTED})+\]")
_BARE_NAMES = re.compile(r"\[[^\W\d_][^][,]++(?:, ?[^\W\d_][^][,]++)+\]")
_DECIMAL_COMMA = re.compile(r"-?\d+,(?:\d\d?|\d{4,})")
_BULLET = re.compile(r"\A(?:[-*•]|\d{1,3}[.)]) +")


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


def unfenced(text: str) -> str:
    text = text.strip()
    fenced = text.startswith("```") and text.endswith("```") and _FENCED.fullmatch(text)
    return fenced[2] if fenced else text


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
    """JSON, which may be the first such fenced block of a longer text, or the one object or list in it."""
    try:
        return _fenced_json(value)
    except ValueError:
        for opening, closing in ("[]", "{}"):
            inner = value[value.find(opening) : value.rfind(closing) + 1]
            # With no quotes, it is more likely a citation such as [1]. After a brace, it is a piece of an object.
            if '"' in inner and "{" not in value.partition(opening)[0]:
                with suppress(ValueError):
                    return parse_json(inner)
        raise


def _fenced_json(value: Any) -> Any:
    try:
        return parse_json(value)
    except ValueError:
        for fence in islice(_FENCE.finditer(value), _MOST_FENCES):
            with suppress(ValueError, RecursionError):
                # Only a parser can tell where the block ends, as its strings may hold backticks.
                _, end = json.JSONDecoder().raw_decode(value, fence.end())
                if value[end:].lstrip()[:3] in ("```", "~~~", ""):
                    return parse_json(value[fence.end() : end])
        raise


def parse_cell(value: Any) -> Any:
    """A list or object in JSON, or as pandas writes one to a CSV."""
    try:
        return _fenced_json(value)
    except ValueError as not_json:
        text = value.strip()
        if _NUMPY_TEXTS.fullmatch(text):  # An array is written with no commas, and Python would join its texts.
            text = f"[{','.join(re.findall(_QUOTED, text))}]"
        try:
            return load_json(msgspec.json.encode(ast.literal_eval(text)).decode())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise not_json from None


def as_list(value: Any) -> list[Any] | None:
    """The list that it is or spells, if any."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "```")):
        try:
            value = parse_cell(value)
        except ValueError:
            return _split(value.strip()) if _BARE_NAMES.fullmatch(value.strip()) else None
    return value if isinstance(value, list) else None


def alternatives(expected: Any) -> list[Any]:
    """The acceptable answers in a list of texts. A list of numbers, lists or objects is one answer, and has none."""
    listed = as_list(expected)
    if not listed or any(isinstance(each, list | dict) for each in listed):
        return []
    return [each for each in listed if not is_blank(each)] if any(isinstance(each, str) for each in listed) else []


def one_number(value: Any) -> Decimal:
    text = as_text(value).strip()
    if text.isdecimal():
        return Decimal(text)
    if _DECIMAL_COMMA.fullmatch(text):
        raise ValueError("holds 2 numbers, or one with a decimal comma. Write one, as in 1234.5")
    found = numerals.every(text)
    if len(found) != 1 or found[0] is None:
        held = "no number that can be read whole" if len(found) == 1 else f"{len(found)} numbers"
        raise ValueError(f"holds {held}. Write one, as in 1234.5, or pick it with `extract.expected`")
    return found[0]


def same(actual: Any, expected: Any, strict: bool) -> bool:
    if isinstance(actual, str) and isinstance(expected, str):
        if actual == expected or (not strict and alike(actual, expected)):
            return True
        if not expected.startswith(("[", "{")):
            return False
    elif _is_number(actual) and _is_number(expected):
        return bool(actual == expected)
    elif _is_number(actual) or _is_number(expected):
        spelling = str if strict else folded
        got, wanted = (numerals.alone(spelling(as_text(each))) for each in (actual, expected))
        return got is not None and got == wanted
    elif not isinstance(actual, list | dict) and not isinstance(expected, list | dict):
        said, meant = (folded(templates.as_text(each)) for each in (actual, expected))
        # YAML has read an unquoted `yes` as true.
        return said == meant or (not strict and isinstance(expected, bool) and kubectl_scalar(said) is expected)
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
    separator = next((each for each in "\n;；|,，、" if each in text), ",")
    return [_BULLET.sub("", part.strip()) for part in text.split(separator)]


def _item_key(item: Any) -> str:
    return folded(item if isinstance(item, str) else msgspec.json.encode(item, order="sorted").decode())


def expected_texts(value: Any) -> list[str]:
    """Each item of a list, or else the one text."""
    if (listed := as_list(value)) is None:
        return [as_text(value)]
    if texts := [as_text(each) for each in listed if not is_blank(each)]:
        return texts
    raise ValueError("is an empty list. Leave such rows out with `when`")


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
