"""Tables with a header, as people lay them out in a CSV file or a sheet, and how large any table may be."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bakeoff_core.errors import InvalidInput
from bakeoff_core.textfiles import MIB

MAX_SIZE = 1024 * MIB
MAX_ROWS = 2_000_000
MAX_CELLS = 50_000_000
_PEEK = 20  # Rows in which to find the delimiter and the header.
_PEEKED_LINES, _PEEKED_WIDTH = 200, 50_000

Numbered = Iterator[tuple[int, Any]]  # Each row, after the number that a person finds it by.


def require_cells(cells: int, source: str) -> None:
    if cells > MAX_CELLS:
        raise InvalidInput(f"{source} is over the limit of {MAX_CELLS:,} cells. Keep fewer rows or columns.")


def _blank(cells: Sequence[Any]) -> bool:
    return not any(cell.strip() if isinstance(cell, str) else True for cell in cells)


def under_header(records: Iterable[tuple[int, Sequence[Any]]], where: str) -> Numbered:
    """Passes over empty rows, and over titles: lone cells above a row that names every column."""
    records = (record for record in records if not _blank(record[1]))
    top = list(itertools.islice(records, _PEEK))
    if not top:
        return
    filled = [sum(cell != "" for cell in cells) for _, cells in top]
    start = next((index for index, count in enumerate(filled) if count > 1), 0)
    if start and not _is_title(top, start, filled):
        start = 0
    line, names = top[start][0], [str(cell).strip() for cell in top[start][1]]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InvalidInput(f"{where} {line}: {count} columns are named {name!r}. Give each its own name.")
    width, named = len(names), max(index for index, name in enumerate(names) if name) + 1
    unnamed = [index for index in range(1, named) if not names[index]]  # The first may be pandas' index.
    for line, cells in itertools.chain(top[start + 1 :], records):
        if len(cells) < named or (len(cells) > width and not _blank(cells[width:])):
            raise InvalidInput(
                f"{where} {line}: {len(cells)} cells, but the header has {width}. "
                "Quote a cell that holds the delimiter, and delete any title, note or code fence around the table."
            )
        if (unnamed or named < width) and not _blank([*(cells[index] for index in unnamed), *cells[named:]]):
            raise InvalidInput(f"{where} {line}: a cell is under no header. Name its column, or delete any title.")
        row = dict(zip(names, cells, strict=False))
        row.pop("", None)
        yield line, row


def _is_title(top: Sequence[tuple[int, Sequence[Any]]], start: int, filled: Sequence[int]) -> bool:
    """An empty row must part it from the header; otherwise it could be the header of a table of one column."""
    return top[start][0] > top[start - 1][0] + 1 and filled[start] == max(filled) and start + 1 < len(top)


def _delimiter(top: Sequence[str], usual: str) -> str:
    """The one that splits the most of the first rows evenly, the header among them."""

    def evenness(delimiter: str) -> int:
        records = itertools.islice(csv.reader(top, delimiter=delimiter), _PEEK)
        widths = [len(cells) for cells in records if not _blank(cells)]
        width, count = Counter(widths).most_common(1)[0] if widths else (0, 0)
        in_header = bool(widths) and widths[0] > 1
        return in_header * _PEEK + (count if width > 1 and (in_header or count > len(widths) / 2) else 0)

    return max((usual, ",", ";", "\t", "|"), key=evenness)


def delimited(lines: Iterator[str], source: str, usual: str = ",") -> Numbered:
    csv.field_size_limit(MAX_SIZE)
    top = list(itertools.islice(lines, _PEEKED_LINES))
    if any("\0" in line for line in top):
        raise InvalidInput(f"{source} holds NUL bytes, so it is not plain text. Save it as CSV UTF-8.")
    delimiter = _delimiter([line[:_PEEKED_WIDTH] for line in top], usual)
    if top and top[0].startswith(f"sep={delimiter}"):  # Excel's hint.
        top[0] = "\n"
    padded = f"{delimiter} " in next(filter(str.strip, top), "")  # As the header is typed, so are the rows.
    reader = csv.reader(itertools.chain(top, lines), delimiter=delimiter, skipinitialspace=padded, strict=True)

    def records() -> Iterator[tuple[int, list[str]]]:
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InvalidInput(
                f'{source}, line {line}: a quote is not closed ({error}). Write a quote inside a cell as "".'
            ) from None

    return under_header(records(), f"{source}, line")
