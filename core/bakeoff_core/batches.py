"""Cuts what is to be sent into messages of a bounded size."""

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

import msgspec

T = TypeVar("T")

BATCH_BYTES = 8 * 2**20


def batch(items: Iterable[T], limit: int | None = None, room: int = BATCH_BYTES) -> list[T]:
    """The first items, up to `limit` or until their JSON passes `room` bytes. An iterator keeps the rest."""
    taken = []
    for item in islice(items, limit):
        taken.append(item)
        if (room := room - len(msgspec.json.encode(item))) < 0:
            break
    return taken
