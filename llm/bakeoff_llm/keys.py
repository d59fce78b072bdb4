"""Keys come from the environment, and are kept out of every error."""

import os
import re
from collections.abc import Iterator, Mapping

from bakeoff_llm.faults import Fatal

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
# Providers quote a wrong key with its middle starred out, and a URL can hold a password.
_LOOKS_SECRET = re.compile(r"\bsk-[\w*.-]{8,}|(?<=://)[^/\s@]+(?=@)")
_handed_out: set[str] = set()


def read_key(variable: str, purpose: str) -> str:
    # A Secret that was made with `echo` ends in a newline.
    key = os.environ.get(variable, "").strip()
    if not key or not key.isprintable():
        raise Fatal(
            "MissingKey",
            scrub(
                f"{purpose} needs the environment variable {variable}, which "
                f"{'holds a line break' if key else 'is not set'}. Set it in the shell or a .env file or, "
                "in a cluster, through `runner.envFrom`."
            ),
        )
    _handed_out.update((key, key.split()[-1]))  # The token of "Bearer TOKEN", too.
    return key


def read_headers(variables: Mapping[str, str]) -> dict[str, str]:
    return {header: read_key(variable, f"The header {header}") for header, variable in variables.items()}


def scrub(text: str, limit: int = 1000) -> str:
    """The start of a text, without any key."""
    named = (value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name))
    keys = {key for key in named if len(key) >= 8} | {key for key in _handed_out if len(key) >= 4}
    # All are found before any is replaced, because replacing one would break up another that overlaps it.
    secrets = [(start, start + len(key)) for key in keys for start in _starts(key, text)]
    text = text[: 2 * limit + sum(end - start for start, end in secrets)]  # The rest cannot come into view.
    secrets += [found.span() for found in _LOOKS_SECRET.finditer(text)]
    shown, position = "", 0
    for start, end in sorted(secrets):
        if start >= len(text):
            break
        if start >= position:
            shown += f"{text[position:start]}[hidden]"
        position = max(position, end)
    shown += text[position:]
    return shown if len(shown) <= limit else f"{shown[:limit]}..."


def _starts(key: str, text: str) -> Iterator[int]:
    start = -1
    while (start := text.find(key, start + 1)) >= 0:
        yield start
