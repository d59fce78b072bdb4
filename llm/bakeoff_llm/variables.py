"""Fills in ${NAME}, which a manifest writes in place of a secret. What comes back must never be stored."""

import re
from typing import Any
from urllib.parse import quote

from bakeoff_core.spec.credentials import VARIABLE, names_secret
from bakeoff_llm.keys import read_key

_USER = re.compile(r"(?<=://)[^/?#]*@")


def filled_url(url: str) -> str:
    """Only its user, password and query are filled in, so the stored URL still says who answered. Raises Fatal."""

    def encoded(found: re.Match[str]) -> str:
        return quote(_read(found), safe="")

    def parameter(text: str) -> str:
        # A variable that stands alone is a whole query, as a signed URL has, and is encoded already.
        return VARIABLE.sub(_read if VARIABLE.fullmatch(text) else encoded, text)

    place, mark, query = url.partition("?")
    place = _USER.sub(lambda user: VARIABLE.sub(encoded, user[0]), place, count=1)
    return place + mark + "&".join(map(parameter, query.split("&")))


def filled_secrets(value: Any, name: str = "") -> Any:
    """A copy of `extra` or of a body, with its URLs and the fields named like secrets filled in. Raises Fatal."""
    if isinstance(value, dict):
        return {key: filled_secrets(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [filled_secrets(item, name) for item in value]
    if isinstance(value, str) and names_secret(name):
        return VARIABLE.sub(_read, value)
    return filled_url(value) if isinstance(value, str) and re.match(r"\w+://", value) else value


def _read(found: re.Match[str]) -> str:
    return read_key(found[1], f"The manifest's {found[0]}")
