"""The check that stands for promptfoo's `is-sql`. It needs the extra `sql`."""

import logging
import re
from collections.abc import Iterator, Sequence

import sqlglot
from sqlglot import exp

from bakeoff_runners.usercode.types import Sample, Score

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # Its warnings quote the output.

# The parser also takes a bare expression, such as a word, and keeps what it cannot read as a Command.
_STATEMENTS = (
    *(exp.Query, exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Alter, exp.Drop, exp.TruncateTable),
    *(exp.Show, exp.Describe, exp.Use, exp.Set, exp.Grant, exp.Transaction, exp.Commit, exp.Rollback),
)


def is_sql(
    sample: Sample,
    dialect: str,
    tables: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    negate: bool = False,
) -> Score:
    """Whether the output is SQL that uses only what the patterns in `tables` and `columns` allow."""
    fault = _fault(str(sample.output), dialect, tables, columns)
    return Score(float(bool(fault) == negate), fault or "it is valid SQL")


def _fault(text: str, dialect: str, tables: Sequence[str] | None, columns: Sequence[str] | None) -> str | None:
    try:
        parsed = sqlglot.parse(text, read=dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        parsed = []
    statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    if not statements or not all(map(_is_whole, statements)):
        return "it is not valid SQL"
    for statement in statements:
        for allowed, uses in ((tables, _tables(statement)), (columns, _columns(statement))):
            for use in uses if allowed else ():
                if not any(re.fullmatch(pattern, use, re.IGNORECASE) for pattern in allowed or ()):
                    return f"{use} is not allowed"
    return None


def _is_whole(statement: exp.Expr) -> bool:
    return isinstance(statement, _STATEMENTS) and all(each.expressions for each in statement.find_all(exp.Select))


def _action(node: exp.Expr) -> str:
    """Of the nearest statement around it."""
    statement = node.find_ancestor(*_STATEMENTS)
    return "select" if not statement or isinstance(statement, exp.Query) else statement.key.removesuffix("table")


def _tables(statement: exp.Expr) -> Iterator[str]:
    """As ACTION::DATABASE::TABLE."""
    for table in statement.find_all(exp.Table):
        yield f"{_action(table)}::{table.db or 'null'}::{table.name}"


def _columns(statement: exp.Expr) -> Iterator[str]:
    """As ACTION::TABLE::COLUMN, where (.*) is every column."""
    names = {table.alias: table.name for table in statement.find_all(exp.Table) if table.alias}
    for node in statement.walk():
        match node:
            case exp.Column():
                is_set = node.arg_key == "this" and node.parent and isinstance(node.parent.parent, exp.Update)
                table = names.get(node.table, node.table) or "null"
                yield f"{'update' if is_set else 'select'}::{table}::{'(.*)' if node.is_star else node.name}"
            case exp.Star(parent=exp.Select()):
                yield "select::null::(.*)"
            case exp.Insert(this=exp.Schema() as target):
                yield from (f"insert::{target.this.name}::{column.name}" for column in target.expressions)
            case exp.Insert() | exp.Delete():
                yield f"{node.key}::{node.this.name}::(.*)"
