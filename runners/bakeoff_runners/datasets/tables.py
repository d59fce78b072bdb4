"""Rows from wherever a manifest says they are."""

import hashlib
from pathlib import Path

from bakeoff_core.errors import InvalidInput
from bakeoff_core.resources.base import Json
from bakeoff_core.resources.dataset import Table
from bakeoff_core.textfiles import read_bytes
from bakeoff_runners.datasets.formats import MAX_SIZE, Rows, parse_rows
from bakeoff_runners.datasets.sources import download, public


def locate_rows(table: Table, folder: Path) -> Rows:
    if table.cases is not None:
        return Rows("cases", "row", range(1, len(table.cases) + 1), [dict(row) for row in table.cases])
    if table.url:
        source, data = public(table.url), download(table.url, MAX_SIZE)
    else:
        assert table.path is not None, "traffic is not read from a file"
        source, data = str(folder / table.path), read_bytes(folder / table.path, MAX_SIZE)
    if table.sha256 and (found := hashlib.sha256(data).hexdigest()) != table.sha256.lower():
        raise InvalidInput(
            f"{source} has the sha256 {found}, not {table.sha256}. If it was meant to change, update it."
        )
    return parse_rows(data, source)


def read_table(table: Table, folder: Path) -> list[Json]:
    return locate_rows(table, folder).rows


def read_file(path: Path | str) -> list[Json]:
    return read_table(Table(path=str(path)), Path())
