"""Backs up and restores the store on the operator's volume, through `kubectl exec`.

python -m bakeoff_operator.backup save >evidence.db
python -m bakeoff_operator.backup restore <evidence.db

While no operator runs, this copies a store between a folder and PostgreSQL, as `bakeoff copy-store` does:

python -m bakeoff_operator.backup copy FROM TO
"""

import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries import copying
from bakeoff_core.store import Store, StoreError
from bakeoff_core.store.folders import FILE_NAME

_STAGED = "restored.db"


def save(folder: Path, out: BinaryIO) -> None:
    with Store(folder) as store, TemporaryDirectory() as scratch:
        store.back_up(Path(scratch))
        with Path(scratch, FILE_NAME).open("rb") as copy:
            shutil.copyfileobj(copy, out)


def stage(folder: Path, given: BinaryIO) -> None:
    """Leaves a backup for the next operator, since the running one holds parts of the present store in memory."""
    with TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, FILE_NAME)
        with path.open("wb") as copy:
            shutil.copyfileobj(given, copy)
            copy.flush()
            os.fsync(copy.fileno())
        if not _is_whole(path):
            raise InvalidInput("That is not a whole backup, so nothing was changed. Did `kubectl exec` have -i?")
        with Store(scratch):  # It refuses a later release's format.
            pass
        path.replace(folder / _STAGED)


def _is_whole(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(path)) as db:
            db.execute("SELECT version_num FROM alembic_version")  # An empty file would pass the check.
            return db.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    except sqlite3.DatabaseError:
        return False


def install_staged(location: str) -> None:
    """Call it before the store is opened."""
    if "://" not in location and (staged := Path(location, _STAGED)).exists():
        for suffix in ("-wal", "-shm"):  # SQLite would replay the old store's log into the new one.
            Path(location, FILE_NAME + suffix).unlink(missing_ok=True)
        staged.replace(Path(location, FILE_NAME))


def main(arguments: list[str], location: str) -> str | None:
    """Gives what went wrong."""
    try:
        if len(arguments) == 3 and arguments[0] == "copy":
            install_staged(arguments[1])
            print(copying.summary(copying.copy(*arguments[1:])))
        elif "://" in location:
            return "This store is PostgreSQL. Use pg_dump and pg_restore."
        elif arguments == ["save"]:
            save(Path(location), sys.stdout.buffer)
        elif arguments == ["restore"]:
            stage(Path(location), sys.stdin.buffer)
            print("The backup is sound. Stop the operator, delete its runners, and start it again to use it.")
        else:
            return __doc__
    except (InvalidInput, StoreError, OSError) as error:
        return str(error)
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], os.environ.get("BAKEOFF_STORE", "/var/lib/bakeoff")))
