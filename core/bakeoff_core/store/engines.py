"""Opens a SQLite or PostgreSQL database."""

import sqlite3
from pathlib import Path

import sqlalchemy as sa

from bakeoff_core.errors import InvalidInput
from bakeoff_core.store import folders

_PRAGMAS = ("auto_vacuum=INCREMENTAL", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")


def sqlite(folder: Path) -> sa.Engine:
    folders.prepare(folder)
    url = sa.URL.create("sqlite", database=str(folder / folders.FILE_NAME))
    engine = sa.create_engine(url, connect_args={"timeout": 60, "isolation_level": None}, max_overflow=-1)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def postgres(location: str) -> sa.Engine:
    scheme, _, rest = location.partition("://")
    if scheme not in ("postgres", "postgresql"):
        raise InvalidInput(f"A store is a folder or a postgresql:// URL, not {scheme}://.")
    try:
        return sa.create_engine(
            f"postgresql+psycopg://{rest}", pool_pre_ping=True, connect_args={"connect_timeout": 10}
        )
    except ImportError:
        raise InvalidInput("PostgreSQL needs the extra `postgres`. In a checkout: pip install '.[postgres]'") from None
