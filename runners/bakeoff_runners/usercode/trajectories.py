"""Reads what agent frameworks call a conversation as chat-completions messages.

It goes by shape, and imports no framework. Whatever it does not recognise may be a tool call, so it is never skipped.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

Json = dict[str, Any]

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool", "AIMessageChunk": "assistant"}
_ROLES |= {role: role for role in ("system", "developer", "user", "assistant", "tool")}
_TEXTS = ("text", "input_text", "output_text", "refusal", "system-prompt", "user-prompt")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "compaction", "mcp_list_tools")
_MEDIA = ("image", "image_url", "input_image", "audio", "input_audio", "file", "input_file", "document")
_CALL = re.compile(r"(.*[_-])?(tool_use|call)")
_RESULT = re.compile(r"(.*[_-])?(tool_result|call_output|tool-return|retry-prompt)")
_CALL_FIELD = re.compile("tool|func|call|action|step", re.IGNORECASE)
_KNOWN_FIELDS = ("tool_calls", "invalid_tool_calls", "tool_call_chunks", "function_call", "tool_call_id", "tool_name")


class UnreadableTrajectory(ValueError):
    pass


def read(given: Any) -> list[Json]:
    """From a list of messages, or a framework's result that holds one. Raises Unreadable."""
    if hasattr(given, "all_messages"):  # pydantic-ai
        given = given.all_messages()
    elif hasattr(given, "new_items"):  # openai-agents. Its `to_input_list` can lose what came before a handoff.
        asked = [{"role": "user", "content": given.input}] if isinstance(given.input, str) else given.input
        given = [*asked, *(item.raw_item for item in given.new_items)]
    elif isinstance(given, Mapping):  # LangGraph's state
        given = given.get("messages")
    if not isinstance(given, list | tuple):
        raise UnreadableTrajectory
    messages = [message for item in given for message in messages_of(getattr(item, "raw_item", item))]
    if sum(each["role"] == "tool" for each in messages) > len(calls_in(messages)):
        raise UnreadableTrajectory  # A tool answered a call that is not there.
    return messages


def calls_in(messages: list[Json]) -> list[Json]:
    return [call for message in messages for call in message.get("tool_calls") or ()]


def _fields(value: Any) -> Json:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        return dict(value.model_dump())
    if hasattr(value, "__dict__"):
        return dict(vars(value))
    raise UnreadableTrajectory


def messages_of(given: Any) -> list[Json]:
    if isinstance(given, tuple) and len(given) == 2:  # LangChain's (role, text)
        given = {"role": given[0], "content": given[1]}
    item = _fields(given)
    if "choices" in item:
        return messages_of(item["choices"][0]["message"])
    if item.get("object") == "response":
        return [message for each in item["output"] for message in messages_of(each)]
    if item.get("kind") in ("request", "response"):  # pydantic-ai
        return _parts("user" if item["kind"] == "request" else "assistant", item["parts"])
    if item.keys() == {"type", "data"}:  # LangChain's messages_to_dict
        return messages_of(item["data"])
    if role := _ROLES.get(item.get("role") or item.get("type") or ""):
        return _message(role, item)
    return _parts("assistant", [item])  # An item of OpenAI's Responses.


def _message(role: str, item: Json) -> list[Json]:
    if any(value and _CALL_FIELD.search(name) and name not in _KNOWN_FIELDS for name, value in item.items()):
        raise UnreadableTrajectory
    content = item.get("content", item.get("parts"))
    labels = {name: item[name] for name in ("agent", "name") if item.get(name)}
    if role == "tool":
        return [_result(item, content) | labels]
    older = item.get("function_call") or (item.get("additional_kwargs") or {}).get("function_call")
    listed = [*(item.get("tool_calls") or ()), *(item.get("invalid_tool_calls") or ()), *([older] if older else ())]
    calls = [_call(_fields(each)) for each in listed]
    if isinstance(content, list | tuple | Mapping):
        messages = _parts(role, [content] if isinstance(content, Mapping) else content)
    else:
        messages = [{"role": role} | ({"content": content} if "content" in item else {})]
    # LangChain lists a call both in the content and beside it.
    in_content = {call["id"] for call in calls_in(messages) if call["id"]}
    if calls := [call for call in calls if call["id"] not in in_content]:
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": None})
        messages[-1].setdefault("tool_calls", []).extend(calls)
    return [message | labels for message in messages]


def _parts(role: str, parts: Any) -> list[Json]:
    messages: list[Json] = []

    def current(role: str) -> Json:
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": None})
        return messages[-1]

    for each in parts:
        kind, part = _part(each)
        if kind in _TEXTS or kind in _MEDIA:
            message = current("system" if kind == "system-prompt" else role)
            message["content"] = (message["content"] or "") + _text([each])
        elif kind == "retry-prompt" and not part.get("tool_name"):
            messages.append({"role": "user", "content": str(part.get("content"))})
        elif _CALL.fullmatch(kind):
            call = _call({"name": kind.removesuffix("_call")} | part if _is_hosted(kind, part) else part)
            current("assistant").setdefault("tool_calls", []).append(call)
        elif _RESULT.fullmatch(kind):
            messages.append(_result(part, _first(part, "content", "output", "response")))
        elif kind not in _THOUGHTS:
            raise UnreadableTrajectory
    return messages


def _is_hosted(kind: str, part: Json) -> bool:
    """Such as `web_search_call`, whose type is the only name that its tool has."""
    return kind.endswith("_call") and kind not in ("function_call", "tool_call") and not part.get("name")


def _part(given: Any) -> tuple[str, Json]:
    if isinstance(given, str):
        return "text", {"text": given}
    part = _fields(given)
    if kind := part.get("part_kind") or part.get("type"):
        return str(kind), part
    # Gemini and Bedrock name a part by the one field that it has.
    if call := _first(part, "function_call", "functionCall", "toolUse"):
        return "tool_use", _fields(call)
    if result := _first(part, "function_response", "functionResponse", "toolResult"):
        return "tool_result", _fields(result)
    if _first(part, "inline_data", "inlineData", "file_data", "fileData"):
        return "file", part
    if isinstance(part.get("text"), str):
        return "thinking" if part.get("thought") else "text", part
    raise UnreadableTrajectory


def _text(content: Any) -> Any:
    if not isinstance(content, list | tuple):
        return content
    pieces = []
    for kind, part in map(_part, content):
        if kind not in _TEXTS and kind not in _MEDIA:
            raise UnreadableTrajectory
        pieces.append(f"[{kind}]" if kind in _MEDIA else _as_text(_first(part, "text", "content", "refusal") or ""))
    return "".join(pieces)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _call(call: Json) -> Json:
    named = _fields(call.get("function") or call.get("custom") or call)
    if not isinstance(name := _first(named, "name", "tool_name"), str) or not name:
        raise UnreadableTrajectory
    arguments = _as_text(_first(named, "arguments", "args", "input", "action") or {})
    return {"id": _call_id(call), "type": "function", "function": {"name": name, "arguments": arguments}}


def _result(part: Json, content: Any) -> Json:
    with suppress(UnreadableTrajectory):  # A tool may return any data.
        content = _text(content)
    return {"role": "tool", "tool_call_id": _call_id(part), "content": _as_text("" if content is None else content)}


def _call_id(part: Json) -> str:
    return str(_first(part, "call_id", "tool_call_id", "tool_use_id", "toolUseId", "id") or "")


def _first(fields: Json, *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)
