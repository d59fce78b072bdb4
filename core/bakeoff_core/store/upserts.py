"""Inserts many rows at once."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa


@cache
def _upsert(database: str, table: sa.Table, columns: tuple[str, ...], replace: bool) -> tuple[str, list[str]]:
    """The statement's text, and the columns in the order of its parameters."""
    if database == "sqlite":
        from sqlalchemy.dialects.sqlite import dialect, insert
    else:
        from sqlalchemy.dialects.postgresql import insert  # type: ignore[assignment]
        from sqlalchemy.dialects.postgresql.psycopg import dialect  # type: ignore[assignment]

    statement = insert(table).inline()
    if replace:
        changed = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
        statement = statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)
    else:
        statement = statement.on_conflict_do_nothing()
    positional = dialect(paramstyle="qmark" if database == "sqlite" else "format")
    compiled = statement.compile(dialect=positional, column_keys=columns)
    return compiled.string, list(compiled.positiontup or ())


def put(db: sa.Connection, table: sa.Table, rows: Sequence[dict[str, Any]], *, replace: bool = True) -> None:
    """Inserts rows. One whose key is taken replaces the old row, or else is dropped."""
    if not rows:
        return
    # The driver is given tuples, as SQLAlchemy's work on each row would cost several times the write itself.
    given = {name: [row[name] for row in rows] for name in rows[0]}
    # A column of only nulls is left out, as SQLite's driver takes far longer over a null than over a value.
    filled = tuple(name for name, values in given.items() if values.count(None) < len(rows))
    statement, names = _upsert(db.dialect.name, table, filled, replace)
    columns = []
    for name in names:
        convert = table.c[name].type.bind_processor(db.dialect)
        columns.append(map(convert, given[name]) if convert else given[name])
    db.exec_driver_sql(statement, list(zip(*columns, strict=True)))
