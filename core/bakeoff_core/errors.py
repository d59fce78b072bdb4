"""The error for input that a person has to correct."""

from collections.abc import Iterable
from difflib import get_close_matches


class InvalidInput(ValueError):
    """Its message names the cause and the fix, and is shown as it is."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or else the choices."""
    by_folded = {each.casefold(): each for each in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    choices = list(by_folded.values())
    if not choices:
        return "There are none."
    return f"Choose from: {', '.join(choices[:30])}{', ...' if len(choices) > 30 else ''}."
