"""OpenAI's Responses API."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.apis.base import PERSONAL, ChatApi, failed
from bakeoff_llm.apis.chat_completions import fault_of, response_format, tokens_in
from bakeoff_llm.apis.conversion import function_call, parts_of, picked, plain, present, stored_message, well_formed
from bakeoff_llm.events import DONE, events_in
from bakeoff_llm.protocol import ChatRequest, ModelResponse, Reply, text_of
from bakeoff_llm.routes import OPENAI, Route, direct_route
from bakeoff_llm.thinking import OUTPUT_ITEMS, joined, split_thinking

_NO_CHAT_ENDPOINT = re.compile(r"^responses/|-pro\b|codex|deep-research|computer-use")
_CALLS = ("function_call", "custom_tool_call")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_ANSWER_EVENTS = tuple(
    f"response.{kind}.delta" for kind in ("output_text", "refusal", "function_call_arguments", "custom_tool_call_input")
)


class _Response(Struct):
    output: list[Json] | None = None
    status: str | None = None
    error: Json | None = None
    incomplete_details: Json | None = None
    usage: Json | None = None
    model: Any = None
    service_tier: str | None = None

    def read(self) -> ModelResponse[Reply]:
        usage = self.usage and _chat_usage(self.usage)
        tokens = tokens_in(usage, self.service_tier)
        if self.error or self.status in ("failed", "cancelled"):
            return failed(self.error or {"message": self.status}, tokens)
        if self.output is None or self.status in ("queued", "in_progress"):
            raise ValueError("it has no finished `output`")
        with well_formed():
            written = _written(self.output)
            calls = [_chat_call(item) for item in self.output if item["type"] in _CALLS]
            thoughts = [_thought(item) for item in self.output if item["type"] == "reasoning"]
        text, thinking = split_thinking(written)
        message: Json = {"role": "assistant", "content": text}
        finish, fault = "stop", None
        if calls:
            message |= {"content": text or None, "tool_calls": calls}
            finish = "tool_calls"
            if len(calls) < len(self.output):  # The model goes on from its reasoning, so all goes back as it came.
                message[OUTPUT_ITEMS] = self.output
        if self.status == "incomplete":
            reason = str((self.incomplete_details or {}).get("reason"))
            kind = fault_of(reason)
            finish, fault = (reason, (kind, reason)) if kind else ("length", None)
        reply = Reply(text, message, calls, finish, joined([*thoughts, thinking]))
        stored = stored_message(reply, written)
        return ModelResponse(reply, tokens, self.model, fault, raw_message=stored, raw_usage=usage)


class _Event(Struct):
    type: str = ""
    delta: Any = None


class _ResponsesOpening(Struct):
    input: str | list[msgspec.Raw] = []  # Only those up to the user's first are parsed.
    user: Any = None
    safety_identifier: Any = None


class Responses(ChatApi):
    name = path = "responses"
    response_type = _Response
    may_hide_cuts = True  # llama.cpp calls every response completed.
    lacks = ("stop", "seed", "presence_penalty", "frequency_penalty")

    def __init__(self, settings: ModelSettings, extra: Json) -> None:
        chosen = {"temperature": settings.temperature, "max_output_tokens": settings.max_tokens}
        # Or OpenAI would keep every case for a month.
        self.parameters = _parameters(present(chosen | {"store": False} | extra))
        self._reasons = True

    @staticmethod
    def route(settings: ModelSettings) -> Route | None:
        route = direct_route(settings)
        return route and route._replace(model=route.model.removeprefix("responses/"))

    @classmethod
    def is_default(cls, settings: ModelSettings, tools: bool) -> bool:
        """Only where OpenAI's chat endpoint would refuse the request."""
        route = direct_route(settings)
        if route is None or route.base != OPENAI:
            return False
        if _NO_CHAT_ENDPOINT.search(route.model) and not route.model.startswith("ft:"):
            return True
        named = re.match(r"gpt-(\d+)(?:\.(\d+))?", route.model)
        effort = settings.extra.get("reasoning_effort")
        if not named or not (tools or settings.extra.get("tools")) or effort == "none":
            return False
        return (int(named[1]), int(named[2] or 0)) >= ((5, 4) if effort else (5, 6))

    def body(self, request: ChatRequest) -> Json:
        body = {"input": [item for message in request.messages for item in _items(message)], **self.parameters}
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        if body.get("tools") and self._reasons:
            body["include"] = list(dict.fromkeys([*body.get("include", ()), "reasoning.encrypted_content"]))
        if request.response_schema is not None:
            body["text"] = body.get("text", {}) | {"format": _flat(response_format(request.response_schema))}
        return body

    def case_text(self, body: Json) -> Any:
        return [[item.get(name) for name in ("content", "arguments", "input", "output")] for item in body["input"]]

    def adapt(self, body: Json, rejection: str) -> bool:
        """A model that does not reason may refuse to be asked for its reasoning."""
        if "include" not in body or "include" in self.parameters or "ncrypted content is not" not in rejection:
            return False
        self._reasons = False
        return True

    @staticmethod
    def answer_in(event: bytes) -> str:
        read = msgspec.json.decode(event, type=_Event)
        return str(read.delta or "") if read.type in _ANSWER_EVENTS else ""

    @classmethod
    def read_stream(cls, stream: bytes) -> ModelResponse[Reply] | None:
        """The last event holds the whole response, though some servers leave out the items that they have sent."""
        items = []
        with well_formed():
            for _, data in events_in(stream):
                if data.startswith(DONE):
                    break
                event = msgspec.json.decode(data)
                kind = event.get("type")
                if kind == "error" or event.get("error"):
                    return failed(event.get("error") or event)
                if kind == "response.output_item.done":
                    items.append(event["item"])
                elif kind in _LAST_EVENTS:
                    return cls.read(event["response"] | {"output": event["response"].get("output") or items})
        return None

    @staticmethod
    def read_request(body: bytes) -> tuple[ChatRequest, Json]:
        fields = present(msgspec.json.decode(body, type=Json))
        with well_formed():
            given = fields.pop("input", [])
            items = [{"role": "user", "content": given}] if isinstance(given, str) else given
            if instructions := fields.pop("instructions", None):
                items = [{"role": "system", "content": instructions}, *items]
            tools = [_nested(tool) for tool in fields.pop("tools", ())]
            for tool in tools:
                tool.get("function", {}).setdefault("strict", None)  # So that a replay leaves it to the provider too.
            request = ChatRequest(_chat_messages(items), tools or None)
            if "max_output_tokens" in fields:
                fields["max_completion_tokens"] = fields.pop("max_output_tokens")
            if chosen := fields.get("text", {}).pop("format", None):
                fields["response_format"] = _nested(chosen)
            if isinstance(fields.get("tool_choice"), dict):
                fields["tool_choice"] = _nested(fields["tool_choice"])
        if "conversation" in fields or "prompt" in fields or "previous_response_id" in fields:
            request.is_partial = True
        elif not request.messages:
            raise ValueError("it has no input")
        request.is_partial |= any(_kind(item) == "item_reference" for item in items)
        return request, {name: value for name, value in fields.items() if name not in PERSONAL}

    @staticmethod
    def opening(body: bytes) -> tuple[Any, ...]:
        request = msgspec.json.decode(body, type=_ResponsesOpening)
        who = request.safety_identifier or request.user
        if isinstance(request.input, str):
            return who, request.input
        for raw in request.input:
            item = msgspec.json.decode(raw, type=Json)
            if item.get("role") == "user":
                return who, _chat_content(item.get("content"))
        return ()


# From the form of chat completions.


def _parameters(given: Json) -> Json:
    """`extra` may use the names of chat completions too, so that one manifest serves both APIs."""
    moved = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
    for name, (group, field) in (moved | {"response_format": ("text", "format")}).items():
        if name in given:
            given[group] = given.get(group, {}) | {field: _flat(given.pop(name))}
    if "tool_choice" in given:
        given["tool_choice"] = _flat(given["tool_choice"])
    if "tools" in given:
        given["tools"] = [_tool(tool) for tool in given["tools"]]
    return given


def _flat(value: Any) -> Any:
    """Chat completions nest the fields of a tool, a choice or a format under its type. This API does not."""
    if isinstance(value, dict) and isinstance(inner := value.get(value.get("type")), dict):
        return {"type": value["type"], **inner}
    return value


def _tool(tool: Json) -> Json:
    """Left out, `strict` would be true here, and false in chat completions."""
    if "function" in tool:
        return {"parameters": None, "strict": False, **_flat(tool)}
    return dict(_flat(tool))


def _items(message: Json) -> Iterator[Json]:
    role, content = message["role"], message.get("content")
    if OUTPUT_ITEMS in message:
        yield from message[OUTPUT_ITEMS]
    elif role == "tool":
        kind = "custom_tool_call_output" if message.get("is_custom") else "function_call_output"
        yield {"type": kind, "call_id": message["tool_call_id"], "output": _content(content)}
    elif role == "assistant":
        calls = message.get("tool_calls") or ()
        if (text := text_of(content)) or not calls:
            yield {"type": "message", "role": role, "content": text}  # llama.cpp needs the type.
        for call in calls:
            kind = "custom" if "custom" in call else "function"
            yield {"type": _CALLS[kind == "custom"], "call_id": call["id"], **call[kind]}
    else:
        yield {"role": role, "content": _content(content)}


def _content(content: Any) -> Any:
    return [_part(part) for part in content] if isinstance(content, list) else content or ""


def _part(part: Json) -> Json:
    if part["type"] == "text":
        return part | {"type": "input_text"}
    if part["type"] == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    return part


# To the form of chat completions. What that has no form for is kept as it came.


def _nested(value: Json) -> Json:
    kind = value["type"]
    if kind not in ("function", "custom", "json_schema"):
        return value
    return {"type": kind, kind: present({name: each for name, each in value.items() if name != "type"})}


def _kind(item: Json) -> str:
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def _chat_messages(items: list[Json]) -> list[Json]:
    """Reasoning is left out: it is of use only to the model and the account that made it."""
    messages: list[Json] = []
    for item in items:
        kind = _kind(item)
        if kind == "message":
            messages.append({"role": item["role"], "content": _chat_content(item["content"])})
        elif kind in _CALLS:
            if not messages or messages[-1]["role"] != "assistant" or OUTPUT_ITEMS in messages[-1]:
                messages.append({"role": "assistant", "content": None})
            messages[-1].setdefault("tool_calls", []).append(_chat_call(item))
        elif kind.removesuffix("_output") in _CALLS:
            result = {"role": "tool", "tool_call_id": item["call_id"], "content": _chat_content(item["output"])}
            messages.append(result | {"is_custom": True} if kind.startswith("custom") else result)
        elif kind != "reasoning":
            messages.append({"role": "assistant", "content": None, OUTPUT_ITEMS: [item]})
    return messages


def _chat_content(content: Any) -> Any:
    return plain([_chat_part(part) for part in parts_of(content)]) or ""


def _chat_part(part: Json) -> Json:
    if part["type"] in ("input_text", "output_text", "refusal"):
        return {"type": "text", "text": part.get("refusal") or part.get("text") or ""}
    if part["type"] == "input_image" and part.get("image_url"):
        return {"type": "image_url", "image_url": {"url": part["image_url"], **picked(part, "detail")}}
    return part


def _chat_call(item: Json) -> Json:
    if item["type"] == "custom_tool_call":
        return {"id": item["call_id"], "type": "custom", "custom": picked(item, "name", "input")}
    return function_call(item["call_id"], item["name"], item["arguments"])


def _chat_usage(usage: Json) -> Json:
    names = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}
    names |= {f"{own}_details": f"{chat}_details" for own, chat in names.items()}
    return {names.get(name, name): value for name, value in usage.items()}


def _written(output: list[Json]) -> str:
    """A model may say what it is about to do before it answers. That is no part of the answer."""
    said = [item for item in output if item["type"] == "message"]
    answers = [item for item in said if item.get("phase") != "commentary"] or said
    return "".join(text_of(_chat_content(item["content"])) for item in answers)


def _thought(item: Json) -> str:
    return joined([part["text"] for part in item.get("content") or item.get("summary") or ()])
