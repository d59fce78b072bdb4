"""Finds the keys that an app uses, so that they can be hidden wherever they turn up."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import parse_qsl

# Gateways have headers of their own. Not every key is a secret: there is Idempotency-Key.
_KEY_NAME = re.compile(
    r"(?i)(^key|auth|authorization|(api|access|subscription|virtual)[-_]?key|token|secret|password)$"
)
_KEY_VARIABLE = re.compile(r"(?i)(KEY|TOKEN|SECRET|PASSWORD)$")


def keys_in(headers: Mapping[str, str | bytes], query: str) -> list[str]:
    """A request's credentials, without a scheme such as Bearer."""
    values = (value or "" for name, value in headers.items() if _is_key(name))
    texts = (value.decode("latin-1") if isinstance(value, bytes) else value for value in values)
    keys = [text.split()[-1] for text in texts if text.strip()]
    return keys + [value for name, value in parse_qsl(query) if _is_key(name)] if query else keys


@lru_cache(maxsize=256)
def _is_key(name: str | bytes) -> bool:
    return bool(_KEY_NAME.search(name.decode("latin-1") if isinstance(name, bytes) else name))


def keys_in_head(request: bytes) -> list[str]:
    """Of an HTTP request as it is sent."""
    first, *lines = request.partition(b"\r\n\r\n")[0].decode("latin-1").split("\r\n")
    headers = {name.lower(): value for name, _, value in (line.partition(":") for line in lines)}
    return keys_in(headers, first.partition("?")[2].partition(" ")[0])


def keys_in_environment() -> list[str]:
    """For requests that nothing can watch, such as another program's. SORT_KEY=date_of_purchase is no key."""
    named = ((name, value.strip()) for name, value in os.environ.items() if _KEY_VARIABLE.search(name))
    return [value for name, value in named if "API_KEY" in name.upper() or re.search(r"\d", value)]
