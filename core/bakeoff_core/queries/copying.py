"""Copies a whole store into an empty one, of either kind. The schema says what there is to copy."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from bakeoff_core.errors import InvalidInput
from bakeoff_core.store import schema
from bakeoff_core.store.database import Store
from bakeoff_core.store.folders import FILE_NAME
from bakeoff_core.wording import count

_Rows = list[dict[str, Any]]

_BATCH_ROWS = 2000
_BATCH_CHARACTERS = 4 * 2**20
# A row may hold megabytes, so few are fetched at once.
_FETCH_ROWS = 50
# A claim is on one database, and an operator that has only started has made one.
_TABLES = [table for table in schema.metadata.sorted_tables if table is not schema.claims]


def copy(source: str | Path, target: str | Path) -> Counter[str]:
    """Gives each table's number of rows. It copies the source as it was at one moment, and all of it or nothing."""
    if not _is_store(source):
        raise InvalidInput("There is no store to copy. Name a folder that holds evidence.db, or a store's URL.")
    with Store(target, upgrade=False) as new, new.read() as db:
        _require_empty(db)  # Before its format is touched.
    with Store(source) as old, Store(target) as new, new.write() as into, closing(_contents(old)) as contents:
        if new.folder is None:  # As SQLite does by itself, it keeps other writers out meanwhile.
            into.exec_driver_sql(f"LOCK TABLE {', '.join(table.name for table in _TABLES)} IN EXCLUSIVE MODE")
        _require_empty(into)
        copied = Counter[str]()
        for table, content in contents:
            if isinstance(content, int):
                _set_last_id(into, table, content)
            else:
                into.execute(_as_text(table).insert(), content)
                copied[table.name] += len(content)
    return copied


def summary(rows: Counter[str]) -> str:
    runs, results = count(rows[schema.runs.name], "run"), count(rows[schema.results.name], "result")
    return f"Copied {runs} with {results}, {count(rows.total(), 'row')} in all."


def _is_store(location: str | Path) -> bool:
    if "://" not in str(location) and not Path(location, FILE_NAME).is_file():  # To open it would make one.
        return False
    with Store(location, upgrade=False) as store, store.read() as db:
        return sa.inspect(db).has_table(schema.runs.name)


def _require_empty(db: sa.Connection) -> None:
    present = sa.inspect(db).get_table_names()
    for table in _TABLES:
        if table.name in present and db.scalar(sa.select(sa.exists().select_from(table))):
            raise InvalidInput(f"The target is not empty: it has {table.name}. Name a new folder or an empty database.")


def _contents(store: Store) -> Generator[tuple[sa.Table, _Rows | int], None, None]:
    """Each table's rows in batches, and then the last id that it gave out, if it gives any."""
    with store.read() as db:
        db.exec_driver_sql("BEGIN" if store.folder else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        for table in _TABLES:
            rows = db.execute(sa.select(_as_text(table)).execution_options(yield_per=_FETCH_ROWS))
            yield from ((table, batch) for batch in _batches(rows))
            if (column := table.autoincrement_column) is not None and (last := _last_id(db, column)):
                yield table, last


def _as_text(table: sa.Table) -> sa.TableClause:
    """The table with its encoded values left as the text that they are."""
    types = {each.name: sa.Text() if isinstance(each.type, schema.Encoded) else each.type for each in table.columns}
    return sa.table(table.name, *(sa.column(name, kind) for name, kind in types.items()))


def _batches(rows: sa.CursorResult[Any]) -> Iterator[_Rows]:
    names, batch, size = list(rows.keys()), _Rows(), 0
    for row in rows:
        batch.append(dict(zip(names, row, strict=True)))
        size += sum(len(value) for value in row if isinstance(value, str | bytes))
        if len(batch) == _BATCH_ROWS or size > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _last_id(db: sa.Connection, column: sa.Column[int]) -> int:
    """Its row may be gone, while runners and cursors still name it."""
    if db.dialect.name == "sqlite":
        given = db.scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": column.table.name})
    else:
        sequence = db.scalar(sa.select(sa.func.pg_get_serial_sequence(column.table.name, column.name)))
        given = db.scalar(sa.text(f"SELECT last_value FROM {sequence} WHERE is_called"))
    return max(given or 0, db.scalar(sa.select(sa.func.max(column))) or 0)


def _set_last_id(db: sa.Connection, table: sa.Table, last: int) -> None:
    assert table.autoincrement_column is not None
    if db.dialect.name != "sqlite":
        sequence = sa.func.pg_get_serial_sequence(table.name, table.autoincrement_column.name)
        db.execute(sa.select(sa.func.setval(sequence, last)))
    elif table.kwargs.get("sqlite_autoincrement"):
        db.execute(sa.text("DELETE FROM sqlite_sequence WHERE name = :name"), {"name": table.name})
        db.execute(sa.text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), {"name": table.name, "last": last})
