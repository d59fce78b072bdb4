"""Columns that `dataset.derive` computes from the others."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.dataset import Dataset
from bakeoff_llm.faults import VariantError
from bakeoff_runners.datasets.formats import LocatedRows
from bakeoff_runners.templates import Template, check_column
from bakeoff_runners.text.values import parse_cell


def structured(cell: Any) -> Any:
    """A CSV file holds a list or an object as text."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return parse_cell(cell)
    return cell


def _template(name: str, expression: str) -> Template:
    try:
        return Template(f"{{{{ ({expression}) | tojson }}}}")
    except InvalidInput as error:
        raise InvalidInput(f"spec.dataset.derive.{name}: write an expression, with no {{{{ }}}}. On {error}") from None


def _sources(derive: Mapping[str, str], of: Collection[str]) -> set[str]:
    """The columns that these are computed from."""
    return {column for name in derive if name in of for column in _template(name, derive[name]).columns}


def answer_columns(dataset: Dataset, hidden: Collection[str | None]) -> set[str]:
    """These hidden columns, the dataset's own, and those that any of them is computed from."""
    answers = {name for name in (*hidden, *dataset.hidden, dataset.expected) if name}
    return answers | (_sources(dataset.derive, of=answers) - set(dataset.derive))


def add_columns(table: LocatedRows, derive: Mapping[str, str]) -> None:
    """Each expression sees the row as it is in the file."""
    if not derive:
        return
    columns = table.columns()
    templates = {name: _template(name, expression) for name, expression in derive.items()}
    for name, template in templates.items():
        for column in sorted(template.columns):
            check_column(column, f"spec.dataset.derive.{name}", columns)
    read = _sources(derive, derive)
    for index, row in enumerate(table.rows):
        cells = {column: structured(row.get(column)) for column in read}
        for name, template in templates.items():
            try:
                row[name] = msgspec.json.decode(template.render(cells))
            except (VariantError, msgspec.DecodeError) as error:
                raise InvalidInput(
                    f"{table.place(index)}: {name!r} cannot be derived as `{derive[name]}` ({error}). "
                    "Correct the row, or `dataset.derive`."
                ) from None
