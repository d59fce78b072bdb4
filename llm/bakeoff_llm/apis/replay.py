"""Fits a captured request to the API of the model that is to answer it, or says which part does not fit."""

from collections.abc import Sequence
from typing import NoReturn

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.apis import chat_api_for
from bakeoff_llm.apis.base import ChatApi
from bakeoff_llm.apis.chat_completions import ChatCompletions
from bakeoff_llm.apis.conversion import is_providers_tool, picked, well_formed
from bakeoff_llm.apis.messages import Messages
from bakeoff_llm.faults import Unavailable
from bakeoff_llm.protocol import REPLAYED, ChatRequest
from bakeoff_llm.thinking import OUTPUT_ITEMS

_COMMON_PARTS = ("text", "image_url")


def carried_over(request: ChatRequest, fields: Json, settings: ModelSettings) -> tuple[ChatRequest, Json]:
    """With the captured parameters to send. `fields` are the capture's, and `settings` the replaying variant's.

    Raises Unavailable, since a model that is asked less than production was cannot be compared with it.
    """
    api = chat_api_for(settings, tools=bool(request.tools))
    parameters = {name: value for name, value in picked(fields, *REPLAYED).items() if name not in settings.extra}
    if settings.extra.get("tools") == []:
        parameters = {name: value for name, value in parameters.items() if "tool" not in name}
    try:
        with well_formed():
            for tool in filter(is_providers_tool, request.tools or ()):
                _refuse(f"the tool {tool['type']} is the provider's own, and a replay runs no tool", "tools: []")
            if fields.get("api", ChatCompletions.name) == api.name:
                return request, parameters
            tools = [_tool(tool, api) for tool in request.tools or ()]
            messages = [_message(message, api) for message in request.messages]
            return ChatRequest(messages, tools), _parameters(parameters, api)
    except ValueError:
        raise Unavailable("BadCase: its `messages`, `tools` or `request` are not in the form of a capture") from None


def _refuse(why: str, instead: str = "") -> NoReturn:
    advice = f" To replay without it, set `extra: {{{instead}}}`." if instead else ""
    raise Unavailable(f"NotCarriedOver: {why}.{advice}")


def _lacks(api: type[ChatApi], part: str, instead: str = "") -> NoReturn:
    _refuse(f"the {api.name} API cannot be sent {part}", instead)


def _parameters(given: Json, api: type[ChatApi]) -> Json:
    for name in api.lacks:
        if given.pop(name, None):  # A penalty of 0 asks for nothing.
            _lacks(api, f"`{name}`", f"{name}: null")
    if api is Messages and given.get("response_format", {}).get("type") == "json_object":
        _lacks(api, "a JSON `response_format` with no schema", "response_format: null")
    if isinstance(choice := given.get("tool_choice"), dict) and choice["type"] != "function":
        _lacks(api, f"a `tool_choice` of the type {choice['type']}", "tool_choice: null")
    return given


def _tool(tool: Json, api: type[ChatApi]) -> Json:
    if "function" not in tool:
        _lacks(api, "another API's custom tool", "tools: []")
    return {"type": "function", "function": picked(tool["function"], "name", "description", "parameters", "strict")}


def _message(message: Json, api: type[ChatApi]) -> Json:
    """Marks for a provider's cache, and another model's thinking, are left out: they are no part of the question."""
    for item in message.get(OUTPUT_ITEMS, ()):
        _lacks(api, f"an item of the type {item['type']}")
    if any("function" not in call for call in message.get("tool_calls") or ()):
        _lacks(api, "a call to another API's custom tool")
    content = message.get("content")
    if isinstance(content, list):
        content = _parts(content, message["role"], api)
    return {"content": content} | picked(message, "role", "tool_calls", "tool_call_id")


def _parts(parts: Sequence[Json], role: str, api: type[ChatApi]) -> list[Json]:
    for part in parts:
        if part["type"] not in _COMMON_PARTS:
            _lacks(api, f"a part of the type {part['type']}")
        if part["type"] != "text" and role == "tool" and api is ChatCompletions:
            _lacks(api, "an image in a tool's result")
    return [picked(part, "type", *_COMMON_PARTS) for part in parts]
