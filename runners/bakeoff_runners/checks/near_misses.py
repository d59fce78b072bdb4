"""Tells when a wrong answer may differ from the expected one only in form. This never changes a score."""

from decimal import Decimal
from typing import Any

from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Score
from bakeoff_runners.text import numerals, texts, values

_HINTS = {
    notes.FORM_STRICT: "only case, spacing or the marks around it differ",
    notes.FORM_NUMBER: "it is the same number, written in another way",
    notes.FORM_PUNCTUATION: "only punctuation or an article differs",
    notes.FORM_SENTENCE: "the output holds it among other words",
}


def noted(reason: str, actual: Any, expected: Any, strict: bool) -> Score:
    """A score of 0, with the kind of near miss if it is one."""
    kind = _kind(actual, expected, strict)
    return Score(0.0, f"{reason}; {_HINTS[kind]}", kind) if kind else Score(0.0, reason)


def _kind(actual: Any, expected: Any, strict: bool) -> str | None:
    if strict and values.same(actual, expected, strict=False):
        return notes.FORM_STRICT
    if not isinstance(actual, str) or isinstance(expected, list | dict):
        return None
    wanted = texts.folded(values.as_text(expected))
    if len(actual) < 2 * len(wanted) + 20 and (kind := _spelling(texts.folded(actual), wanted)):
        return kind
    # Of one letter only the capital counts, or each "a" would be the answer A.
    text, wanted = (actual, wanted.upper()) if len(wanted) == 1 else (actual.casefold(), wanted)
    if not wanted or wanted not in text:
        return None
    # A worked solution holds many numbers, and its answer is the last.
    is_answer = numerals.last(text) == Decimal(wanted) if wanted.isdecimal() else texts.holds_whole(text, wanted)
    return notes.FORM_SENTENCE if is_answer else None


def _spelling(got: str, wanted: str) -> str | None:
    if wanted.isalpha() and got.isalpha():
        return None
    if (number := numerals.alone(wanted)) is not None:
        return notes.FORM_NUMBER if numerals.alone(got) == number else None
    words = texts.squad_words(wanted)
    return notes.FORM_PUNCTUATION if words and words == texts.squad_words(got) else None
