"""What can be known about a variant before any call."""

import re
from collections.abc import Collection, Iterable
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from bakeoff_core.errors import InvalidInput
from bakeoff_core.records.evidence import Snapshot
from bakeoff_core.spec import ExperimentSpec, Variant
from bakeoff_core.spec.credentials import VARIABLE
from bakeoff_core.spec.resolve import models_of
from bakeoff_core.spec.variants import Chat, Http, Team
from bakeoff_llm import check_model
from bakeoff_runners.mcp_session import NEEDS_MCP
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
) -> set[str]:
    """Raises InvalidInput, naming the field, for a resolved variant that could not run.

    A prompt file is taken from the snapshot, or else read into it. It returns the columns that the templates name.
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
        if variant.recorded.column and (variant.recorded.variant or variant.recorded.if_none):
            raise InvalidInput(f"{where}: `variant` and `ifNone` go with `run`. Remove them, as this reads a column.")
        for field, column in variant.recorded.columns.items():
            check_column(column, f"{where}.{field}", [*visible, *hidden])
    elif variant.anchor:
        for model in models_of(spec, variant):
            check_model(model, spec.budget, where)
    return checker.named


def check_images_are_used(spec: ExperimentSpec, named: set[str]) -> None:
    """`named` are the columns that any variant's templates name. One variant may go without, as a control."""
    only_templates = all(
        each.chat or each.team or each.http or each.anchor in ("majority", "oracle") for each in spec.variants
    )
    unused = set(spec.dataset.images) - named - {spec.dataset.expected}
    if unused and only_templates and not any(metric.judge or metric.python for metric in spec.metrics):
        raise InvalidInput(
            f"spec.dataset.images: no variant is sent {min(unused)!r}. Name it in a prompt, as {{{{ {min(unused)} }}}}."
        )


def function_digests(variants: Iterable[Variant], folder: Path) -> dict[str, str]:
    """A digest for each function that the variants name, and that can be found."""
    names = {name for variant in variants if not variant.chat for name in variant.reads}
    found = {name: source_digest(name, folder) for name in sorted(names)}
    return {name: value for name, value in found.items() if value}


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
        self.named: set[str] = set()  # The columns that the templates checked so far name.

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
            if chat.history or self._spec.dataset.turns:
                unused = "`history`" if chat.history else "`dataset.turns`"
                raise InvalidInput(f"{where}.replay: it sends only the captured messages. Remove {unused}.")
        if chat.response_schema is not None and "response_format" in chat.extra:
            raise InvalidInput(f"{where}: set `responseSchema` or `extra.response_format`, not both.")
        asks = chat.prompt or chat.prompt_file or any(each.role == "user" for each in chat.messages or ())
        if chat.examples and not asks:
            raise InvalidInput(f"{where}.examples: worked examples need a prompt to be shown in.")

    def team(self, team: Team, where: str) -> None:
        if self._spec.dataset.turns:
            raise InvalidInput(
                f"{where}: a team answers one task, so it cannot follow `dataset.turns`. "
                "Remove `turns` and name that column in `task`, or use a chat or python variant."
            )
        self._template(team.task, f"{where}.task")
        if team.mode != "supervisor" and team.max_steps < len(team.agents):
            raise InvalidInput(f"{where}.maxSteps: {len(team.agents)} agents need at least as many steps. Raise it.")
        for agent in team.agents:
            here = f"{where}.agents.{agent.name}"
            check_model(agent, self._spec.budget, here)
            self._template(agent.system, f"{here}.system", images=False)
            if "tools" in agent.extra:
                raise InvalidInput(f"{here}.extra: an agent can run only the tools in its `tools`. List them there.")
            for tool in agent.tools:
                if tool.python:
                    self.function(tool.python, f"{here}.tools")
                elif tool.mcp and not self._own_image and find_spec("mcp") is None:
                    raise InvalidInput(f"{here}.tools: {NEEDS_MCP}")

    def http(self, http: Http, where: str) -> None:
        import jmespath

        self._template(VARIABLE.sub("", http.url), f"{where}.url")
        try:
            address = urlsplit(origin_of(http.url))
            user, _, host = address.netloc.rpartition("@")
            if "{" in VARIABLE.sub("", user) + host or not address.hostname or address.port == 0:
                raise ValueError("its host must be written out, so that no case decides where requests go")
        except ValueError as error:
            raise InvalidInput(f"{where}.url: {error}.") from None
        map_leaves(http.body, str, lambda source: self._template(VARIABLE.sub("", source), f"{where}.body"))
        for name in (*http.headers, *http.headers_from_env):
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not http.headers.get(name, "").isprintable():
                raise InvalidInput(f"{where}.headers: {name!r} must be one word, with a value of one line.")
            if "{{" in http.headers.get(name, ""):
                raise InvalidInput(f"{where}.headers.{name}: a header is not a template. Use `url` or `body`.")
        for field, path in {"output": http.output, "expect.path": http.expect and http.expect.path}.items():
            try:
                jmespath.compile(path or "@")
            except (ValueError, RecursionError) as error:
                raise InvalidInput(f"{where}.{field}: not JMESPath, such as answer.text. {error}") from None
        if (turns := self._spec.dataset.turns) and turns not in self.named:
            raise InvalidInput(
                f"{where}: a service gets one request for each case, so it cannot follow `dataset.turns`. "
                f"Name the column {turns!r} in `body` to send it all the turns, or use a python variant."
            )

    def function(self, function: str, where: str) -> None:
        if not self._own_image:
            check_function(function, where, self._folder)

    def _template(self, source: str | None, where: str, *, images: bool = True) -> None:
        if source is None:
            return
        check_template(source, where, self._visible, self._hidden)
        columns = Template(source).columns
        self.named |= columns
        if not images and (named := columns & set(self._spec.dataset.images)):
            raise InvalidInput(f"{where}: {min(named)!r} is an image, and models take those only from the user.")

    def _prompt_file(self, name: str, where: str) -> str:
        try:
            return prompt_text(name, self._folder, self._snapshot)
        except InvalidInput as error:
            raise InvalidInput(f"{where}: {error}") from None
