"""gzip and Parquet. A small file can unpack to any size, so that is checked first."""

from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import msgspec

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.dataset import TableSource
from bakeoff_core.textfiles import MIB, require_size
from bakeoff_runners.datasets.grids import MAX_SIZE, Numbered, require_cells
from bakeoff_runners.datasets.sources import optional

_PARQUET_BATCH = 64
_GZIP_MARK = b"\x1f\x8b"


def require_unpacked(size: int, source: str) -> None:
    require_size(size, MAX_SIZE, f"{source}, unpacked,")


def without_gzip(file: BinaryIO, source: str) -> BinaryIO:
    """Tells gzip by its content, as a browser or a server may unpack a download and keep its name."""
    is_gzip = file.read(len(_GZIP_MARK)) == _GZIP_MARK
    file.seek(0)
    if not is_gzip:
        return file
    import gzip
    import zlib

    unpacked = gzip.GzipFile(fileobj=file, mode="rb")
    try:
        while unpacked.read(MIB):
            require_unpacked(unpacked.tell(), source)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInput(f"{source} is damaged or cut short: {error}. Download or pack it again.") from None
    unpacked.seek(0)
    return cast(BinaryIO, unpacked)


def as_json(value: Any) -> Any:
    """Dates and decimals become text, bytes base64, and NaN null."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=str))


def parquet(file: BinaryIO, source: str, _: TableSource) -> Numbered:
    arrow, reader = optional("pyarrow", "files", source), optional("pyarrow.parquet", "files", source)

    def rows() -> Iterator[Any]:
        table, unpacked = reader.ParquetFile(file), 0
        groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
        require_cells(sum(group.column(at).num_values for group in groups for at in range(group.num_columns)), source)
        require_unpacked(sum(group.total_byte_size for group in groups), source)
        for batch in table.iter_batches(_PARQUET_BATCH, use_threads=False):
            unpacked += batch.nbytes  # The file's own figure counts a repeated text once.
            require_unpacked(unpacked, source)
            yield from as_json(batch.to_pylist())

    try:
        yield from enumerate(rows(), 1)
    except InvalidInput:
        raise
    except (arrow.ArrowException, OSError, ValueError, OverflowError, TypeError) as error:
        raise InvalidInput(f"{source} cannot be read as Parquet: {error}") from None
