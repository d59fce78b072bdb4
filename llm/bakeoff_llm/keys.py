"""Keys come from the environment, and are kept out of every error."""

import os
import re
from collections.abc import Mapping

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
    for key in sorted(keys, key=len, reverse=True):
        text = text.replace(key, "[hidden]")
    text = _LOOKS_SECRET.sub("[hidden]", text[: 2 * limit])
    return text if len(text) <= limit else f"{text[:limit]}..."
