"""The tools that agents and Judges call, and the loop in which they call them."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import msgspec

from bakeoff_core.errors import suggest
from bakeoff_core.records.evidence import Usage
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.variants import ModelSettings, Tool
from bakeoff_llm import Meter, ModelClient, Reply
from bakeoff_llm.faults import Fatal, VariantError
from bakeoff_llm.keys import read_key, scrub
from bakeoff_llm.retry import send_with_retries
from bakeoff_llm.web import JSON_HEADERS, transient
from bakeoff_runners.spans import RunTool, traced_tool
from bakeoff_runners.templates import as_text
from bakeoff_runners.usercode.supervisor import UserCode
from bakeoff_runners.usercode.types import Result

if TYPE_CHECKING:
    from bakeoff_runners.mcp_session import McpSession

SERPER_URL = "https://google.serper.dev/search"


class Offer(NamedTuple):
    """One tool, as a model sees it and as we run it."""

    name: str
    description: str
    parameters: Json
    run: RunTool


def one_text(name: str) -> Json:
    """The parameters of a tool that takes one string."""
    return {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}


class Toolbox:
    """Connects on first use, and stays connected until it is left."""

    def __init__(self, tools: Sequence[Tool], code: UserCode) -> None:
        self._tools, self._code, self._models = tools, code, code.models
        self._sessions: dict[int, McpSession] = {}
        self._offers: list[Offer] | None = None
        self._opening = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions.values()))

    async def offers(self, meter: Meter) -> list[Offer]:
        if self._offers is None:
            with meter.waiting():
                async with self._opening:
                    if self._offers is None:
                        offers = [each for tool in self._tools for each in await self._open(tool)]
                        spans = self._models.spans
                        self._offers = [each._replace(run=traced_tool(spans, each.run, each.name)) for each in offers]
        return self._offers

    async def _open(self, tool: Tool) -> list[Offer]:
        if tool.python:
            loaded = await self._code.describe(tool.python, meter=Meter(), as_tool=True)
            name = re.split(r"[:.]", tool.python)[-1]
            return [Offer(name, loaded.description, loaded.parameters or {}, partial(self._python, tool.python))]
        if tool.mcp:
            from bakeoff_runners.mcp_session import McpSession

            session = self._sessions.setdefault(id(tool), McpSession(tool.mcp, self._models.allowance))
            return [Offer(*listed, partial(session.call, listed[0])) for listed in await session.tools()]
        search = partial(self._serper, read_key("SERPER_API_KEY", "The serper tool"))
        return [Offer("web_search", "Search the web with Google.", one_text("query"), search)]

    async def _python(self, function: str, arguments: Json, meter: Meter) -> str:
        timeout = self._models.allowance.case_timeout
        try:
            value = await self._code.apply(function, (), arguments, meter=meter, timeout=timeout)
        except VariantError as error:
            return f"Error: {error}"
        return as_text(value.output if isinstance(value, Result) else value)

    async def _serper(self, key: str, arguments: Json, meter: Meter) -> str:
        from yarl import URL

        if not (query := as_text(arguments.get("query", "")).strip()):
            return "Error: give a `query`."
        headers, body = JSON_HEADERS | {"X-API-KEY": key}, msgspec.json.encode({"q": query})

        async def send() -> tuple[str, Usage]:
            response = await self._models.web.request("POST", URL(SERPER_URL), headers, body)
            said = f"Serper answered {response.status}: {scrub(response.text, 300)}"
            if response.status in (401, 402, 403) or (response.status == 400 and "credits" in response.text):
                raise Fatal(Reason.AUTHENTICATION_FAILED, f"Check SERPER_API_KEY and its credit. {said}")
            if response.status == 429 or response.status >= 500:
                raise transient(response.status, response.headers, said)
            return response.text if response.status == 200 else f"Error: {said}", Usage(calls=1)

        return await send_with_retries(send, "serper", self._models.allowance, meter)


class Steps:
    """The model calls that are left, for one conversation or for several that share them."""

    def __init__(self, most: int) -> None:
        self._most = self._left = most

    def take(self) -> None:
        if not self._left:
            raise VariantError(f"StepLimit: no answer after {self._most} model calls")
        self._left -= 1


async def converse(
    client: ModelClient,
    settings: ModelSettings,
    messages: Sequence[Json],
    toolbox: Toolbox,
    *,
    meter: Meter,
    max_steps: int | Steps,
    also: Sequence[Offer] = (),
    record: Callable[[Json], None] = lambda _: None,
) -> Reply:
    """Runs the tools that the model calls until it answers. `record` is given each new message.

    A call that is malformed or that fails is told to the model, which may try again. Running out of steps is a
    VariantError.
    """
    steps = Steps(max_steps) if isinstance(max_steps, int) else max_steps
    offers = _by_name([*await toolbox.offers(meter), *also])
    tools = [
        {"type": "function", "function": {"name": name, "description": each.description, "parameters": each.parameters}}
        for name, each in offers.items()
    ]
    said = list(messages)
    while True:
        steps.take()
        reply = await client.chat(settings, said, meter=meter, tools=tools)
        said.append(reply.message)
        record(reply.message)
        if not reply.tool_calls:
            return reply
        for call in reply.tool_calls:
            result = {"role": "tool", "tool_call_id": call.get("id"), "content": await _run(call, offers, meter)}
            said.append(result)
            record(result)


def _by_name(offers: list[Offer]) -> dict[str, Offer]:
    names = [re.sub(r"[^A-Za-z0-9_-]", "_", offer.name)[:64] for offer in offers]  # All that providers accept.
    for name, count in Counter(names).items():
        if count > 1:
            raise Fatal(Reason.INVALID_SPEC, f"{count} tools are named {name!r}, so a model could not tell them apart.")
    return dict(zip(names, offers, strict=True))


def read_call(call: Json) -> tuple[str, Any]:
    """A tool call's name and arguments. Arguments that are not JSON stay as they came."""
    if isinstance(custom := call.get("custom"), dict):  # Such a tool takes free text.
        return str(custom.get("name")), custom.get("input")
    function = given if isinstance(given := call.get("function"), dict) else {}
    name, arguments = str(function.get("name")), function.get("arguments") or {}
    try:
        return name, msgspec.json.decode(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return name, arguments


async def _run(call: Json, offers: dict[str, Offer], meter: Meter) -> str:
    name, arguments = read_call(call)
    if name not in offers:
        return f"Error: there is no tool {name!r}. {suggest(name, offers)}"
    if not isinstance(arguments, dict):
        return "Error: the arguments must be a JSON object."
    return await offers[name].run(arguments, meter)
