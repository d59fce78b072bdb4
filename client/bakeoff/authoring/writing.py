"""Writes manifests as a person would: short, commented, and over no file that exists."""

import json
import re
import textwrap
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from bakeoff.local.engine import LocalRun
from bakeoff_core import crds, kubeyaml
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec import Experiment, Judge
from bakeoff_core.spec.base import API_VERSION
from bakeoff_core.spec.manifests import parse
from bakeoff_views.report.blocks import printable

SCHEMA_FILE = "bakeoff.schema.json"
SCHEMA_LINE = f"# yaml-language-server: $schema={SCHEMA_FILE}\n"
_MOST_NAMESAKES = 1000
_JINJA_WORDS = ("case", "self", "true", "false", "none", "not")


def flow(value: Any) -> str:
    """YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"[A-Za-z_]([\w./ -]*[\w.])?", value, re.ASCII) and kubeyaml.kubectl_scalar(value) == value:
        return value
    spelt = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in spelt)


def block(fields: Mapping[str, Any], indent: int) -> str:
    """YAML on as many lines as its texts have."""
    return textwrap.indent(kubeyaml.dump(dict(fields)), " " * indent, lambda line: line != "\n").removesuffix("\n")


def comment(text: str) -> str:
    return "\n".join(f"# {line}" for line in textwrap.wrap(printable(text), 116, subsequent_indent="  "))


def opening(kind: str, name: str) -> str:
    return f"apiVersion: {API_VERSION}\nkind: {kind}\nmetadata: {flow({'name': name})}\nspec:"


def slug(text: str, fallback: str, taken: Collection[str] = ()) -> str:
    """A name that any resource, variant or metric may have."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    stem = re.sub(r"[^a-z0-9]+", "-", letters)[:50].strip("-") or fallback
    return unused(stem, taken, "-")


def unused(stem: str, taken: Collection[str], joint: str = "_") -> str:
    for number in range(1, _MOST_NAMESAKES + 1):
        if (name := f"{stem}{joint}{number}" if number > 1 else stem) not in taken:
            return name
    raise InvalidInput(f"over {_MOST_NAMESAKES:,} things are named {stem!r}. Split the file.")


def expression(column: str) -> str:
    """A column, as Jinja names it."""
    plain = column.isascii() and column.isidentifier() and column.lower() not in _JINJA_WORDS
    return column if plain else f"case[{json.dumps(column, ensure_ascii=False)}]"


def field(column: str) -> str:
    """The template that fills in a column."""
    return f"{{{{ {expression(column)} }}}}"


def fields(columns: Iterable[str], with_nulls: Collection[str] = ()) -> str:
    """A template that shows these columns, by name if there are several."""

    def shown(name: str) -> str:
        cell = expression(name)
        return f'{{{{ "" if {cell} is none else {cell} }}}}' if name in with_nulls else field(name)

    listed = list(columns)
    return "\n".join(f"{literal(name)}: {shown(name)}" if len(listed) > 1 else shown(name) for name in listed)


def literal(text: str) -> str:
    """The template that gives this text."""
    return text.replace("{", '{{ "{" }}')


def check(manifest: str, folder: Path) -> None:
    """Raises InvalidInput unless it would run in this folder."""
    source = "the draft"
    documents = kubeyaml.load_all(manifest, source)
    judges = [parse(Judge, each, source) for each in documents[1:]]
    LocalRun(parse(Experiment, documents[0], source), folder, {judge.name: judge.spec for judge in judges}).prepare()


def require_absent(paths: Iterable[Path], advice: str) -> None:
    for path in paths:
        if path.exists() or path.is_symlink():
            raise InvalidInput(f"{path} exists already. {advice}, or replace it with --force.")


def save(files: Mapping[Path, str], *, force: bool) -> None:
    """With the editor's schema beside them."""
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
        if text.startswith(SCHEMA_LINE) and (force or not (path.parent / SCHEMA_FILE).exists()):
            schema = json.dumps(crds.json_schema(), separators=(",", ":"))
            (path.parent / SCHEMA_FILE).write_text(schema + "\n", encoding="utf-8")
