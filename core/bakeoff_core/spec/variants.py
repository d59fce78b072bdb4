"""The things that an Experiment compares. Each kind states its own facts, and other code asks only for those.

Fields that `defaults` can supply are optional here; `resolve` checks that the merged variant is complete.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import Field, model_validator

from bakeoff_core.spec.base import Duration, FunctionName, Json, Model, Name, Variable, added, require_unique
from bakeoff_core.spec.dataset import Dataset
from bakeoff_core.spec.paths import merged
from bakeoff_core.spec.runner import Runner


class Price(Model):
    """Dollars for a million tokens."""

    input_per_million: float = Field(ge=0, description="Dollars for a million input tokens.")
    output_per_million: float = Field(ge=0, description="Dollars for a million output tokens.")


class ModelSettings(Model):
    """How to call a model."""

    model: str = Field("", description="Any LiteLLM name, such as openai/gpt-5.4-mini or ollama/llama3.2.")
    base_url: str | None = Field(None, pattern="^https?://", description="Your own endpoint, as http://vllm:8000/v1.")
    api_key_env: Variable | None = Field(None, description="The environment variable that holds the key.")
    temperature: float | None = Field(None, ge=0, description="Sampling temperature. Default: the provider's.")
    max_tokens: int | None = Field(None, ge=1, description="The most tokens in a reply.")
    extra: Json = Field({}, description="More request parameters, sent as written.")
    price: Price | None = Field(None, description="Overrides the bundled price table.")
    api: Literal["chat", "responses", "messages"] | None = added(
        None, description="The API to call. Default: messages for anthropic/ models, and chat wherever it is served."
    )
    stream: bool = added(False, description="Stream the reply. This adds the measure firstToken, in seconds.")

    def settings(self) -> "ModelSettings":
        """These fields alone, without a subclass's."""
        return ModelSettings.model_validate(
            self.model_dump(include=set(ModelSettings.model_fields), exclude_unset=True)
        )


class McpServer(Model):
    """An MCP server, all of whose tools are offered."""

    url: str = Field(pattern="^https?://", description="Its streamable HTTP endpoint.")
    headers_from_env: dict[str, Variable] = Field({}, description="Headers, each read from an environment variable.")


class Tool(Model):
    """Something that a model may call."""

    builtin: Literal["serper"] | None = Field(None, description="Web search, with the key in SERPER_API_KEY.")
    mcp: McpServer | None = Field(None, description="The tools of an MCP server.")
    python: FunctionName | None = Field(None, description="A function, as module:name.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.chosen(("builtin", "mcp", "python"))
        return self

    @property
    def key_variables(self) -> dict[str, str]:
        """The environment variables that hold its keys, each with what needs it."""
        if self.mcp:
            return dict.fromkeys(self.mcp.headers_from_env.values(), "A header")
        return {"SERPER_API_KEY": "The tool serper"} if self.builtin else {}


class Facts(msgspec.Struct, frozen=True, kw_only=True):
    """What the rest of bakeoff may know about a variant. Each default is the safe assumption."""

    role: Literal["contestant", "anchor", "earlierRun"] = "contestant"
    # When a later run may reuse its outputs: only under the same `version`, or whenever its settings are the same.
    # Either way, an edit to one of its functions, its prompt files or the files in its `meter.reads` ends that.
    reuse: Literal["never", "versioned", "unchanged"] = "never"
    is_own_code: bool = True  # The user's program gives the output. The files that its settings mention are packed.
    sees_calls: bool = False  # That program's own calls to models pass through bakeoff.
    is_free: bool = False  # It calls nothing.
    is_recorded: bool = False  # Its outputs were made before this run.
    has_own_measures: bool = False  # Its outputs may come with measures under names of the user's choice.
    borrows_model: bool = False  # It asks the Experiment's default model.
    models: Sequence[ModelSettings] = ()
    model_hints: Sequence[str] = ()  # Names of models that it seems to call, for filters.
    tools: Sequence[Tool] = ()
    functions: Sequence[str] = ()  # Python functions, as module:name.
    command: Sequence[str] = ()  # The program that it starts, and its arguments.
    prompt_files: Sequence[str] = ()  # Templates, each from a field whose name ends in File.
    key_variables: Mapping[str, str] = {}  # The environment variables that it needs, each with what needs it.
    templates: Sequence[str | None] = ()  # Those that a model is shown.
    reads_other_columns: bool = True  # Ones that neither `templates` nor `history_column` names.
    needs_columns_named: bool = False  # An image is of no use to it unless a template names the column.
    history_column: str | None = None
    output_columns: Mapping[str, str] = {}  # By field. They hold its outputs, so no other variant sees them.
    example_ids: Sequence[str] = ()  # The cases that it is shown with their answers.

    @property
    def is_live_contestant(self) -> bool:
        return self.role == "contestant" and not self.is_recorded

    @property
    def runs_user_code(self) -> bool:
        return self.is_own_code or bool(self.functions)

    @property
    def uses_environment(self) -> bool:
        """Whether any variable or package of its runner can change its outputs."""
        return self.is_own_code or bool(self.tools)


class VariantKind:
    """The settings of one kind of variant. Its KindRunner, in bakeoff_runners.variants, runs it."""

    def facts(self) -> Facts:
        return Facts()

    def lack(self, dataset: Dataset) -> str | None:
        """What is still missing when the defaults are merged in, and how to give it."""
        return None

    def unmeasured(self, dataset: Dataset) -> set[str]:
        """Which of cost and latency its outputs never have."""
        return set()

    def over_defaults(self, written: Any, defaults: Json, model: Json) -> Any:
        """Its settings as written, over its kind's defaults. `model` is the model fields of `defaults.chat`."""
        return merged(defaults, written) if defaults else written

    def without_prices(self) -> Self:
        """A price changes what an output cost, and not the output."""
        return self


class Message(Model):
    """One message of a conversation."""

    role: Literal["system", "developer", "user", "assistant"] = Field(description="Who speaks.")
    content: str = Field(description="A template.")


class Chat(ModelSettings, VariantKind):
    """One prompt to one model."""

    system: str | None = Field(None, description="A template for the system message.")
    prompt: str | None = Field(None, description="A template for the user's message.")
    prompt_file: str | None = Field(None, description="A file that holds the prompt's template.")
    messages: list[Message] | None = Field(None, description="A whole conversation, in place of `prompt`.")
    examples: list[str] = Field([], description="Ids of cases to send first as worked examples, with their answers.")
    history: str | None = Field(None, description="A column of messages to send first.")
    replay: bool = Field(False, description="Send a captured request as it came, to this model. No tool is executed.")
    response_schema: Json | None = Field(None, description="A JSON Schema that the reply must follow.")

    def facts(self) -> Facts:
        return Facts(
            reuse="unchanged",
            is_own_code=False,
            models=[self],
            prompt_files=[self.prompt_file] if self.prompt_file else [],
            templates=[self.system, self.prompt, *(message.content for message in self.messages or ())],
            reads_other_columns=self.replay,
            needs_columns_named=True,
            history_column=self.history,
            example_ids=self.examples,
        )

    def lack(self, dataset: Dataset) -> str | None:
        prompts = sum(each not in (None, False) for each in (self.prompt, self.prompt_file, self.messages, self.replay))
        if prompts > 1 or not (prompts or self.history or dataset.turns):
            return "set exactly one of chat.prompt, chat.promptFile, chat.messages and chat.replay."
        return None

    def over_defaults(self, written: Json, defaults: Json, model: Json) -> Json:
        prompts = ("prompt", "promptFile", "messages", "replay")
        if any(map(written.get, prompts)):
            defaults = {field: value for field, value in defaults.items() if field not in prompts}
        return merged(defaults, written)

    def without_prices(self) -> Self:
        return self.model_copy(update={"price": None})


class Agent(ModelSettings):
    """A member of a team. Without a model, it takes the model fields of `defaults.chat`."""

    name: Name = Field(description="Unique in its team.")
    system: str | None = Field(None, description="A template for its instructions.")
    tools: list[Tool] = Field([], max_length=64, description="What it may call.")


class Team(Model, VariantKind):
    """Agents that work on one task."""

    mode: Literal["sequence", "supervisor", "vote"] = Field(
        "sequence", description="Each builds on the last, the first delegates, or the commonest answer wins."
    )
    task: str = Field("", description="A template for the task.")
    max_steps: int = Field(12, ge=1, le=1000, description="Model calls for the whole team, in one case.")
    agents: list[Agent] = Field([], max_length=32, description="Its members, in order.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_unique((agent.name for agent in self.agents), "agents")
        return self

    def facts(self) -> Facts:
        tools = [tool for agent in self.agents for tool in agent.tools]
        return Facts(
            reuse="versioned" if tools else "unchanged",
            is_own_code=False,
            models=self.agents,
            tools=tools,
            functions=[tool.python for tool in tools if tool.python],
            key_variables={name: purpose for tool in tools for name, purpose in tool.key_variables.items()},
            templates=[self.task, *(agent.system for agent in self.agents)],
            reads_other_columns=False,
            needs_columns_named=True,
        )

    def lack(self, dataset: Dataset) -> str | None:
        return (
            None
            if self.agents and (self.task or dataset.turns)
            else "a team needs a `task` and at least one of `agents`."
        )

    def over_defaults(self, written: Json, defaults: Json, model: Json) -> Json:
        team = merged(defaults, written)
        if model:
            team["agents"] = [each if each.get("model") else merged(model, each) for each in team.get("agents", [])]
        return team

    def without_prices(self) -> Self:
        return self.model_copy(update={"agents": [agent.model_copy(update={"price": None}) for agent in self.agents]})


class Python(Model, VariantKind):
    """Your own code."""

    function: FunctionName | None = Field(None, description="module:name of a function (case, config), or an object.")
    config: Json = Field({}, description="Passed to it as `config`.")

    def facts(self) -> Facts:
        hints = [value for key, value in self.config.items() if "model" in key.lower() and isinstance(value, str)]
        functions = [self.function] if self.function else []
        return Facts(reuse="versioned", sees_calls=True, has_own_measures=True, functions=functions, model_hints=hints)

    def lack(self, dataset: Dataset) -> str | None:
        return None if self.function else "set python.function, as module:name."


class Command(Model, VariantKind):
    """Your own program, in any language. It is run once for each case."""

    run: list[Annotated[str, Field(pattern=r"^[^\x00]*$")]] = Field(
        [], max_length=256, description="The program and its arguments. It reads the case from stdin, as JSON."
    )

    def facts(self) -> Facts:
        # Nothing shows which files and variables it reads, so only its calls are reused.
        return Facts(reuse="never", sees_calls=True, command=self.run)

    def lack(self, dataset: Dataset) -> str | None:
        return None if self.run and self.run[0] else "set command.run, as [node, agent.js]."


class Expect(Model):
    """How to tell a reply of the right release: exactly one of header and path. Any other reply is never scored."""

    header: str | None = Field(None, description="A header of the reply, such as x-version.")
    path: str | None = Field(None, description="JMESPath into the reply.")
    equals: str | bool | int = Field(description="What it must hold.")
    wait_at_most: Duration = Field(600, description="If a case gets only other replies for this long, the run stops.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.chosen(("header", "path"))
        return self


class Http(Model, VariantKind):
    """A service."""

    url: str = Field("", description="Where to send each case. A template, whose values are URL-encoded.")
    method: Literal["GET", "POST", "PUT"] = Field("POST", description="The HTTP method.")
    body: Any = Field(None, description="A JSON body, whose strings are templates.")
    headers: dict[str, str] = Field({}, description="Fixed headers. Keep secrets in `headersFromEnv`.")
    headers_from_env: dict[str, Variable] = Field({}, description="Headers, each read from an environment variable.")
    output: str | None = Field(
        None, description="JMESPath into the reply, or into each event of a stream. Default: all of it."
    )
    expect: Expect | None = added(None, description="Wait out replies that come from another release.")

    def facts(self) -> Facts:
        keys = dict.fromkeys(self.headers_from_env.values(), "A header")
        return Facts(reuse="versioned", is_own_code=False, key_variables=keys, needs_columns_named=True)

    def lack(self, dataset: Dataset) -> str | None:
        is_address = self.url.startswith(("http://", "https://"))
        return None if is_address else "set http.url to an http:// or https:// address."

    def unmeasured(self, dataset: Dataset) -> set[str]:
        return {"cost"}


class Recorded(Model, VariantKind):
    """Outputs that exist already."""

    column: str | None = Field(None, description="A column of the dataset.")
    error_column: str | None = Field(None, description="With `column`: where this is filled, the output failed.")
    latency_column: str | None = Field(None, description="With `column`: the seconds that each output took.")
    usage_column: str | None = added(None, description="With `column`: each output's tokens and `usd`, as an object.")
    run: str | None = Field(None, description="An earlier run: lastPassed, previous, or a tag.")
    variant: str | None = Field(None, description="Whose outputs in that run. Default: its candidate, or its best.")
    if_none: Literal["skip"] | None = Field(
        None, description="With no such run, leave this out. Default: Inconclusive."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.chosen(("column", "run")) == "run" and self.columns:
            raise ValueError("errorColumn, latencyColumn and usageColumn go with `column`; an earlier run has its own")
        return self

    @property
    def columns(self) -> dict[str, str]:
        """Those that it names, by field."""
        named = {"column": self.column, "errorColumn": self.error_column, "latencyColumn": self.latency_column}
        return {field: name for field, name in (named | {"usageColumn": self.usage_column}).items() if name}

    def facts(self) -> Facts:
        return Facts(
            role="earlierRun" if self.run else "contestant",
            is_own_code=False,
            is_free=True,
            is_recorded=True,
            reads_other_columns=False,
            output_columns=self.columns,
        )

    def unmeasured(self, dataset: Dataset) -> set[str]:
        if not self.column or dataset.traffic:
            return set()
        sources = {"cost": self.usage_column, "latency": self.latency_column}
        return {measure for measure, column in sources.items() if not column}


class Anchor(VariantKind):
    """In a manifest it is only a name."""

    def __init__(self, name: str) -> None:
        self.name, self.asks_model = name, name == "zeroShot"

    def facts(self) -> Facts:
        return Facts(
            role="anchor",
            reuse="unchanged" if self.asks_model else "never",
            is_own_code=False,
            is_free=not self.asks_model,
            borrows_model=self.asks_model,
            reads_other_columns=False,
            needs_columns_named=not self.asks_model,
        )

    def lack(self, dataset: Dataset) -> str | None:
        return None if self.asks_model or dataset.expected else f"the {self.name} anchor needs `dataset.expected`."


class Defaults(Model):
    """Merged under each variant of the same kind."""

    chat: Chat | None = Field(None, description="For chat variants.")
    team: Team | None = Field(None, description="For team variants.")
    python: Python | None = Field(None, description="For python variants.")
    http: Http | None = Field(None, description="For http variants.")
    command: Command | None = added(None, description="For command variants.")


class Rewrite(Model):
    """Changes the requests that an app sends to its models. They still go to the app's own address, with its key."""

    model: str | None = Field(None, min_length=1, description="The model to ask instead, as that address names it.")
    only: str | None = Field(None, description="Change only the requests for this model. Default: all but embeddings.")
    extra: Json = Field({}, description="Other parameters to set, in the API's own names. A null removes one.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.model or self.extra):
            raise ValueError("set `model` or `extra`, or nothing is rewritten")
        for name in self.extra.keys() & {"model", "stream", "messages", "input", "contents"}:
            advice = "set `rewrite.model`" if name == "model" else "the app depends on it"
            raise ValueError(f"extra: {name!r} cannot be changed here; {advice}")
        return self


class Variant(Model):
    """One contestant: exactly one of chat, team, python, command, http, recorded and anchor."""

    name: Name = Field(description="Unique in its Experiment.")
    version: str | None = Field(
        None, description="Names the code or weights behind it. Outputs that can change unseen are reused only if set."
    )
    chat: Chat | None = Field(None, description="One prompt to one model.")
    team: Team | None = Field(None, description="Agents that work on one task.")
    python: Python | None = Field(None, description="Your own code.")
    command: Command | None = added(None, description="Your own program, in any language.")
    http: Http | None = Field(None, description="A service.")
    recorded: Recorded | None = Field(None, description="Outputs that exist already.")
    anchor: Literal["majority", "zeroShot", "oracle"] | None = Field(
        None, description="A floor or a ceiling to read scores against. It never wins."
    )
    rewrite: Rewrite | None = added(None, description="Changes the model calls that the variant's own code makes.")
    matrix: dict[str, list[Any]] = Field({}, description="Paths and their values. Every combination becomes a Trial.")
    runner: Runner | None = Field(None, description="Laid over the Experiment's runner.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        kind = self.chosen(KINDS)
        if self.rewrite and not self.facts.sees_calls:
            raise ValueError(f"`rewrite` changes an app's own calls, and a {kind} variant has none; remove it")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def settings(self) -> VariantKind:
        return Anchor(self.anchor) if self.anchor else getattr(self, self.kind)

    @property
    def facts(self) -> Facts:
        return self.settings.facts()

    @property
    def earlier_run(self) -> str | None:
        return self.recorded.run if self.recorded else None

    @property
    def has_own_image(self) -> bool:
        return bool(self.runner and self.runner.image)

    @property
    def models(self) -> Sequence[ModelSettings]:
        return self.facts.models

    @property
    def reads(self) -> list[str]:
        """The files and functions whose content its outputs depend on."""
        facts = self.facts
        return [*facts.prompt_files, *facts.functions]


KINDS = tuple(
    field for field in Variant.model_fields if field not in ("name", "version", "rewrite", "matrix", "runner")
)
