"""Reads the file that `plan` or `profile` is given, and finds the settings that a manifest needs to read it too."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.dataset import TableSource
from bakeoff_core.spec.manifests import parse
from bakeoff_core.textfiles import RowError, opened, text_in
from bakeoff_runners.datasets import names, nesting
from bakeoff_runners.datasets.formats import LocatedRows, format_of, parse_rows
from bakeoff_runners.datasets.grids import MAX_SIZE, PEEK, NoHeader
from bakeoff_runners.datasets.packed import without_gzip
from bakeoff_runners.datasets.sources import SCHEMES
from bakeoff_runners.datasets.tables import locate_rows

_MOST_MALFORMED = 20
_WORDS_IN_A_SENTENCE = 5


class Reading(NamedTuple):
    source: TableSource
    table: LocatedRows
    notes: list[str]
    malformed: list[str]


def source_of(data: str, columns: str | None = None, **settings: str | None) -> TableSource:
    """From the command line."""
    listed = None if columns is None else [name.strip() for name in columns.split(",")]
    given = {"url" if data.startswith(SCHEMES) else "path": data, "columns": listed, **settings}
    return parse(TableSource, {name: value for name, value in given.items() if value is not None}, "the options")


def read(source: TableSource, is_named: Callable[[str], bool], *, lenient: bool = False) -> Reading:
    """`is_named` says whether the user has spoken of a column. If `lenient`, malformed rows are listed and left out."""
    notes = []

    def load(**found: Any) -> tuple[TableSource, LocatedRows, list[str]]:
        table = TableSource.model_validate(source.written() | found)
        return table, *(_leniently(table) if lenient else (locate_rows(table, Path()), []))

    try:
        source, table, malformed = load()
        if source.columns is None and "columns" in format_of(table.source).settings:
            _require_header(table, is_named)
    except NoHeader as error:
        columns = _column_names(error.rows)
        if columns is None and not lenient:
            raise
        columns = columns or [f"column{number}" for number in range(1, len(error.rows[0]) + 1)]
        notes.append(f"The file has no header, so its columns are named {', '.join(columns)}. --columns names others.")
        source, table, malformed = load(columns=columns)
    if source.rows is None and "rows" in format_of(table.source).settings and (inner := _inner_rows(table.rows)):
        top = load(rows="$")[1].rows
        outer = [] if top == table.rows else [nesting.only_list(top[0], table.source)]
        source, table, malformed = load(rows=".".join([*outer, *inner]))
        notes.append(f"The rows are taken from {source.rows}. If they are elsewhere, say where with --rows.")
    return Reading(source, table, notes, malformed)


def _leniently(source: TableSource) -> tuple[LocatedRows, list[str]]:
    data = source.path
    if data is None or format_of(data).unit != "line":
        return locate_rows(source, Path()), []
    with opened(Path(data), MAX_SIZE) as file, text_in(without_gzip(file, data), data, source.encoding) as text:
        lines = [line.encode() for line in text]
    decoded = source.model_copy(update={"encoding": "utf-8"})
    faults: dict[int, str] = {}
    while True:
        try:
            return parse_rows(io.BytesIO(b"".join(lines)), data, decoded), list(faults.values())
        except NoHeader:
            raise
        except InvalidInput as error:
            if not isinstance(error, RowError) or error.line in faults or len(faults) == _MOST_MALFORMED:
                more = ["It was read no further."] if faults else []
                raise InvalidInput("\n".join([*faults.values(), str(error), *more])) from None
            faults[error.line], lines[error.line - 1] = str(error), b"\n"


def _require_header(table: LocatedRows, is_named: Callable[[str], bool]) -> None:
    """With no manifest to name a column, weaker signs count than those that the loader goes by."""
    header = table.columns()
    if not header or any(map(is_named, header)) or sum(map(names.is_usual, header)) >= len(header) / 4:
        return
    rows = [header, *(list(row.values()) for row in table.rows[:PEEK])]
    is_sentence = any(len(name.split()) >= _WORDS_IN_A_SENTENCE or name.endswith((".", "?", "!")) for name in header)
    recurs = len(header) > 1 and any(str(row[name]).strip() == name for row in table.rows for name in header)
    if is_sentence or recurs or _is_multiple_choice(rows):
        raise NoHeader(f"{table.source}: its first row", rows)


def _is_multiple_choice(rows: Sequence[Sequence[Any]]) -> bool:
    """A question, its options, and the right one's letter."""
    letters = set(ascii_uppercase[: len(rows[0]) - 2])
    return len(rows[0]) > 3 and all(str(row[-1]).strip() in letters for row in rows)


def _column_names(rows: Sequence[Sequence[Any]]) -> list[str] | None:
    if _is_multiple_choice(rows):
        return ["question", *ascii_uppercase[: len(rows[0]) - 2], "answer"]
    if len(rows[0]) != 2:
        return None
    first, last = (sum(len(str(row[at])) for row in rows) for at in (0, -1))
    if first > 2 * last:
        return ["input", "answer"]
    repeats = len({row[0] for row in rows}) <= len(rows) / 2
    return ["answer", "input"] if repeats and last > 2 * first else None


def _inner_rows(rows: Sequence[dict[str, Any]]) -> list[str]:
    """The keys that lead from rows with no answers down to rows that have them, as in SQuAD."""
    if not rows or any(map(names.answer_rank, rows[0])):
        return []
    lists = [name for name, cell in rows[0].items() if nesting.is_rows(cell)]
    if len(lists) != 1 or not all(isinstance(row.get(lists[0]), list) for row in rows):
        return []
    inner = rows[0][lists[0]]
    if any(map(names.answer_rank, inner[0])):
        return lists if not {"question", "input", "query", "prompt"}.isdisjoint(inner[0]) else []
    deeper = _inner_rows(inner)
    return [*lists, *deeper] if deeper else []
