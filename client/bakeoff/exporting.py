"""Results and cases as CSV, JSONL and Parquet. Rows stream through, a page at a time."""

import csv
import io
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries.protocol import Describe, Filter, Outline, ReadCases, Reader, ReadResults, Row
from bakeoff_core.queries.references import reference_to
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import RESERVED
from bakeoff_core.wording import as_text
from bakeoff_views.report.blocks import printable

# What a spreadsheet would run, unless it is only a number.
_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?([eE][-+]?\d+)?\Z)(\s*[-=+@＝＋－＠]|[\t\r])")


@dataclass
class Sheet:
    columns: dict[str, type]  # int, float, bool, or str for all else.
    pages: Iterator[list[Json]]
    written: int = 0
    guarded: int = 0  # Cells that were changed so that they stay text.

    def counted(self) -> Iterator[list[Json]]:
        for rows in self.pages:
            self.written += len(rows)
            yield rows


def results(reader: Reader, run: str, trials: Filter) -> Sheet:
    """A row for each (Trial, case, repeat)."""
    outline = reader.ask(Describe(run))
    query = ReadResults(reference_to(outline.run), trials)
    first = reader.ask(query)  # Asked now, so that a wrong filter writes nothing.

    def pages() -> Iterator[list[Json]]:
        rows = first
        while rows:
            yield [_flat(row, outline) for row in rows]
            rows = reader.ask(msgspec.structs.replace(query, after=(rows[-1].trial, rows[-1].slot)))

    columns: dict[str, type] = {"trial": str, "variant": str, "case": str, "repeat": int}
    columns |= {f"case.{name}": str for name in outline.columns}
    columns |= {"output": str, "error": str, "missing": str, "truncated": bool}
    columns |= dict.fromkeys(RESERVED, float)
    for name in outline.metrics:
        columns |= {f"metrics.{name}": float, f"reasons.{name}": str}
    columns |= {f"predicted.{name}": str for name in outline.classifications}
    columns |= {f"measures.{name}": float for name in outline.measures}
    return Sheet(columns | {"trajectory": str, "thinking": str}, pages())


def _flat(row: Row, outline: Outline) -> Json:
    output, columns = row.output, row.case.columns
    flat: Json = {"trial": row.trial, "variant": row.variant, "case": row.case.id, "repeat": row.repeat}
    flat |= {f"case.{name}": columns.get(name) for name in outline.columns}
    flat |= {"output": output and output.value, "error": output and output.error, "missing": row.missing}
    flat["truncated"] = bool(output and output.truncated)
    flat |= {name: row.measures.get(name) for name in RESERVED}
    for name in outline.metrics:
        flat[f"metrics.{name}"], flat[f"reasons.{name}"] = row.measures.get(name), row.reasons.get(name)
    flat |= {f"predicted.{name}": row.predicted.get(name) for name in outline.classifications}
    flat |= {f"measures.{name}": row.measures.get(name) for name in outline.measures}
    flat["trajectory"] = (output and output.trajectory) or None
    flat["thinking"] = (output and output.thinking) or None
    return flat


def dataset(reader: Reader, run: str) -> Sheet:
    """A row for each case, with the columns that it came with."""
    outline = reader.ask(Describe(run))

    def pages() -> Iterator[list[Json]]:
        offset = 0
        while cases := reader.ask(ReadCases(reference_to(outline.run), offset)):
            rows = (case.columns for case in cases)
            yield [{name: row[name] for name in outline.columns if name in row} for row in rows]
            offset += len(cases)

    return Sheet(dict.fromkeys(outline.columns, str), pages())


def _jsonl(sheet: Sheet, file: BinaryIO) -> None:
    for rows in sheet.counted():
        file.write(msgspec.json.Encoder().encode_lines(rows))


def _csv(sheet: Sheet, file: BinaryIO) -> None:
    def cell(value: Any) -> Any:
        if value is None or type(value) in (int, float):
            return value
        text = as_text(value)
        if _FORMULA.match(text):
            sheet.guarded += 1
            return f"'{text}"
        return text

    # Excel takes a file for UTF-8 only if it starts with the mark. Quotes keep a cell whole where ; is the separator.
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(map(cell, sheet.columns))
    for rows in sheet.counted():
        writer.writerows([cell(row.get(name)) for name in sheet.columns] for row in rows)
    text.detach()


def _parquet(sheet: Sheet, file: BinaryIO) -> None:
    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise InvalidInput("Parquet needs the extra `files`. In a checkout: pip install '.[files]'") from None

    def cell(value: Any, kind: type) -> Any:
        return as_text(value) if kind is str and value is not None else value

    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    schema = pa.schema([(name, types[kind]) for name, kind in sheet.columns.items()])
    with parquet.ParquetWriter(file, schema) as writer:
        for rows in sheet.counted():
            columns = {name: [cell(row.get(name), kind) for row in rows] for name, kind in sheet.columns.items()}
            writer.write_table(pa.table(columns, schema))


_WRITERS: dict[str, Callable[[Sheet, BinaryIO], None]] = {"csv": _csv, "jsonl": _jsonl, "parquet": _parquet}


def format_of(path: Path | None, wanted: str | None) -> str:
    name = (wanted or (path.suffix.removeprefix(".") if path else "jsonl")).lower()
    if name not in _WRITERS:
        raise InvalidInput(f"{name!r} is not a format to export to. {suggest(name, _WRITERS)}")
    if path is None and name == "parquet":
        raise InvalidInput("Parquet needs a file. Add --to results.parquet.")
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise InvalidInput(f"--to {path} must name a file in a folder that exists.")
    return name


def write(sheet: Sheet, file_format: str, path: Path | None) -> None:
    """To standard output if there is no path. A file appears whole, or not at all."""
    writer = _WRITERS[file_format]
    if path is None:
        if sys.stdout.isatty():
            sheet.columns = {printable(name): kind for name, kind in sheet.columns.items()}
            sheet.pages = (list(map(_for_terminal, rows)) for rows in sheet.pages)
        writer(sheet, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            writer(sheet, file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _for_terminal(row: Json) -> Json:
    return {
        printable(name): printable(as_text(value)) if isinstance(value, str | list | dict) else value
        for name, value in row.items()
    }
