"""promptfoo's prompts: texts, files of them, and Python functions."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from bakeoff.authoring.writing import slug
from bakeoff.importing import nunjucks, rendering
from bakeoff.importing.conversion import Conversion, Unconvertible, listed, mapping, refuse_others
from bakeoff.importing.documents import json_or_none, parse_yaml, read_text
from bakeoff.importing.promptfoo.files import CODE, DATA, Files, is_python
from bakeoff.importing.promptfoo.tests import Test
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json

_TEXT_FILES = (".txt", ".md", ".j2", ".jsonl", *DATA)
_FILE = re.compile(rf"[^\s{{]+({'|'.join(map(re.escape, (*_TEXT_FILES, *CODE, '.csv')))})(:[\w.]+)?")


@dataclass
class Prompt:
    names: list[str]  # What a provider's `prompts` may call it.
    template: str | None = None
    function: str | None = None
    config: Json = field(default_factory=dict)

    @property
    def reads_conversation(self) -> bool:
        return rendering.CONVERSATION in rendering.names_in(self.template or "")

    def is_among(self, references: list[str]) -> bool:
        return any(
            name == each or name.startswith(each.removesuffix("*") if each.endswith("*") else f"{each}:")
            for name, each in itertools.product(self.names, references)
        )


def read_prompts(given: Any, tests: list[Test], files: Files, result: Conversion) -> dict[str, Prompt]:
    if isinstance(given, dict) and not given.keys() & {"raw", "id"}:
        given = [{"id": path, "label": label} for path, label in given.items()]
    found: dict[str, Prompt] = {}
    for number, entry in enumerate(listed(given), 1):
        where = f"prompt {number}"
        entry = mapping({"id": entry} if isinstance(entry, str) else entry, where)
        try:
            refuse_others(entry, ("id", "raw", "label", "config"))
            for stem, prompt in _read(entry, files):
                if prompt.template is not None:
                    _try_out(prompt.template, tests, where, result)
                found[slug(str(entry.get("label") or stem or where), "prompt", found)] = prompt
        except (Unconvertible, InvalidInput, nunjucks.NunjucksError) as error:
            result.lose(where, str(error).rstrip("."))
    if not found:
        raise InvalidInput("no prompt could be converted. Give one with --prompt.")
    return found


def _read(entry: Json, files: Files) -> Iterator[tuple[str, Prompt]]:
    """The name of each prompt's file or function, and the prompt."""
    source = str(entry.get("raw") or entry.get("id") or "")
    path = source.removeprefix("file://")
    names = [str(name) for name in (entry.get("label"), entry.get("id"), path) if name]
    config = mapping(entry.get("config"), "its `config`")
    if re.match(r"exec:|(portkey|langfuse|helicone)://", source):
        raise Unconvertible("it comes from a program or a service; write it out")
    if path == source and not _FILE.fullmatch(source):
        yield "", Prompt(names, source, config=config)
    elif is_python(path) and not path.endswith(".py"):
        function = files.function(path, "")
        if re.search(rf"['\"]{rendering.CONVERSATION}['\"]", files.source(function)):
            raise Unconvertible("a function is not given `_conversation`; read it in a template")
        yield path.rpartition(":")[2], Prompt(names, function=function, config=config)
    else:
        for file in files.named(path):
            if file.suffix not in _TEXT_FILES:
                raise Unconvertible(f"{source[:80]} is not a text or chat file, nor a Python function as FILE.py:NAME")
            for text in _texts(read_text(file), file.suffix, files):
                yield file.stem, Prompt(names, text, config=config)


def _texts(text: str, suffix: str, files: Files) -> list[str]:
    if suffix == ".jsonl":
        return [line for line in re.split(r"\r?\n", text) if line]
    if suffix == ".txt":
        groups = itertools.groupby(re.split(r"\r?\n", text), lambda line: line.strip() == "---")
        parts = ["\n".join(lines).strip() for is_rule, lines in groups if not is_rule]
        return [part for part in parts if part]
    if suffix in DATA and (suffix != ".json" or json_or_none(text) is not None):
        try:
            document = parse_yaml(text, "the prompt")
        except InvalidInput:
            return [text]  # It is YAML only once it is filled in.
        return [nunjucks.stringify(files.read_in(document))]
    return [text]


def _try_out(template: str, tests: list[Test], where: str, result: Conversion) -> None:
    if not template.strip():
        raise Unconvertible("it is empty")
    for test in tests:
        test.prompt_text(template)
    known = {rendering.CONVERSATION}.union(*(test.variables for test in tests))
    for name in sorted(rendering.names_in(template) - known):
        result.change(where, f"no test sets {name!r}, so it is empty, as in promptfoo")
