"""Each file format, as rows of JSON values."""

import itertools
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO, TextIO

import msgspec

from bakeoff_core import kubeyaml
from bakeoff_core.errors import InvalidInput
from bakeoff_core.resources.base import Json
from bakeoff_core.textfiles import text_in
from bakeoff_runners.datasets import packed
from bakeoff_runners.datasets.grids import MAX_ROWS, Numbered, delimited, require_cells


def _json_value(text: str, source: str, line: int = 1) -> Any:
    try:
        return kubeyaml.load_json(text)
    except msgspec.DecodeError as error:
        if at := re.search(r"\(byte (\d+)\)", str(error)):
            line += text.encode().count(b"\n", 0, int(at[1]))
        raise InvalidInput(
            f"{source}, line {line}: {error}. JSON has no comments, code fences, trailing commas or NaN. "
            "A .json file holds one list of rows, and a .jsonl file a whole row on each line."
        ) from None
    except RecursionError:
        raise InvalidInput(f"{source}, line {line}: {kubeyaml.TOO_DEEP}.") from None


def _listed(value: Any, source: str) -> Numbered:
    rows = value.get("cases") if isinstance(value, dict) else value
    if not isinstance(rows, list):
        raise InvalidInput(f"{source} must hold a list of rows, or a mapping with such a list under `cases`.")
    return enumerate(rows, 1)


def _json(text: TextIO, source: str) -> Numbered:
    return _listed(_json_value(text.read(), source), source)


def _json_lines(lines: TextIO, source: str) -> Numbered:
    for line, text in enumerate(map(str.strip, lines), 1):
        if text:
            yield line, _json_value(text, source, line)


def _as_typed(text: str) -> Any:
    """Only what JSON would read so is a number or a truth value: 007 and no stay text."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text)
    return None if text in ("", "~") else text


def _yaml(text: TextIO, source: str) -> Numbered:
    documents = kubeyaml.load_all(text.read(kubeyaml.MAX_SIZE + 1), source, _as_typed)
    return _listed(documents[0] if len(documents) == 1 else documents, source)


_BY_LINE: dict[str, Callable[[TextIO, str], Numbered]] = {
    "csv": delimited,
    "tsv": partial(delimited, usual="\t"),
    "jsonl": _json_lines,
    "ndjson": _json_lines,
}
_TEXT = _BY_LINE | {"json": _json, "yaml": _yaml, "yml": _yaml}
_BINARY = {"parquet": packed.parquet, "xlsx": packed.workbook}


def is_read_by_line(source: str) -> bool:
    return _suffix(source) in _BY_LINE


def _suffix(source: str) -> str:
    return source.rpartition(".")[2].lower()


class Rows(msgspec.Struct):
    """A table, and where each row came from."""

    source: str
    unit: str
    numbers: Sequence[int]
    rows: list[Json]

    def columns(self) -> list[str]:
        """A row that lacks one is given it, so rows with names of their own would fill a huge table."""
        names = list({name: None for row in self.rows for name in row})
        require_cells(len(names) * len(self.rows), f"{self.source}, with {len(names):,} columns,")
        return names

    def place(self, index: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[index]}"


def parse_rows(file: BinaryIO, source: str, encoding: str | None = None) -> Rows:
    """The format goes by the end of `source`."""
    if (suffix := _suffix(source)) in _TEXT:
        with text_in(file, source, encoding) as text:
            return _collected(_TEXT[suffix](text, source), source)
    if suffix in _BINARY:
        return _collected(_BINARY[suffix](file, source), source)
    raise InvalidInput(f"{source}: the name must end in one of .{', .'.join([*_TEXT, *_BINARY])}.")


def _collected(numbered: Numbered, source: str) -> Rows:
    unit = "line" if is_read_by_line(source) else "row"
    numbers, rows = [], []
    for number, row in itertools.islice(numbered, MAX_ROWS + 1):
        if not isinstance(row, dict):
            raise InvalidInput(f"{source}, {unit} {number}: a row must map columns to values.")
        numbers.append(number)
        rows.append(row)
    if len(rows) > MAX_ROWS:
        raise InvalidInput(f"{source} is over the limit of {MAX_ROWS:,} rows. Split it.")
    return Rows(source, unit, numbers, rows)
