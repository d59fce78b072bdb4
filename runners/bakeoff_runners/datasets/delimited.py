"""The rows of a CSV or TSV file."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.dataset import TableSource
from bakeoff_core.textfiles import RowError
from bakeoff_runners.datasets.grids import MAX_SIZE, PEEK, Numbered, blank, under_header

_PEEKED_LINES, _PEEKED_WIDTH = 200, 50_000
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def _has_stray_quotes(lines: Iterable[str]) -> bool:
    """Whether each line of a TSV is a whole row, with a quote that opens a cell and does not close it.

    Many programs write TSV with no quoting. To read such a quote as CSV does would join rows.
    """
    widths: set[int] = set()
    stray = False
    for line in filter(str.strip, lines):
        cells = line.rstrip("\r\n").split("\t")
        if widths or len(cells) > 1:  # Above that is a title.
            widths.add(len(cells))
        stray = stray or any(cell.startswith('"') and not _QUOTED.fullmatch(cell) for cell in cells)
    return stray and len(widths) == 1


def _delimiter(top: Sequence[str], usual: str) -> str:
    """The delimiter that splits the header, and gives the most of the first rows the same number of cells."""

    def evenness(delimiter: str) -> int:
        records = itertools.islice(csv.reader(top, delimiter=delimiter), PEEK)
        widths = [len(cells) for cells in records if not blank(cells)]
        width, count = Counter(widths).most_common(1)[0] if widths else (0, 0)
        in_header = bool(widths) and widths[0] > 1
        is_even = width > 1 and (in_header or count > len(widths) / 2)
        return in_header * PEEK + (count if is_even else 0)

    return max((usual, ",", ";", "\t", "|"), key=evenness)


def delimited(lines: TextIO, source: str, table: TableSource, usual: str = ",") -> Numbered:
    csv.field_size_limit(MAX_SIZE)
    top = list(itertools.islice(lines, _PEEKED_LINES))
    if any("\0" in line for line in top):
        raise InvalidInput(f"{source} holds NUL bytes, so it is not plain text. Save it as CSV UTF-8.")
    delimiter = _delimiter([line[:_PEEKED_WIDTH] for line in top], usual)
    unquoted = False
    if delimiter == "\t":
        unquoted = _has_stray_quotes(itertools.chain(top, lines))
        lines.seek(0)
        top = list(itertools.islice(lines, _PEEKED_LINES))
    if top and top[0].startswith(f"sep={delimiter}"):  # Excel's hint.
        top[0] = "\n"
    first = next(filter(str.strip, top), "")
    # If the header has a space after each delimiter, the rows are taken to have one too.
    padded = f"{delimiter} " in _QUOTED.sub("", first)
    reader = csv.reader(
        itertools.chain(top, lines),
        delimiter=delimiter,
        skipinitialspace=padded,
        quoting=csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL,
        strict=True,
    )

    def records() -> Iterator[tuple[int, list[str]]]:
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            problem = f'a quote is not closed ({error}). Write a quote inside a cell as "".'
            raise RowError(source, line, problem) from None

    return under_header(records(), source, "line", table.columns)
