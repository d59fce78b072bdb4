"""What can be known about a variant before any call."""

import re
from collections.abc import Collection, Iterable
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from bakeoff_core.digests import digest
from bakeoff_core.errors import InvalidInput
from bakeoff_core.evidence import Snapshot
from bakeoff_core.resources import ExperimentSpec, Variant
from bakeoff_core.resources.resolve import models_of
from bakeoff_core.resources.variants import Chat, Http, Team
from bakeoff_runners.mcp_session import NEEDS_MCP
from bakeoff_runners.models import check_model
from bakeoff_runners.templates import Template, check_column, check_template
from bakeoff_runners.usercode.sources import check_function, source_digest
from bakeoff_runners.variants.chat import prompt_text
from bakeoff_runners.variants.http import map_leaves, origin_of


def check_variant(
    variant: Variant,
    spec: ExperimentSpec,
    visible: Collection[str],
    hidden: Collection[str],
    folder: Path,
    snapshot: Snapshot | None = None,
) -> None:
    """Raises InvalidInput, naming the field, for a resolved variant that could not run.

    A prompt file is taken from the snapshot, or else read into it.
    """
    where = f"spec.variants.{variant.name}.{variant.kind}"
    checker = _Checker(spec, visible, hidden, folder, snapshot or Snapshot("", 0), variant.has_own_image)
    if variant.chat:
        checker.chat(variant.chat, where)
    elif variant.team:
        checker.team(variant.team, where)
    elif variant.http:
        checker.http(variant.http, where)
    elif variant.python and variant.python.function:
        checker.function(variant.python.function, f"{where}.function")
    elif variant.recorded:
        for field, column in variant.recorded.columns.items():
            check_column(column, f"{where}.{field}", [*visible, *hidden])
    elif variant.anchor:
        for model in models_of(spec, variant):
            check_model(model, spec.budget, where)


def function_digests(variants: Iterable[Variant], folder: Path) -> dict[str, str]:
    """A digest for each function that the variants name, and that can be found."""
    names = {name for variant in variants if not variant.chat for name in variant.reads}
    found = {name: source_digest(name, folder) for name in sorted(names)}
    return {name: value for name, value in found.items() if value}


def file_digests(variants: Iterable[Variant], folder: Path) -> dict[str, str]:
    """A digest for each file and function that the variants name, and that can be found."""
    is_file = {name: bool(variant.chat) for variant in variants for name in variant.reads}
    found = {name: _file_digest(folder / name) if is_file[name] else source_digest(name, folder) for name in is_file}
    return {name: value for name, value in found.items() if value}


def _file_digest(path: Path) -> str | None:
    return digest(path.read_bytes()) if path.is_file() else None


class _Checker:
    def __init__(
        self,
        spec: ExperimentSpec,
        visible: Collection[str],
        hidden: Collection[str],
        folder: Path,
        snapshot: Snapshot,
        own_image: bool,
    ) -> None:
        self._spec, self._visible, self._hidden = spec, visible, hidden
        self._folder, self._snapshot, self._own_image = folder, snapshot, own_image

    def chat(self, chat: Chat, where: str) -> None:
        check_model(chat, self._spec.budget, where)
        self._template(chat.system, f"{where}.system", images=False)
        self._template(chat.prompt, f"{where}.prompt")
        if chat.prompt_file:
            self._template(self._prompt_file(chat.prompt_file, f"{where}.promptFile"), chat.prompt_file)
        for at, each in enumerate(chat.messages or ()):
            self._template(each.content, f"{where}.messages[{at}].content", images=each.role == "user")
        if chat.messages == []:
            raise InvalidInput(f"{where}.messages: list at least one message.")
        if chat.history:
            check_column(chat.history, f"{where}.history", self._visible, self._hidden)
        if chat.replay:
            check_column("messages", f"{where}.replay", self._visible, self._hidden)
        if chat.response_schema is not None and "response_format" in chat.extra:
            raise InvalidInput(f"{where}: set `responseSchema` or `extra.response_format`, not both.")
        asks = chat.prompt or chat.prompt_file or any(each.role == "user" for each in chat.messages or ())
        if chat.examples and not asks:
            raise InvalidInput(f"{where}.examples: worked examples need a prompt to be shown in.")

    def team(self, team: Team, where: str) -> None:
        self._template(team.task, f"{where}.task")
        if team.mode != "supervisor" and team.max_steps < len(team.agents):
            raise InvalidInput(f"{where}.maxSteps: {len(team.agents)} agents need at least as many steps. Raise it.")
        for agent in team.agents:
            here = f"{where}.agents.{agent.name}"
            check_model(agent, self._spec.budget, here)
            self._template(agent.system, f"{here}.system", images=False)
            for tool in agent.tools:
                if tool.python:
                    self.function(tool.python, f"{here}.tools")
                elif tool.mcp and not self._own_image and find_spec("mcp") is None:
                    raise InvalidInput(f"{here}.tools: {NEEDS_MCP}")

    def http(self, http: Http, where: str) -> None:
        import jmespath

        self._template(http.url, f"{where}.url")
        try:
            address = urlsplit(origin_of(http.url))
            if "{" in address.netloc or not address.hostname or address.port == 0:
                raise ValueError("its host must be written out, so that no case decides where requests go")
        except ValueError as error:
            raise InvalidInput(f"{where}.url: {error}.") from None
        map_leaves(http.body, str, lambda source: self._template(source, f"{where}.body"))
        for name in (*http.headers, *http.headers_from_env):
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not http.headers.get(name, "").isprintable():
                raise InvalidInput(f"{where}.headers: {name!r} must be one word, with a value of one line.")
        if http.output:
            try:
                jmespath.compile(http.output)
            except (ValueError, RecursionError) as error:
                raise InvalidInput(f"{where}.output: not JMESPath, such as answer.text. {error}") from None

    def function(self, function: str, where: str) -> None:
        if not self._own_image:
            check_function(function, where, self._folder)

    def _template(self, source: str | None, where: str, *, images: bool = True) -> None:
        if source is None:
            return
        check_template(source, where, self._visible, self._hidden)
        if not images and (named := Template(source).columns & set(self._spec.dataset.images)):
            raise InvalidInput(f"{where}: {min(named)!r} is an image, and models take those only from the user.")

    def _prompt_file(self, name: str, where: str) -> str:
        try:
            return prompt_text(name, self._folder, self._snapshot)
        except InvalidInput as error:
            raise InvalidInput(f"{where}: {error}") from None
