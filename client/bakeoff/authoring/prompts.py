"""From a prompt as someone typed it to a template over their columns."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from os.path import isfile
from pathlib import Path

from bakeoff.authoring.profiling import Column
from bakeoff.authoring.shapes import AnswerOptions
from bakeoff.authoring.writing import expression, field, fields
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.wording import some
from bakeoff_runners.datasets import derived
from bakeoff_runners.prompt_files import read_prompt_file
from bakeoff_runners.templates import Template, check_template

_FILE_NAME = re.compile(r"[^\s{}]+\.(txt|md|j2|jinja2?|prompt|tmpl)", re.IGNORECASE)
_BRACED = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}|\$?\{\s*([^{}]+?)\s*\}|\{\{|\}\}")
_OPTION_FIELDS = ("choices", "options")  # In a prompt, either stands for the options, whatever their columns are.
_ASKS_FOR_A_MARK = re.compile(r"""(["'`*]|\b(with|as|form|format|line)\W+)(the |final )*answer( is|:)|\\boxed""", re.I)


def read_prompt(given: str) -> tuple[str, Path | None]:
    """Its text, and its file if it is one."""
    is_file = isfile(given) or _FILE_NAME.fullmatch(given)  # noqa: PTH113 - Path.is_file raises for a long text.
    text = read_prompt_file(given, Path()) if is_file else given
    if not text.strip():
        raise InvalidInput("The prompt is empty. Give its text, or a file that holds it.")
    return text, Path(given) if is_file else None


class DraftPrompt:
    """`typed` is the user's text, and `text` the template that the draft sends."""

    def __init__(self, given: str) -> None:
        self.typed, self.file = read_prompt(given)
        self.text = self.typed
        self.notes: list[str] = []

    @property
    def shown(self) -> frozenset[str]:
        return Template(self.text).columns

    def fit(self, columns: list[str], options: AnswerOptions | None) -> None:
        """Makes it a template over these columns."""
        self.options = options
        stand_ins = [name for name in _OPTION_FIELDS if options and name not in map(str.casefold, columns)]
        self.text = as_template(self.typed, [*columns, *stand_ins])
        if options:
            whole = options.columns if len(options.columns) == 1 else []
            for name in (*stand_ins, *whole):
                self.text = replaced(self.text, name, options.template)
        if columns:
            check_template(self.text, "The prompt", columns)

    def chat(self, inputs: list[Column], rows: list[Json], file: str | None) -> Json:
        """Completes the prompt, and gives the settings that send it. `file` is its path in the manifest."""
        history = self._history(inputs, rows)
        if self.text != self.typed:
            self.notes.append("The prompt's fields are rewritten as {{ column }}.")
        if left := unfilled(self.text):
            self.notes.append(f"No column is named as {some(left)}, so the model is sent that as it is.")
        self._add_inputs(inputs, rows, history)
        if history and not self.shown:  # The conversation asks the question, so the prompt is an instruction.
            self.notes.append(f"The messages in {history!r} are sent as a conversation, after the prompt.")
            return ({"system": self.text.strip()} if self.text.strip() else {}) | {"history": history}
        if self.file and self.text != self.typed:
            self.notes.append(
                f"The manifest has its own copy of the prompt. Edit that one: {self.file} is no longer read."
            )
        chat = {"promptFile": file} if file and self.text == self.typed else {"prompt": self.text}
        return chat | ({"history": history} if history else {})

    def _history(self, inputs: list[Column], rows: list[Json]) -> str | None:
        """The column of messages to send as such. The prompt's field for one that awaits a reply is taken out."""
        for column in inputs:
            if column.kind != "messages":
                continue
            conversations = (derived.structured(row.get(column.name)) for row in rows)
            if all(each[-1]["role"] != "assistant" for each in conversations if each):
                self.text = replaced(self.text, column.name, "")
            if column.name not in self.shown:
                return column.name
        return None

    def _add_inputs(self, inputs: list[Column], rows: list[Json], history: str | None) -> None:
        options = self.options
        listed = options.columns if options else []
        added = [each.name for each in inputs if each.kind != "empty" and each.name not in listed]
        if added and not history and self.shown <= set(listed):
            with_nulls = [name for name in added if any(row.get(name) is None for row in rows)]
            self.text = f"{self.text.rstrip()}\n\n{fields(added, with_nulls)}"
            self.notes.append(f"The prompt names no column, so it now ends with {some(added, 10)}.")
        if options and self.shown.isdisjoint(listed) and ".choices" not in self.text:
            self.text = f"{self.text.rstrip()}\n\n{options.template}"
            if not _ASKS_FOR_A_MARK.search(self.typed):
                which = "label of every right option" if options.several else "right option's label"
                self.text += f"\nAnswer with the {which}."
            self.notes.append("The prompt does not show the options, so it now ends with them.")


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
