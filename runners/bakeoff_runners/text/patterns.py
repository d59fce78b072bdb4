"""Regular expressions. Those of users run on models' text with a time limit, which `re` does not have."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

SECONDS = 0.5

# For our own long patterns, which would slow every start if they were compiled on import.
lazily: Callable[[str], re.Pattern[str]] = cache(re.compile)


@lru_cache(maxsize=4096)
def occurs(pattern: str, words: str) -> bool:
    """For our own patterns on the few words around an answer, which recur in reply after reply."""
    return lazily(pattern).search(words) is not None


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern)


def search(pattern: str, text: str) -> Any:
    try:
        return compiled(pattern).search(text, timeout=SECONDS)
    except TimeoutError:
        raise _too_slow(pattern) from None


def captures(pattern: str, text: str) -> list[str]:
    """Of each match, all of it, or the first group that took part, as with (a)|(b)."""
    try:
        groups = [match.groups() or [match[0]] for match in compiled(pattern).finditer(text, timeout=SECONDS)]
    except TimeoutError:
        raise _too_slow(pattern) from None
    firsts = (next((group for group in each if group is not None), None) for each in groups)
    found = [each for each in firsts if each is not None]
    # A pattern such as (.*) also matches the nothing that follows its real match.
    return [each for each in found if each] or found


def _too_slow(pattern: str) -> TimeoutError:
    return TimeoutError(f"the pattern {pattern!r} took over {SECONDS} s; avoid nested or leading repeats")
