"""The things that an Experiment compares.

Fields that `defaults` can supply are optional here; `resolve` checks that the merged variant is complete.
"""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from bakeoff_core.spec.base import Duration, FunctionName, Json, Model, Name, Variable, added, require_unique
from bakeoff_core.spec.runner import Runner

KINDS = ("chat", "team", "python", "http", "recorded", "anchor")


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

    def settings(self) -> "ModelSettings":
        """These fields alone, without a subclass's."""
        return ModelSettings.model_validate(
            self.model_dump(include=set(ModelSettings.model_fields), exclude_unset=True)
        )


class Message(Model):
    """One message of a conversation."""

    role: Literal["system", "developer", "user", "assistant"] = Field(description="Who speaks.")
    content: str = Field(description="A template.")


class Chat(ModelSettings):
    """One prompt to one model."""

    system: str | None = Field(None, description="A template for the system message.")
    prompt: str | None = Field(None, description="A template for the user's message.")
    prompt_file: str | None = Field(None, description="A file that holds the prompt's template.")
    messages: list[Message] | None = Field(None, description="A whole conversation, in place of `prompt`.")
    examples: list[str] = Field([], description="Ids of cases to send first as worked examples, with their answers.")
    history: str | None = Field(None, description="A column of messages to send first.")
    replay: bool = Field(False, description="Send a captured request as it came, to this model. No tool is executed.")
    response_schema: Json | None = Field(None, description="A JSON Schema that the reply must follow.")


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


class Agent(ModelSettings):
    """A member of a team. Without a model, it takes the model fields of `defaults.chat`."""

    name: Name = Field(description="Unique in its team.")
    system: str | None = Field(None, description="A template for its instructions.")
    tools: list[Tool] = Field([], max_length=64, description="What it may call.")


class Team(Model):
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


class Python(Model):
    """Your own code."""

    function: FunctionName | None = Field(None, description="module:name of a function (case, config), or an object.")
    config: Json = Field({}, description="Passed to it as `config`.")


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


class Http(Model):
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


class Recorded(Model):
    """Outputs that exist already."""

    column: str | None = Field(None, description="A column of the dataset.")
    error_column: str | None = Field(None, description="With `column`: where this is filled, the output failed.")
    latency_column: str | None = Field(None, description="With `column`: the seconds that each output took.")
    run: str | None = Field(None, description="An earlier run: lastPassed, previous, or a tag.")
    variant: str | None = Field(None, description="Whose outputs in that run. Default: its candidate, or its best.")
    if_none: Literal["skip"] | None = Field(
        None, description="With no such run, leave this out. Default: Inconclusive."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.chosen(("column", "run")) == "run" and self.columns:
            raise ValueError("errorColumn and latencyColumn go with `column`; an earlier run has its own")
        return self

    @property
    def columns(self) -> dict[str, str]:
        """Those that it names, by field."""
        named = {"column": self.column, "errorColumn": self.error_column, "latencyColumn": self.latency_column}
        return {field: name for field, name in named.items() if name}


class Defaults(Model):
    """Merged under each variant of the same kind."""

    chat: Chat | None = Field(None, description="For chat variants.")
    team: Team | None = Field(None, description="For team variants.")
    python: Python | None = Field(None, description="For python variants.")
    http: Http | None = Field(None, description="For http variants.")


class Variant(Model):
    """One contestant: exactly one of chat, team, python, http, recorded and anchor."""

    name: Name = Field(description="Unique in its Experiment.")
    version: str | None = Field(
        None, description="Names the code or weights behind it. Outputs that can change unseen are reused only if set."
    )
    chat: Chat | None = Field(None, description="One prompt to one model.")
    team: Team | None = Field(None, description="Agents that work on one task.")
    python: Python | None = Field(None, description="Your own code.")
    http: Http | None = Field(None, description="A service.")
    recorded: Recorded | None = Field(None, description="Outputs that exist already.")
    anchor: Literal["majority", "zeroShot", "oracle"] | None = Field(
        None, description="A floor or a ceiling to read scores against. It never wins."
    )
    matrix: dict[str, list[Any]] = Field({}, description="Paths and their values. Every combination becomes a Trial.")
    runner: Runner | None = Field(None, description="Laid over the Experiment's runner.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.chosen(KINDS)
        return self

    @property
    def kind(self) -> str:
        return self.chosen(KINDS)

    @property
    def earlier_run(self) -> str | None:
        return self.recorded.run if self.recorded else None

    @property
    def has_own_image(self) -> bool:
        return bool(self.runner and self.runner.image)

    @property
    def models(self) -> list[ModelSettings]:
        """The models that it is declared to call."""
        return [self.chat] if self.chat else list(self.team.agents) if self.team else []

    @property
    def tools(self) -> list[Tool]:
        return [tool for agent in self.team.agents for tool in agent.tools] if self.team else []

    @property
    def reads(self) -> list[str]:
        """The files and functions that it names."""
        named = [self.chat and self.chat.prompt_file, self.python and self.python.function]
        return [each for each in (*named, *(tool.python for tool in self.tools)) if isinstance(each, str)]
