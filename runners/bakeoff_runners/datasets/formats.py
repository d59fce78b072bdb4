"""Each file format, as rows of JSON values."""

import csv
import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from bakeoff_core import kubeyaml
from bakeoff_core.digests import whole_floats_as_ints
from bakeoff_core.errors import InvalidInput
from bakeoff_core.resources.base import Json
from bakeoff_core.textfiles import MIB, decode, require_size
from bakeoff_runners.datasets.sources import optional

MAX_SIZE = 1024 * MIB
MAX_ROWS = 2_000_000
MAX_CELLS = 50_000_000
_PEEK = 20  # Rows in which to find the delimiter and the header.

Numbered = Iterator[tuple[int, Any]]  # Each row, after the number that a person finds it by.


def _blank(cells: Sequence[Any]) -> bool:
    return not any(cell.strip() if isinstance(cell, str) else True for cell in cells)


def _under_header(records: Iterable[tuple[int, Sequence[Any]]], where: str) -> Numbered:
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
    unnamed = [index for index, name in enumerate(names) if not name and index]  # The first may be pandas' index.
    for line, cells in itertools.chain(top[start + 1 :], records):
        if len(cells) != len(names) and not _blank([*cells[len(names) :], *names[len(cells) :]]):
            raise InvalidInput(
                f"{where} {line}: {len(cells)} cells, but the header has {len(names)}. "
                "Quote a cell that holds the delimiter, and delete any title, note or code fence around the table."
            )
        if unnamed and not _blank([cells[index] for index in unnamed if index < len(cells)]):
            raise InvalidInput(f"{where} {line}: a cell is under no header. Name its column, or delete any title.")
        row = dict(zip(names, cells, strict=False))
        row.pop("", None)
        yield line, row


def _is_title(top: Sequence[tuple[int, Sequence[Any]]], start: int, filled: Sequence[int]) -> bool:
    """An empty row must part it from the header; otherwise it could be the header of a table of one column."""
    return top[start][0] > top[start - 1][0] + 1 and filled[start] == max(filled) and start + 1 < len(top)


def _lines(text: str) -> Iterator[str]:
    """A StringIO would hold four bytes for each character."""
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")


def _delimiter(text: str, usual: str) -> str:
    """The one that splits the most of the first rows evenly, the header among them."""

    def evenness(delimiter: str) -> int:
        records = itertools.islice(csv.reader(io.StringIO(text[:MIB], newline=""), delimiter=delimiter), _PEEK)
        widths = [len(cells) for cells in records if not _blank(cells)]
        width, count = Counter(widths).most_common(1)[0] if widths else (0, 0)
        in_header = bool(widths) and widths[0] > 1
        return in_header * _PEEK + (count if width > 1 and (in_header or count > len(widths) / 2) else 0)

    return max((usual, ",", ";", "\t", "|"), key=evenness)


def _delimited(data: bytes, source: str, usual: str = ",") -> Numbered:
    text = decode(data, source)
    if "\0" in text:
        raise InvalidInput(f"{source} holds NUL bytes, so it is not plain text. Save it as CSV UTF-8.")
    csv.field_size_limit(MAX_SIZE)
    delimiter = _delimiter(text, usual)
    padded = f"{delimiter} " in text[:MIB].lstrip().partition("\n")[0]  # As the header is typed, so are the rows.
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=padded, strict=True)

    def records() -> Iterator[tuple[int, list[str]]]:
        line = 1
        try:
            for cells in reader:
                if line > 1 or not text.startswith(f"sep={delimiter}"):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InvalidInput(
                f'{source}, line {line}: a quote is not closed ({error}). Write a quote inside a cell as "".'
            ) from None

    return _under_header(records(), f"{source}, line")


def _json_value(text: str, source: str, line: int = 1) -> Any:
    try:
        value = msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        if at := re.search(r"\(byte (\d+)\)", str(error)):
            line += text.encode().count(b"\n", 0, int(at[1]))
        raise InvalidInput(
            f"{source}, line {line}: {error}. JSON has no comments, code fences, trailing commas or NaN. "
            "A .json file holds one list of rows, and a .jsonl file a whole row on each line."
        ) from None
    except RecursionError:
        raise InvalidInput(f"{source}, line {line}: {kubeyaml.TOO_DEEP}.") from None
    if text.count("[") + text.count("{") > kubeyaml.MAX_DEPTH and not kubeyaml.nests_within(value):
        raise InvalidInput(f"{source}, line {line}: {kubeyaml.TOO_DEEP}.")
    return value


def _listed(value: Any, source: str) -> Numbered:
    rows = value.get("cases") if isinstance(value, dict) else value
    if not isinstance(rows, list):
        raise InvalidInput(f"{source} must hold a list of rows, or a mapping with such a list under `cases`.")
    return enumerate(rows, 1)


def _json(data: bytes, source: str) -> Numbered:
    return _listed(_json_value(decode(data, source), source), source)


def _json_lines(data: bytes, source: str) -> Numbered:
    for line, text in enumerate(_lines(decode(data, source)), 1):
        if text.strip():
            yield line, _json_value(text.strip(), source, line)


def _as_typed(text: str) -> Any:
    """Only what JSON would read so is a number or a truth value: 007 and no stay text."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text)
    return None if text in ("", "~") else text


def _yaml(data: bytes, source: str) -> Numbered:
    documents = kubeyaml.load_all(decode(data, source), source, _as_typed)
    return _listed(documents[0] if len(documents) == 1 else documents, source)


def _as_json(value: Any) -> Any:
    """Dates and decimals become text, bytes base64, and NaN null."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=str))


def _parquet(data: bytes, source: str) -> Numbered:
    arrow, parquet = optional("pyarrow", "files", source), optional("pyarrow.parquet", "files", source)
    try:
        file = parquet.ParquetFile(arrow.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        require_size(sum(group.total_byte_size for group in groups), MAX_SIZE, f"{source}, unpacked,")
        yield from enumerate((row for batch in file.iter_batches() for row in _as_json(batch.to_pylist())), 1)
    except (arrow.ArrowException, OSError) as error:
        raise InvalidInput(f"{source} cannot be read as Parquet: {error}") from None


def _require_small_workbook(archive: zipfile.ZipFile, source: str) -> None:
    """calamine allocates a sheet's whole rectangle, so one stray cell far away would end the process."""
    require_size(sum(part.file_size for part in archive.infolist()), MAX_SIZE, f"{source}, unpacked,")
    for part in archive.infolist():
        with archive.open(part) as file:
            corner = re.search(r'dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"', file.read(4096).decode("latin-1"))
        if corner:
            columns = sum(26**place * (ord(letter) - ord("A") + 1) for place, letter in enumerate(corner[1][::-1]))
            if columns * int(corner[2]) > MAX_CELLS:
                raise InvalidInput(
                    f"{source} reaches to cell {corner[1]}{corner[2]}, over the limit of {MAX_CELLS:,} cells. "
                    "Delete the rows and columns outside the table."
                )


def _workbook(data: bytes, source: str) -> Numbered:
    calamine = optional("python_calamine", "files", source)
    try:
        _require_small_workbook(zipfile.ZipFile(io.BytesIO(data)), source)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = (each.name for each in book.sheets_metadata if each.visible == calamine.SheetVisibleEnum.Visible)
        sheets = [sheet for name in names if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height]
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InvalidInput(
            f"{source} cannot be read as a workbook: {error}. Save it as xlsx, with no password."
        ) from None
    if len(sheets) > 1:
        listed = ", ".join(repr(sheet.name) for sheet in sheets)
        raise InvalidInput(f"{source} has the sheets {listed}. Hide or delete all but the one with the rows.")
    cells = sheets[0].to_python(skip_empty_area=False) if sheets else []
    return _under_header(enumerate(whole_floats_as_ints(_as_json(cells)), 1), f"{source}, row")


# By suffix: the reader, and what its numbers count.
_FORMATS: dict[str, tuple[Callable[[bytes, str], Numbered], str]] = {
    "csv": (_delimited, "line"),
    "tsv": (lambda data, source: _delimited(data, source, "\t"), "line"),
    "json": (_json, "row"),
    **dict.fromkeys(("jsonl", "ndjson"), (_json_lines, "line")),
    **dict.fromkeys(("yaml", "yml"), (_yaml, "row")),
    "parquet": (_parquet, "row"),
    "xlsx": (_workbook, "row"),
}


class Rows(msgspec.Struct):
    """A table, and where each row came from."""

    source: str
    unit: str
    numbers: Sequence[int]
    rows: list[Json]

    def place(self, index: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[index]}"


def parse_rows(data: bytes, source: str) -> Rows:
    """The format goes by the end of `source`."""
    suffix = source.rpartition(".")[2].lower()
    if suffix not in _FORMATS:
        raise InvalidInput(f"{source}: the name must end in one of .{', .'.join(_FORMATS)}.")
    reader, unit = _FORMATS[suffix]
    numbers, rows = [], []
    for number, row in itertools.islice(reader(data, source), MAX_ROWS + 1):
        if not isinstance(row, dict):
            raise InvalidInput(f"{source}, {unit} {number}: a row must map columns to values.")
        numbers.append(number)
        rows.append(row)
    if len(rows) > MAX_ROWS:
        raise InvalidInput(f"{source} is over the limit of {MAX_ROWS:,} rows. Split it.")
    return Rows(source, unit, numbers, rows)
