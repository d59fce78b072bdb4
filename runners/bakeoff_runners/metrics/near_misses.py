"""Tells when a wrong answer may differ from the expected one only in form. This never changes a score."""

from typing import Any

from bakeoff_core import notes
from bakeoff_core.evidence import Score
from bakeoff_runners.metrics import numerals, texts, values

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
    got, wanted = texts.folded(actual), texts.folded(values.as_text(expected))
    if not wanted:
        return None
    if (number := numerals.alone(wanted)) is not None:
        if numerals.alone(got) == number:
            return notes.FORM_NUMBER
        return notes.FORM_SENTENCE if numerals.last(got) == number else None
    if len(wanted) == 1:  # Of a letter only the capital counts, or each "a" would be the answer A.
        return notes.FORM_SENTENCE if texts.holds_whole(actual, wanted.upper()) else None
    if len(got) < 2 * len(wanted) + 10 and (words := texts.squad_words(wanted)) and words == texts.squad_words(got):
        return notes.FORM_PUNCTUATION
    return notes.FORM_SENTENCE if texts.holds_whole(got, wanted) else None
