"""Rows from wherever a manifest says they are."""

import hashlib
import io
from pathlib import Path
from typing import BinaryIO

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.dataset import TableSource
from bakeoff_core.textfiles import opened
from bakeoff_llm.faults import Fatal
from bakeoff_llm.variables import filled_url
from bakeoff_runners.datasets.formats import LocatedRows, parse_rows
from bakeoff_runners.datasets.grids import MAX_SIZE
from bakeoff_runners.datasets.sources import download, public


def locate_rows(table: TableSource, folder: Path) -> LocatedRows:
    if table.cases is not None:
        return LocatedRows("cases", "row", range(1, len(table.cases) + 1), [dict(row) for row in table.cases])
    if table.url:
        return _checked_rows(io.BytesIO(download(_filled(table.url), MAX_SIZE)), public(table.url), table)
    assert table.path is not None, "traffic is not read from a file"
    with opened(folder / table.path, MAX_SIZE) as file:
        return _checked_rows(file, str(folder / table.path), table)


def _filled(url: str) -> str:
    """Only a manifest's own URL may name variables. One in a cell could send them anywhere."""
    try:
        return filled_url(url)
    except Fatal as error:
        raise InvalidInput(f"{public(url)}: {error}") from None


def _checked_rows(file: BinaryIO, source: str, table: TableSource) -> LocatedRows:
    if table.sha256:
        found = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        if found != table.sha256.lower():
            raise InvalidInput(
                f"{source} has the sha256 {found}, not {table.sha256}. If it was meant to change, update it."
            )
        file.seek(0)
    return parse_rows(file, source, table)


def read_table(table: TableSource, folder: Path) -> list[Json]:
    return locate_rows(table, folder).rows
