"""Files as people save them. Their text is UTF-8, or UTF-16 as Windows writes it.

A code page is never guessed: they cannot be told apart in a short file, and a wrong guess changes the text unseen.
"""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from json import detect_encoding
from pathlib import Path
from typing import BinaryIO, TextIO

from bakeoff_core.errors import InvalidInput, suggest

MIB = 2**20
_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # A byte-order mark outranks an `encoding` that was named.
_IN_A_POD = "A runner has only the files that `files` lists. `bakeoff apply` packs local files and lists them there."


class RowError(InvalidInput):
    """A fault on one line or row, which a lenient reader can leave out."""

    def __init__(self, source: str, line: int, problem: str, unit: str = "line") -> None:
        super().__init__(f"{source}, {unit} {line}: {problem}")
        self.line = line


def _how_to_find(name: str, folder: Path) -> str:
    """The end of a message about a file that is not in this folder."""
    neighbours = [each.name for each in folder.glob("*") if not each.name.startswith(".")]
    # A pod that was given no files works in the root folder.
    nearby = suggest(name, neighbours) if neighbours and folder.resolve() != Path("/") else ""
    return f"{nearby} {packing_advice()}".strip()


def packing_advice() -> str:
    """For a file or a module that a runner's pod lacks. Elsewhere it is empty."""
    return _IN_A_POD if "BAKEOFF_API" in os.environ else ""


@contextmanager
def opened(path: Path, limit: int) -> Iterator[BinaryIO]:
    """A regular file of at most `limit` bytes."""
    try:
        if not path.exists():
            raise InvalidInput(f"{path}: there is no such file. {_how_to_find(path.name, path.parent)}".strip())
        if not path.is_file():
            raise InvalidInput(f"{path} is a {'folder' if path.is_dir() else 'special file'}. Name a regular file.")
        require_size(path.stat().st_size, limit, str(path))
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None


def read_bytes(path: Path, limit: int) -> bytes:
    with opened(path, limit) as file:
        return file.read()


def require_size(size: int, limit: int, source: str) -> None:
    if size > limit:
        raise InvalidInput(f"{source} is over the limit of {limit // MIB:,} MiB. Make it smaller.")


@contextmanager
def text_in(file: BinaryIO, source: str, encoding: str | None = None) -> Iterator[TextIO]:
    """Its text, without a byte-order mark, and with its own line endings."""
    seen = detect_encoding(file.read(4))
    encoding = encoding if encoding and seen not in _MARKED else seen
    file.seek(0)
    with io.TextIOWrapper(file, encoding, newline="") as text:
        try:
            yield text
        except UnicodeDecodeError as error:
            at = file.tell() - len(error.object) + error.start
            file.seek(0)
            before = file.read(at)
            line = before.count(b"\n") + 1
            shown = (before[-20:].rpartition(b"\n")[2] + file.readline(10).rstrip()).decode(errors="replace")
            problem = (
                f"{shown!r} is not {encoding.removesuffix('-sig').upper()}. Save the file as UTF-8 (in Excel, as "
                "CSV UTF-8). For a dataset, `encoding` or --encoding may name another."
            )
            raise RowError(source, line, problem) from None
        except UnicodeError as error:
            raise InvalidInput(f"{source} is not {encoding}: {error}. Name the `encoding` that it has.") from None


def decode(data: bytes, source: str) -> str:
    with text_in(io.BytesIO(data), source) as text:
        return text.read()
