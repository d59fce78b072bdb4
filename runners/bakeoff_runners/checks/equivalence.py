"""Whether two answers are mathematically equal, by math-verify. This module runs in a process of its own.

The library's time limits are signals, which work only on the main thread and cannot stop one long multiplication.
So they are off, and the process is killed instead.
"""

import logging
import re
from typing import Any

from math_verify import parse, verify

from bakeoff_runners.text import numerals
from bakeoff_runners.text.texts import folded

logging.getLogger("math_verify").setLevel(logging.ERROR)  # It warns that its time limits are off.

_DECIMALS = 12
_MARKED = re.compile(r"\\boxed|\\fbox|\\\(|\\\[|(?<!\\)\$[^$]+\$")
_ONE_WORD = re.compile(r"(?:\\text\{)?([^\W\d_]{4,}|(?i:yes|no|odd))\}?")
_BOXED_WORD = re.compile(r"\\boxed\{(?:\\text\w*\{)?([^{}]*)")
_DIGITS_ONLY = re.compile(r"-?[\d\s.,]+")
_FUNCTION = r"(?:sqrt|a?(?:sin|cos|tan)h?|log|ln|exp|pi|or|and)\b"
_WORD = rf"(?<![^\s*(])(?!{_FUNCTION})[^\W\d_]{{2,}}(?![^\s.,:;!?*])|[\u3000-\ud7af]"
_PROSE = re.compile(rf"(?<![\w\\{{])(?!{_FUNCTION})[^\W\d_]{{3}}|[\u3000-\ud7af]")


def equal(output: str, expected: str) -> bool | None:
    """None if `expected` is not mathematics."""
    if word := _ONE_WORD.fullmatch(expected.strip()):  # As products of their letters, "east" would equal "seat".
        boxed = _BOXED_WORD.findall(output)
        return folded(boxed[-1] if boxed else output) == folded(word[1])
    if not (wanted := _parsed(expected)):
        return None
    return bool(verify(wanted, _parsed(output), float_rounding=_DECIMALS, timeout_seconds=None))


def _parsed(text: str) -> list[Any]:
    """Outside LaTeX's marks the library reads only plain numbers, and would take 2 for 2\\sqrt{2}. So add them."""
    text = text.replace("–", "-").replace("−", "-")
    if not _MARKED.search(text):
        expression = _last_expression(text)
        if _DIGITS_ONLY.fullmatch(expression) and (number := numerals.alone(expression)) is not None:
            expression = f"{number:f}"  # The library reads 1 000 as a product.
        text = f"${expression}$"
    return list(parse(text, fallback_mode="no_fallback", extraction_mode="first_match", parsing_timeout=None))


def _last_expression(text: str) -> str:
    if _PROSE.search(text):
        pieces = [piece for piece in re.split(rf"{_WORD}|\n", text) if re.search(r"[\d\\]", piece)]
        text = pieces[-1] if pieces else ""
    return text.replace("\\$", "").replace("$", "").strip(" \t\r\n*`,:;：").rstrip(".*")
