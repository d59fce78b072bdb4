"""Each file format, as rows of JSON values."""

import itertools
import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, BinaryIO, NamedTuple, TextIO

import msgspec

from bakeoff_core import kubeyaml
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.dataset import TableSource
from bakeoff_core.textfiles import RowError, text_in
from bakeoff_runners.datasets import nesting, packed
from bakeoff_runners.datasets.delimited import delimited
from bakeoff_runners.datasets.grids import MAX_ROWS, Numbered, require_cells

_SECOND_OBJECT = re.compile(r"\s*\{.*\}\s*\n\s*\{")


def _json_value(text: str, source: str, line: int = 1) -> Any:
    try:
        return kubeyaml.load_json(text)
    except msgspec.DecodeError as error:
        if at := re.search(r"\(byte (\d+)\)", str(error)):
            line += text.encode().count(b"\n", 0, int(at[1]))
        problem = (
            f"{error}. JSON has no comments, code fences, trailing commas or NaN. "
            "A .json file holds one list of rows, and a .jsonl file a whole row on each line."
        )
        raise RowError(source, line, problem) from None
    except RecursionError:
        raise RowError(source, line, f"{kubeyaml.TOO_DEEP}.") from None


def _listed(document: Any, source: str, table: TableSource) -> Numbered:
    path = nesting.only_list(document, source) if table.rows is None else table.rows
    return enumerate(nesting.rows_in(document, path, lambda problem: InvalidInput(f"{source}: {problem}")), 1)


def _json(text: TextIO, source: str, table: TableSource) -> Numbered:
    whole = text.read()
    if _SECOND_OBJECT.match(whole):  # JSONL is often published under this name.
        text.seek(0)
        return _json_lines(text, source, table)
    return _listed(_json_value(whole, source), source, table)


def _json_lines(lines: TextIO, source: str, table: TableSource) -> Numbered:
    for line, text in enumerate(map(str.strip, lines), 1):
        if text and table.rows:
            for row in nesting.rows_in([_json_value(text, source, line)], table.rows, partial(RowError, source, line)):
                yield line, row
        elif text:
            yield line, _json_value(text, source, line)


def _as_typed(text: str) -> Any:
    """Only what JSON would read so is a number or a truth value: 007 and no stay text."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text)
    return None if text in ("", "~") else text


def _yaml(text: TextIO, source: str, table: TableSource) -> Numbered:
    documents = kubeyaml.load_all(text.read(kubeyaml.MAX_SIZE + 1), source, _as_typed)
    return _listed(documents[0] if len(documents) == 1 else documents, source, table)


def _xlsx(file: BinaryIO, source: str, table: TableSource) -> Numbered:
    from bakeoff_runners.datasets import workbooks  # It imports zipfile and xml, which no other format needs.

    return workbooks.rows(file, source, table)


class _Format(NamedTuple):
    read: Callable[[Any, str, TableSource], Numbered]
    settings: tuple[str, ...]  # Which of `columns`, `rows` and `sheet` apply.
    unit: str = "row"
    is_text: bool = True


_FORMATS = {
    "csv": _Format(delimited, ("columns",), "line"),
    "tsv": _Format(partial(delimited, usual="\t"), ("columns",), "line"),
    **dict.fromkeys(("jsonl", "ndjson"), _Format(_json_lines, ("rows",), "line")),
    "json": _Format(_json, ("rows",)),
    **dict.fromkeys(("yaml", "yml"), _Format(_yaml, ("rows",))),
    "parquet": _Format(packed.parquet, (), is_text=False),
    "xlsx": _Format(_xlsx, ("columns", "sheet"), is_text=False),
}


def format_of(source: str) -> _Format:
    """The format that the file's extension names."""
    suffix = source.lower().removesuffix(".gz").rpartition(".")[2]
    if suffix not in _FORMATS:
        raise InvalidInput(f"{source}: the name must end in one of .{', .'.join(_FORMATS)}, with or without .gz.")
    return _FORMATS[suffix]


class LocatedRows(msgspec.Struct):
    """A table, and where each row came from."""

    source: str
    unit: str
    numbers: Sequence[int]
    rows: list[Json]

    def columns(self) -> list[str]:
        """The names in any row. Each row is later given every column, so the size of the full table is checked."""
        names = list({name: None for row in self.rows for name in row})
        require_cells(len(names) * len(self.rows), f"{self.source}, with {len(names):,} columns,")
        return names

    def place(self, index: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[index]}"


def parse_rows(file: BinaryIO, source: str, table: TableSource) -> LocatedRows:
    format_ = format_of(source)
    for setting in ("columns", "rows", "sheet"):
        if getattr(table, setting) is not None and setting not in format_.settings:
            raise InvalidInput(f"{source}: `{setting}` does not apply to this kind of file. Remove it.")
    file = packed.without_gzip(file, source)
    numbers, rows = [], []
    with text_in(file, source, table.encoding) if format_.is_text else nullcontext(file) as content:
        for number, row in itertools.islice(format_.read(content, source, table), MAX_ROWS + 1):
            if not isinstance(row, dict):
                raise RowError(source, number, "a row must map columns to values.", format_.unit)
            numbers.append(number)
            rows.append(row)
    if len(rows) > MAX_ROWS:
        raise InvalidInput(f"{source} is over the limit of {MAX_ROWS:,} rows. Split it.")
    return LocatedRows(source, format_.unit, numbers, rows)
