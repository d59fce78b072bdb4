"""Keys come from the environment, and are kept out of every error."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

from bakeoff_llm.faults import Fatal

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
# Providers quote a wrong key with its middle starred out, and a URL can hold a password.
# That password is sent in base64, after "Basic".
_LOOKS_SECRET = re.compile(r"\bsk-[\w*.-]{8,}|(?<=://)[^/\s@]+(?=@)|(?<=Basic )(?=.[a-z]*[A-Z\d])[A-Za-z\d+/]{8,}=*")
_NEVER_ESCAPED = re.compile(r"[\w.-]+", re.ASCII)
_handed_out: set[str] = set()
# A local server takes any word for a key, such as "test" or "not-needed", and an answer may well hold that word.
_NO_STAND_IN = re.compile(r".{16}|(?=.*\d).{8}")
_MOST_APP_KEYS = 1000  # An app may get a new token for each call.
_app_keys: dict[str, None] = {}  # The one that was used last comes last.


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


def note_app_keys(keys: Iterable[str]) -> None:
    """Those that an app is sending to a provider, which may quote them."""
    for key in filter(_NO_STAND_IN.match, keys):
        _app_keys.pop(key, None)
        _app_keys[key] = None
        if len(_app_keys) > _MOST_APP_KEYS:
            del _app_keys[next(iter(_app_keys))]


def without_app_keys(value: Any) -> Any:
    """For JSON that is to be scored and stored, so nothing is cut, and nothing is hidden for its looks alone."""
    if not _app_keys:
        return value
    if isinstance(value, str):
        for key in sorted((key for key in tuple(_app_keys) if key in value), key=len, reverse=True):
            value = value.replace(key, "[hidden]")
    elif isinstance(value, list):
        return [without_app_keys(each) for each in value]
    elif isinstance(value, dict):
        return {without_app_keys(name): without_app_keys(each) for name, each in value.items()}
    return value


def scrub(text: str, limit: int = 1000) -> str:
    """The start of a text, without any key."""
    named = (value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name))
    keys = {key for key in named if len(key) >= 8} | {key for key in _handed_out if len(key) >= 4} | set(_app_keys)
    # All are found before any is replaced, because replacing one would break up another that overlaps it.
    secrets = [span for key in keys for span in _spans(key, text)]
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


def _spans(key: str, text: str) -> Iterator[tuple[int, int]]:
    start = -1
    while (start := text.find(key, start + 1)) >= 0:
        yield start, start + len(key)
    if not _NEVER_ESCAPED.fullmatch(key):
        yield from (found.span() for found in _escaped(key).finditer(text))


@lru_cache(maxsize=2 * _MOST_APP_KEYS)
def _escaped(key: str) -> re.Pattern[str]:
    """A server may quote a key as a URL, JSON or HTML spells it, and each escapes other characters."""

    def spellings(character: str) -> str:
        if _NEVER_ESCAPED.match(character):
            return re.escape(character)
        code, in_url = ord(character), quote(character, safe="", errors="replace").replace("%", "%(?:25)?")
        plain = "[ +]" if character in " +" else re.escape(character)
        return rf"(?:(?i:{in_url}|\\+u{code:04x}|&#x0*{code:x};)|&#0*{code};|&(?:amp|lt|gt|quot);|\\{{0,3}}{plain})"

    return re.compile("|".join("".join(map(spellings, form)) for form in dict.fromkeys((key, unquote(key)))))
