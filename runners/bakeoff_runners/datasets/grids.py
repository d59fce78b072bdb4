"""Tables with a header, as people lay them out in a CSV file or a sheet, and how large any table may be."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bakeoff_core.errors import InvalidInput
from bakeoff_core.textfiles import MIB, RowError
from bakeoff_runners.datasets.names import is_usual

MAX_SIZE = 1024 * MIB
MAX_ROWS = 2_000_000
MAX_CELLS = 50_000_000
PEEK = 20  # Rows in which to find the delimiter and the header.

Numbered = Iterator[tuple[int, Any]]  # The line or row number of each row, and the row.
Record = tuple[int, Sequence[Any]]

# #NAME? is left to the check of the answers: MMLU has it among its wrong options.
_ERRORS = frozenset(("#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"))
_TOTAL = re.compile(r"(grand |sub-?)?totals?( \(.*\)| rows)?:?|(sum|average|mean|count|summe|gesamt|合计|合計):?", re.I)
_FIGURE = re.compile(r"[-+(]?[$€£]?[\d.,' ]*[%€)]?( rows| items| cases)?|=.*")
_UNIT = re.compile(r"\(.{1,20}\)|\[[^\"',]{1,20}\]|[-%$€£]|units?|text|string|number|usd|eur|kg|ms|s", re.I)
_IF_A_CASE = "If it is a case, save the rows as JSONL."


class NoHeader(InvalidInput):
    """The first row is a case."""

    def __init__(self, place: str, rows: Sequence[Sequence[Any]]) -> None:
        super().__init__(
            f"{place} looks like a case, not a header. Name the columns with `columns`, or --columns. "
            "If it is the header, give its own names there."
        )
        self.rows = rows


def require_cells(cells: int, source: str) -> None:
    if cells > MAX_CELLS:
        raise InvalidInput(f"{source} is over the limit of {MAX_CELLS:,} cells. Keep fewer rows or columns.")


def blank(cells: Sequence[Any]) -> bool:
    return not any(cell.strip() if isinstance(cell, str) else True for cell in cells)


def _texts(cells: Sequence[Any]) -> list[str]:
    return [str(cell).strip() for cell in cells]


def under_header(records: Iterable[Record], source: str, unit: str, columns: Sequence[str] | None) -> Numbered:
    """Passes over empty rows, titles and repeats of the header. `columns` takes the place of a header."""
    records = (record for record in records if not blank(record[1]))
    top = list(itertools.islice(records, PEEK))
    if not top:
        return
    top = top[_titles(top, headed=not columns) :]
    if columns:
        names = list(columns)
        body = top[1:] if _is_header(top[0][1], names) else top
    else:
        names, body = _header(top, f"{source}, {unit} {top[0][0]}"), top[1:]
    if len(body) > 1 and _is_units(body[0][1]) and not any(_is_units(cells) for _, cells in body[1:]):
        raise InvalidInput(f"{source}, {unit} {body[0][0]} looks like a row of units. Delete it. {_IF_A_CASE}")
    width, named = len(names), max(index for index, name in enumerate(names) if name) + 1
    unnamed = [index for index in range(1, named) if not names[index]]  # The first may be pandas' index.
    for line, cells in itertools.chain(body, records):
        if len(cells) < named or (len(cells) > width and not blank(cells[width:])):
            problem = (
                f"{len(cells)} cells, but {'`columns`' if columns else 'the header'} has {width}. "
                "Quote a cell that holds the delimiter, and delete any title, note or code fence around the table."
            )
            raise RowError(source, line, problem, unit)
        if (unnamed or named < width) and not blank([*(cells[index] for index in unnamed), *cells[named:]]):
            raise RowError(source, line, "a cell is under no header. Name its column, or delete any title.", unit)
        if named > 1 and _is_header(cells, names):
            continue
        if fault := _spreadsheet_fault(cells):
            raise RowError(source, line, f"{fault} {_IF_A_CASE}", unit)
        row = dict(zip(names, cells, strict=False))
        row.pop("", None)
        yield line, row


def _header(top: Sequence[Record], place: str) -> list[str]:
    names = _texts(top[0][1])
    below = [cells for _, cells in top[1:] if not _is_header(cells, names)]
    recurs = any(name and name == cell for cells in below for name, cell in zip(names, _texts(cells), strict=False))
    if recurs and len(names) > 1 and sum(map(is_usual, names)) < len(names) / 4:
        raise NoHeader(place, [cells for _, cells in top])
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InvalidInput(
                f"{place}: {count} columns are named {name!r}. Give each its own name. "
                "If the file has no header, name the columns with `columns`, or --columns."
            )
    return names


def _is_header(cells: Sequence[Any], names: Sequence[str]) -> bool:
    # Files that were joined end to end keep their byte-order marks.
    pairs = zip(cells, names, strict=False)
    return all(str(cell).strip("\ufeff \t").casefold() == name.casefold() for cell, name in pairs)


def _titles(top: Sequence[Record], *, headed: bool) -> int:
    """How many rows are titles: lone cells above a full row. A lone cell could also head a table of one column."""
    filled = [sum(cell != "" for cell in cells) for _, cells in top]
    start = next((index for index, count in enumerate(filled) if count > 1), 0)
    if not start or filled[start] < max(filled) or start + 1 == len(top):
        return 0
    if top[start][0] > top[start - 1][0] + 1:  # An empty row lies between the title and the table.
        return start
    title, names = "".join(_texts(top[0][1])), _texts(top[start][1])
    are_names = all(len(name.split()) <= 4 and not name.endswith((".", "?", "!")) for name in names)
    is_title = any(map(is_usual, names)) or (" " in title and not is_usual(title))
    return start if headed and are_names and is_title else 0


def _is_units(cells: Sequence[Any]) -> bool:
    return len(cells) > 1 and all(_UNIT.fullmatch(text) for text in _texts(cells) if text)


def _spreadsheet_fault(cells: Sequence[Any]) -> str | None:
    """A spreadsheet adds errors and totals to its rows, and those are no cases."""
    if not _ERRORS.isdisjoint(cells):
        error = next(cell for cell in cells if cell in _ERRORS)
        return f"{error} is a spreadsheet's error. Correct it or clear it."
    first = next(cell for cell in cells if cell != "")
    if isinstance(first, str) and _TOTAL.fullmatch(first.strip()) and len(cells) > 1:
        others = [text for text in _texts(cells) if text][1:]
        if all(map(_FIGURE.fullmatch, others)):
            return f"{first!r} looks like a row of totals. Delete it."
    return None
