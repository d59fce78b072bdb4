"""promptfoo's providers: chat models, services, Python functions and echo."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bakeoff.authoring.writing import slug
from bakeoff.importing.conversion import Conversion, Unconvertible, listed, mapping, refuse_others, refuse_secrets
from bakeoff.importing.promptfoo.files import DATA, Files, is_python
from bakeoff.importing.promptfoo.http import http_settings
from bakeoff.importing.promptfoo.models import VENDORS, chat_settings
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json


@dataclass
class Provider:
    entry: Json  # As it was written, with its files read in.
    name: str
    where: str
    transforms: list[Json]
    chat: Json | None = None
    http: Json | None = None
    function: str | None = None

    @property
    def config(self) -> Json:
        return mapping(self.entry.get("config"), "its `config`")

    @property
    def tools(self) -> list[Any]:
        """The functions that its model may call."""
        extra = (self.chat or {}).get("extra", {})
        tools = [
            tool["function"] for tool in listed(extra.get("tools")) if isinstance(tool, dict) and "function" in tool
        ]
        return tools + listed(extra.get("functions"))

    @property
    def parses_reply(self) -> bool:
        wanted = (self.chat or {}).get("extra", {}).get("response_format")
        return isinstance(wanted, dict) and wanted.get("type") == "json_schema"

    @property
    def gives_text(self) -> bool:
        """Whether its output is sure to be text, and not a JSON value."""
        return not (self.http or self.function or self.transforms or self.tools or self.parses_reply)


def read_providers(given: Any, files: Files, result: Conversion) -> dict[str, Provider]:
    if not given:
        return {"model": Provider({"id": ""}, "model", "providers", [], chat=result.model("providers"))}
    found: dict[str, Provider] = {}
    for number, entry in enumerate(_entries(given, files), 1):
        try:
            converted = read_provider(entry, f"provider {number}", files, result)
            found[slug(converted.name, "model", found)] = converted
        except (Unconvertible, InvalidInput) as error:
            result.lose(f"provider {number}", str(error).rstrip("."))
    if not found:
        raise InvalidInput("no provider could be converted, and another model would not measure the same.")
    return found


def _entries(given: Any, files: Files) -> Iterator[Any]:
    for entry in listed(given):
        in_file = isinstance(entry, str) and entry.startswith("file://") and entry.endswith(DATA)
        yield from listed(files.value(entry)) if in_file else [entry]


def read_provider(entry: Any, where: str, files: Files, result: Conversion) -> Provider:
    if isinstance(entry, dict) and "id" not in entry and len(entry) == 1:
        [(id_, rest)] = entry.items()
        entry = (rest if isinstance(rest, dict) else {}) | {"id": id_}
    entry = mapping({"id": entry} if isinstance(entry, str) else entry, where)
    refuse_others(entry, ("id", "label", "config", "prompts", "transform", "delay"))
    if entry.get("delay"):
        result.change(where, "there is no `delay` between calls; `limits` can hold the rate down")
    id_, config = str(entry.get("id")), files.read_in(mapping(entry.get("config"), "its `config`"))
    vendor, _, name = id_.partition(":")
    found = Provider(entry | {"config": config}, vendor, where, files.transforms(entry.get("transform")))
    if vendor in ("http", "https"):
        found.http = http_settings(id_, config, where, result)
    elif vendor in ("file", "python") and is_python(id_):
        refuse_secrets(config)
        if re.search(r"\{\{\s*env\b", str(config)):
            raise Unconvertible("its `config` reads `env`; read that variable in the function")
        if "pythonExecutable" in config:
            result.change(where, "it runs in bakeoff's own Python, not in `pythonExecutable`")
        found.function = files.function(id_.removeprefix("python:"), "call_api")
        found.name = Path(found.function.removesuffix(":call_api").replace(".py", "")).name
    elif vendor in VENDORS:
        found.chat = chat_settings(id_, config, where, result)
        found.name = found.chat["model"].partition("/")[2].removeprefix("invoke/")
    elif id_ != "echo":
        kind = Path(name).name if vendor == "file" else vendor
        raise Unconvertible(f"`{kind[:40]}` is not a provider known here; write an `http` or `python` variant")
    found.name = str(entry.get("label") or found.name)
    return found


def grader(entry: Any, files: Files, result: Conversion) -> Json:
    """The settings of the model that grades."""
    if isinstance(entry, dict) and "text" in entry:
        entry = entry["text"]
    if not entry:
        return result.model("the grader")
    found = read_provider(next(_entries(entry, files)), "the grader", files, result)
    if found.chat is None or found.transforms:
        raise Unconvertible("its grader is not a plain chat model")
    return found.chat
