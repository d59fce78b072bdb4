"""From a prompt as someone typed it to a template over their columns."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from os.path import isfile
from pathlib import Path

from bakeoff.authoring.writing import expression, field
from bakeoff_core.errors import InvalidInput
from bakeoff_runners.prompt_files import read_prompt_file
from bakeoff_runners.templates import Template

_FILE_NAME = re.compile(r"[^\s{}]+\.(txt|md|j2|jinja2?|prompt|tmpl)", re.IGNORECASE)
_BRACED = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}|\$?\{\s*([^{}]+?)\s*\}|\{\{|\}\}")


def read_prompt(given: str) -> tuple[str, Path | None]:
    """Its text, and its file if it is one."""
    is_file = isfile(given) or _FILE_NAME.fullmatch(given)  # noqa: PTH113 - Path.is_file raises for a long text.
    text = read_prompt_file(given, Path()) if is_file else given
    if not text.strip():
        raise InvalidInput("The prompt is empty. Give its text, or a file that holds it.")
    return text, Path(given) if is_file else None


def as_template(text: str, columns: Collection[str]) -> str:
    """{column} becomes {{ column }}. Beside such fields, doubled braces are single ones, as in Python's format."""
    by_folded = {name.casefold(): name for name in columns}

    def column(name: str | None) -> str | None:
        return name if name in columns else by_folded.get((name or "").casefold())

    formatted = any(column(match[2]) for match in _BRACED.finditer(text)) and not _names_any(text, columns)

    def converted(match: re.Match[str]) -> str:
        if name := column(match[1] or match[2]):
            if match[1] == name and name.isidentifier():
                return match[0]
            return ("$" if match[0].startswith("$") else "") + field(name)
        if match[2] and match[2].isidentifier() and (near := get_close_matches(match[2], columns, n=1)):
            raise InvalidInput(f"The prompt has {match[0]}, but there is no such column. Did you mean {{{near[0]}}}?")
        if formatted and not match[2]:
            return match[0].replace("}}", "}").replace("{{", '{{ "{" }}')
        return match[0]

    return _BRACED.sub(converted, text)


def has_field(text: str, column: str) -> bool:
    """Whether a prompt, as it was typed, names this column."""
    braced = {(match[1] or match[2] or "").casefold() for match in _BRACED.finditer(text)}
    return column.casefold() in braced or _names_any(text, [column])


def replaced(template: str, column: str, new: str) -> str:
    """With other text in place of the fields that fill in this column as it is."""
    return re.sub(rf"\{{\{{\s*{re.escape(expression(column))}\s*\}}\}}", lambda _: new, template)


def unfilled(template: str) -> list[str]:
    """What looks like a field, but names no column."""
    return [match[0] for match in _BRACED.finditer(template) if match[2] and match[2].isidentifier()]


def _names_any(text: str, columns: Collection[str]) -> bool:
    try:
        return not Template(text).columns.isdisjoint(columns)
    except InvalidInput:
        return False
