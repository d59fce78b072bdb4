"""Files as people save them."""

from contextlib import suppress
from pathlib import Path

from bakeoff_core.errors import InvalidInput, suggest

MIB = 2**20
# Other code pages cannot be told from Windows-1252 in a short file, and a wrong guess would change the text unseen.
_ENCODINGS = ["utf_16", "utf_32", "cp1252"]


def read_bytes(path: Path, limit: int) -> bytes:
    """A regular file's content, of at most `limit` bytes."""
    try:
        if not path.exists():
            neighbours = [each.name for each in path.parent.glob("*") if not each.name.startswith(".")]
            raise InvalidInput(
                f"{path}: there is no such file. {suggest(path.name, neighbours) if neighbours else ''}".strip()
            )
        if not path.is_file():
            raise InvalidInput(f"{path} is a {'folder' if path.is_dir() else 'special file'}. Name a regular file.")
        require_size(path.stat().st_size, limit, str(path))
        return path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None


def require_size(size: int, limit: int, source: str) -> None:
    if size > limit:
        raise InvalidInput(f"{source} is over the limit of {limit // MIB:,} MiB. Make it smaller.")


def decode(data: bytes, source: str) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252, without its byte-order mark."""
    with suppress(UnicodeDecodeError):  # Valid UTF-8 is never put to a guess: short files lose it.
        return data.decode("utf-8-sig")
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise InvalidInput(f"{source} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(match)
