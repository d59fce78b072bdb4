"""Users' regular expressions, run on models' text with a time limit, which `re` does not have."""

from functools import lru_cache
from typing import Any

SECONDS = 0.5


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern)


def search(pattern: str, text: str) -> Any:
    try:
        return compiled(pattern).search(text, timeout=SECONDS)
    except TimeoutError:
        raise TimeoutError(f"the pattern {pattern!r} took over {SECONDS} s; avoid nested or leading repeats") from None
