"""Parquet and xlsx. A small file can unpack to any size, so that is checked first."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec

from bakeoff_core.digests import whole_floats_as_ints
from bakeoff_core.errors import InvalidInput
from bakeoff_core.textfiles import require_size
from bakeoff_runners.datasets.grids import MAX_CELLS, MAX_SIZE, Numbered, require_cells, under_header
from bakeoff_runners.datasets.sources import optional

_PARQUET_BATCH = 64


def _as_json(value: Any) -> Any:
    """Dates and decimals become text, bytes base64, and NaN null."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=str))


def parquet(file: BinaryIO, source: str) -> Numbered:
    arrow, reader = optional("pyarrow", "files", source), optional("pyarrow.parquet", "files", source)

    def rows() -> Iterator[Any]:
        table, unpacked = reader.ParquetFile(file), 0
        groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
        require_cells(sum(group.column(at).num_values for group in groups for at in range(group.num_columns)), source)
        require_size(sum(group.total_byte_size for group in groups), MAX_SIZE, f"{source}, unpacked,")
        for batch in table.iter_batches(_PARQUET_BATCH, use_threads=False):
            unpacked += batch.nbytes  # The file's own figure counts a repeated text once.
            require_size(unpacked, MAX_SIZE, f"{source}, unpacked,")
            yield from _as_json(batch.to_pylist())

    try:
        yield from enumerate(rows(), 1)
    except InvalidInput:
        raise
    except (arrow.ArrowException, OSError, ValueError, OverflowError, TypeError) as error:
        raise InvalidInput(f"{source} cannot be read as Parquet: {error}") from None


def _require_small_workbook(archive: zipfile.ZipFile, source: str) -> None:
    """calamine allocates a sheet's whole rectangle, and copies a shared text into each cell, or ends the process."""
    require_size(sum(part.file_size for part in archive.infolist()), MAX_SIZE, f"{source}, unpacked,")
    shared: list[int] = []
    uses: Counter[bytes] = Counter()
    for xml in map(archive.read, archive.infolist()):
        shared = shared or [len(text) for text in re.split(rb"<(?:\w{1,9}:)?si\b", xml)[1:]]
        uses.update(re.findall(rb't="s"[^>]{0,99}>\s*<[\w:]{1,12}>(\d{1,10})<', xml))
        columns = set(re.findall(rb' r="([A-Z]{1,7})\d', xml))
        column = max(columns, key=lambda letters: (len(letters), letters), default=b"A")
        row = max(map(int, set(re.findall(rb' r="[A-Z]{0,7}(\d{1,10})"', xml))), default=1)
        if row * sum(26**place * (letter - ord("A") + 1) for place, letter in enumerate(column[::-1])) > MAX_CELLS:
            raise InvalidInput(
                f"{source} reaches to cell {column.decode()}{row}, over the limit of {MAX_CELLS:,} cells. "
                "Delete the rows and columns outside the table."
            )
    require_size(sum(shared[int(index)] * times for index, times in uses.items()), MAX_SIZE, f"{source}, unpacked,")


def workbook(file: BinaryIO, source: str) -> Numbered:
    calamine = optional("python_calamine", "files", source)
    try:
        _require_small_workbook(zipfile.ZipFile(file), source)
        file.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(file)
        names = (each.name for each in book.sheets_metadata if each.visible == calamine.SheetVisibleEnum.Visible)
        sheets = [sheet for name in names if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height]
        cells = sheets[0].to_python(skip_empty_area=False) if sheets else []
    except InvalidInput:
        raise
    except Exception as error:  # A damaged archive fails in zipfile, zlib or calamine, each in several ways.
        raise InvalidInput(
            f"{source} cannot be read as a workbook: {error}. Save it as xlsx, with no password."
        ) from None
    if len(sheets) > 1:
        listed = ", ".join(repr(sheet.name) for sheet in sheets)
        raise InvalidInput(f"{source} has the sheets {listed}. Hide or delete all but the one with the rows.")
    return under_header(enumerate((whole_floats_as_ints(_as_json(row)) for row in cells), 1), f"{source}, row")
