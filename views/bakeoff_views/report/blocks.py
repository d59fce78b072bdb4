"""The parts of a report. Every string in them is plain text, never markup."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["plain", "good", "bad", "unsure", "quiet"]

# Control characters but for tab and newline, the marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    """The columns at the places in `prose` may wrap. The others hold figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    prose: Sequence[int] = (0,)
    notes: Sequence[str] = ()  # One for each row, too long for a column. Only the first column may then be prose.

    def with_notes_as_a_column(self) -> "Table":
        rows = [[*row, note] for row, note in zip(self.rows, self.notes, strict=True)]
        return Table([*self.header, ""], rows, [*self.prose, len(self.header)])


@dataclass(frozen=True)
class Fields:
    """Labelled texts, which may have several lines."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Patch:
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
