"""Reads a whole stream of server-sent events."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

DONE = b"[DONE]"  # The data with which OpenAI's streams end, and many that follow them.

_DATA = re.compile(rb"^data: ?(.*)", re.MULTILINE)
_NAME = re.compile(rb"^event: ?(.*)", re.MULTILINE)


class Event(NamedTuple):
    name: bytes
    data: bytes


def events_in(stream: bytes) -> Iterator[Event]:
    """Those that have data. One that no blank line ends was cut short, and is left out."""
    *whole, _ = stream.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n\n")
    for event in filter(None, whole):
        if data := b"\n".join(_DATA.findall(event)):
            name = _NAME.search(event)
            yield Event(name[1] if name else b"message", data)


def timed_events(pieces: Iterable[tuple[float, bytes]]) -> Iterator[tuple[float, Event]]:
    """Each with the time of the piece that completed it."""
    pending = bytearray()
    for arrived, piece in pieces:
        searched = max(len(pending) - 1, 0)
        pending += piece.replace(b"\r", b"")
        if (end := pending.rfind(b"\n\n", searched)) >= 0:
            for event in events_in(bytes(pending[: end + 2])):
                yield arrived, event
            del pending[: end + 2]
