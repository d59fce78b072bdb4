"""Stable digests of JSON values, and names made from them."""

import hashlib
import re
from typing import Any

import msgspec

_canonical = msgspec.json.Encoder(order="sorted")


def digest(*values: Any) -> str:
    """32 hex digits that ignore the order of keys."""
    return hashlib.blake2b(_canonical.encode(values), digest_size=16).hexdigest()


def whole_floats_as_ints(value: Any) -> Any:
    """The API server returns 1.0 as 1, so a manifest's two spellings must count as one."""
    if isinstance(value, dict):
        return {key: whole_floats_as_ints(item) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_floats_as_ints(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def child_name(*parts: str, unique: Any, limit: int = 63) -> str:
    """A DNS label that reads as its parts, and differs wherever `unique` does."""
    readable = re.sub(r"[^a-z0-9]+", "-", "-".join(parts).lower())[: limit - 9].strip("-")
    return f"{readable}-{digest(parts, unique)[:8]}"
