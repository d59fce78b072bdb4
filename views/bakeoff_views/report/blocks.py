"""The parts of a report. Every string in them is plain text, never markup."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

Tone = Literal["plain", "good", "bad", "unsure", "quiet"]
MOST_ROWS = 30

# Control characters but for tab and newline, the marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Heading(Struct, frozen=True):
    text: str
    level: int = 2


class Paragraph(Struct, frozen=True):
    text: str
    tone: Tone = "plain"


class Bullets(Struct, frozen=True):
    items: Sequence[str]


class Table(Struct, frozen=True):
    """The columns at the places in `prose` may wrap. The others hold figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    prose: Sequence[int] = (0,)
    notes: Sequence[str] = ()  # One for each row, too long for a column. Only the first column may then be prose.

    def with_notes_as_a_column(self) -> "Table":
        rows = [[*row, note] for row, note in zip(self.rows, self.notes, strict=True)]
        return Table([*self.header, ""], rows, [*self.prose, len(self.header)])


class Fields(Struct, frozen=True):
    """Labelled texts, which may have several lines."""

    items: Sequence[tuple[str, str]]


class Patch(Struct, frozen=True):
    """Lines that start with +, - or a space."""

    lines: Sequence[str]


Block = Heading | Paragraph | Bullets | Table | Fields | Patch


def printable(text: str) -> str:
    """With whatever could steer a terminal spelt out."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def left_out(total: int, shown: int, what: str, where: str = "The JSON output has them all.") -> Iterator[Paragraph]:
    if total > shown:
        yield Paragraph(f"Showing {shown:,} of {total:,} {what}. {where}".strip(), "quiet")
