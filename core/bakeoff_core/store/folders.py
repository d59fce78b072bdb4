"""The folder of a SQLite store. It holds cases and outputs, so it is kept from other users and from git."""

import os
from contextlib import suppress
from pathlib import Path

FILE_NAME = "evidence.db"
LOCKS = "locks"
LOG_NAME = f"{FILE_NAME}-wal"

_USUAL_NAME = ".bakeoff"
_FOLDERS = (LOCKS, "results")
_OWN_PATTERNS = (f"/{FILE_NAME}*", *(f"/{name}/" for name in _FOLDERS))


def is_read_only(folder: Path) -> bool:
    database = folder / FILE_NAME
    return os.access(database, os.F_OK) and not (os.access(folder, os.W_OK) and os.access(database, os.W_OK))


def prepare(folder: Path) -> None:
    """Makes the folder and an empty database, if need be. A folder that holds other things keeps its own mode."""
    folder.mkdir(parents=True, exist_ok=True)
    # Closing a file that exists would drop SQLite's locks on it. SQLite gives its log the database's mode.
    with suppress(FileExistsError):
        (folder / FILE_NAME).touch(0o600, exist_ok=False)
    whole = folder.name == _USUAL_NAME or all(map(_is_own, folder.iterdir()))
    for path in [folder, *folder.glob(f"{FILE_NAME}*")] if whole else folder.glob(f"{FILE_NAME}*"):
        with suppress(OSError):  # A volume belongs to root, and some file systems have no modes.
            path.chmod(path.stat().st_mode & ~0o077)
    with suppress(OSError):  # A store on a full disk must still open, to be pruned.
        _ignore(folder / ".gitignore", ("*",) if whole else _OWN_PATTERNS)


def _is_own(path: Path) -> bool:
    return path.name.startswith(FILE_NAME) or path.name in (*_FOLDERS, ".gitignore")


def _ignore(file: Path, patterns: tuple[str, ...]) -> None:
    text = file.read_text(errors="replace") if file.exists() else ""
    lines = text.splitlines()
    lacking = [pattern for pattern in patterns if pattern not in lines]
    if lacking and "*" not in lines:
        start = "\n" if text and not text.endswith("\n") else ""
        with file.open("a") as out:
            out.write(start + "\n".join(lacking) + "\n")
