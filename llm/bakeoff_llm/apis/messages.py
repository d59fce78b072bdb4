"""Anthropic's Messages API."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.apis.base import PERSONAL, ChatApi, failed
from bakeoff_llm.apis.chat_completions import fault_of, response_format, tokens_in
from bakeoff_llm.apis.conversion import function_call, parts_of, picked, plain, present, stored_message, well_formed
from bakeoff_llm.apis.strict_schemas import for_anthropic
from bakeoff_llm.events import events_in
from bakeoff_llm.protocol import PAUSED, ChatRequest, ModelResponse, Reply, text_of
from bakeoff_llm.routes import ANTHROPIC_TOKEN, OPENAI, Route, anthropic_route, direct_route
from bakeoff_llm.thinking import CONTENT_BLOCKS, PARTS, joined, split_thinking

_DEFAULT_LIMIT = 32_000  # The API requires one.
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "server_timeout": "length",
}
_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}  # By their names in chat completions.
# The parameters of `extra` that this module can send. LiteLLM translates others, such as `reasoning_effort`.
_KNOWN = (
    *("temperature", "top_p", "top_k", "stop", "stop_sequences", "tools", "tool_choice", "parallel_tool_calls"),
    *("thinking", "output_config", "cache_control", "service_tier", "speed", "inference_geo", "metadata"),
    *("extra_body", "extra_headers"),
)


class _Message(Struct):
    content: list[Json] | None = None
    stop_reason: str | None = None
    usage: Json | None = None
    model: Any = None
    error: Json | None = None

    def read(self) -> ModelResponse[Reply]:
        with well_formed():
            usage = self.usage and _chat_usage(self.usage)
            if self.error:
                return failed(self.error, tokens_in(usage))
            if self.content is None:
                raise ValueError("it has no `content`")
            written = text_of(self.content)
            calls = [_chat_call(block) for block in self.content if block["type"] == "tool_use"]
            thoughts = [block["thinking"] for block in self.content if block["type"] == "thinking"]
            text, thinking = split_thinking(written)
            reason = self.stop_reason or "end_turn"
            message: Json = {"role": "assistant", "content": text}
            if calls:
                message |= {"content": text or None, "tool_calls": calls}
            if (calls or reason == PAUSED) and any(each["type"] not in ("text", "tool_use") for each in self.content):
                message[CONTENT_BLOCKS] = self.content  # Its thinking must go back exactly as it came.
            reply = Reply(text, message, calls, _FINISH_REASONS.get(reason, reason), joined([*thoughts, thinking]))
        kind = None if reason in _FINISH_REASONS else fault_of(reason)
        fault, stored = (kind, reason) if kind else None, stored_message(reply, written)
        return ModelResponse(reply, tokens_in(usage), self.model, fault, raw_message=stored, raw_usage=usage)


class _MessagesOpening(Struct):
    messages: list[msgspec.Raw]  # Only those up to the user's first are parsed.
    metadata: Json | None = None


class Messages(ChatApi):
    name = path = "messages"
    response_type = _Message
    lacks = ("seed", "presence_penalty", "frequency_penalty")

    def __init__(self, settings: ModelSettings, extra: Json) -> None:
        chosen = {"temperature": settings.temperature, "max_tokens": settings.max_tokens or _DEFAULT_LIMIT}
        self.parameters = _parameters(present(chosen | extra))
        self._has_own_limit = settings.max_tokens is not None
        route = self.route(settings)
        self._is_bearer = route is not None and route.key_variable == ANTHROPIC_TOKEN

    @staticmethod
    def route(settings: ModelSettings) -> Route | None:
        route = anthropic_route(settings) or direct_route(settings)
        return None if route is None or route.base == OPENAI else route

    @classmethod
    def is_default(cls, settings: ModelSettings, tools: bool) -> bool:
        extra = present(settings.extra)
        if (chosen := extra.pop("response_format", None)) and not (
            isinstance(chosen, dict) and "json_schema" in chosen
        ):
            return False
        return anthropic_route(settings) is not None and all(name in _KNOWN for name in extra)

    def headers(self, key: str | None) -> dict[str, str]:
        keys = super().headers(key) if self._is_bearer else present({"x-api-key": key})
        return {"anthropic-version": "2023-06-01", **keys}

    def body(self, request: ChatRequest) -> Json:
        system, turns = _turns(request.messages)
        body = {"messages": turns, **self.parameters}
        if system:
            body["system"] = plain(system)
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        if request.response_schema is not None:
            body["output_config"] = body.get("output_config", {}) | _format(response_format(request.response_schema))
        return body

    def case_text(self, body: Json) -> Any:
        return [body.get("system"), *(turn["content"] for turn in body["messages"])]

    def adapt(self, body: Json, rejection: str) -> bool:
        """For a model that cannot write as much as the default limit."""
        most = re.search(r"max_tokens: \d+ > (\d+)", rejection)
        if self._has_own_limit or not most or int(most[1]) >= body["max_tokens"]:
            return False
        self.parameters["max_tokens"] = int(most[1])
        return True

    @staticmethod
    def answer_in(event: bytes) -> str:
        read = msgspec.json.decode(event)
        delta, block = read.get("delta") or {}, read.get("content_block") or {}
        return str(delta.get("text") or block.get("text") or (block.get("type") == "tool_use" and block["name"]) or "")

    @classmethod
    def read_stream(cls, stream: bytes) -> ModelResponse[Reply] | None:
        """No event holds the whole reply, so it adds up the deltas of each block."""
        message: Json = {}
        usage: Json = {}
        blocks: dict[int, Json] = {}
        pieces: dict[tuple[int, str], list[str]] = {}
        with well_formed():
            for _, data in events_in(stream):
                event = msgspec.json.decode(data)
                match event["type"]:
                    case "message_start":
                        message = event["message"]
                        usage = message.get("usage") or {}
                    case "content_block_start":
                        blocks[event["index"]] = event["content_block"]
                    case "content_block_delta" if "citation" in event["delta"]:
                        block = blocks[event["index"]]
                        block["citations"] = [*(block.get("citations") or ()), event["delta"]["citation"]]
                    case "content_block_delta":
                        for field, piece in picked(
                            event["delta"], "text", "thinking", "signature", "partial_json"
                        ).items():
                            pieces.setdefault((event["index"], field), []).append(piece)
                    case "message_delta":
                        message |= event["delta"]
                        usage |= present(event.get("usage") or {})  # They are running totals.
                    case "error":
                        return failed(event["error"])
            if not message.get("stop_reason"):  # Some clients hang up once they have it, before `message_stop`.
                return None
            for (index, field), parts in pieces.items():
                _complete(blocks[index], field, "".join(parts))
        return cls.read(message | {"content": list(blocks.values()), "usage": usage})

    @staticmethod
    def read_request(body: bytes) -> tuple[ChatRequest, Json]:
        fields = present(msgspec.json.decode(body, type=Json))
        with well_formed():
            if not (messages := [said for turn in fields.pop("messages") for said in _chat_messages(turn)]):
                raise ValueError("it has no messages")
            if system := fields.pop("system", None):
                messages.insert(0, {"role": "system", "content": plain(parts_of(system))})
            tools = [_chat_tool(tool) for tool in fields.pop("tools", ())]
            if "stop_sequences" in fields:
                fields["stop"] = fields.pop("stop_sequences")
            if chosen := fields.get("output_config", {}).pop("format", None) or fields.pop("output_format", None):
                fields["response_format"] = response_format(chosen["schema"])
            if "tool_choice" in fields:
                fields |= _chat_choice(fields["tool_choice"])
            request = ChatRequest(messages, tools or None, is_partial="previous_message_id" in fields.get("thread", ()))
        return request, {name: value for name, value in fields.items() if name not in PERSONAL}

    @staticmethod
    def opening(body: bytes) -> tuple[Any, ...]:
        """A client moves its `cache_control` mark along as the conversation grows, so that is left out."""
        request = msgspec.json.decode(body, type=_MessagesOpening)
        for raw in request.messages:
            turn = msgspec.json.decode(raw, type=Json)
            if turn.get("role") == "user":
                said = [block.get("text") or block.get("source") for block in parts_of(turn.get("content"))]
                return (request.metadata or {}).get("user_id"), said
        return ()


def _complete(block: Json, field: str, text: str) -> None:
    if field != "partial_json":
        block[field] = (block.get(field) or "") + text
    elif text:
        block["input"] = _input(text)


# From the form of chat completions.


def _parameters(given: Json) -> Json:
    """`extra` may use the names of chat completions too."""
    if stop := given.pop("stop", None):
        given["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if chosen := given.pop("response_format", None):
        given["output_config"] = given.get("output_config", {}) | _format(chosen)
    if "tools" in given:
        given["tools"] = [_tool(tool) for tool in given["tools"]]
    choice = given.get("tool_choice")
    if isinstance(choice, str):
        given["tool_choice"] = {"type": _CHOICES.get(choice, choice)}
    elif choice and "function" in choice:
        given["tool_choice"] = {"type": "tool", "name": choice["function"]["name"]}
    if given.pop("parallel_tool_calls", True) is False and choice != "none":
        given["tool_choice"] = given.get("tool_choice", {"type": "auto"}) | {"disable_parallel_tool_use": True}
    return given


def _format(chosen: Json) -> Json:
    if chosen["type"] == "text":
        return {}
    if "json_schema" not in chosen:
        return {"format": chosen}
    return {"format": {"type": "json_schema", "schema": for_anthropic(chosen["json_schema"]["schema"])}}


def _tool(tool: Json) -> Json:
    if "function" not in tool:
        return tool
    function = tool["function"]
    schema = {"type": "object", **(function.get("parameters") or {})}
    strict = {"strict": True, "input_schema": for_anthropic(schema)} if function.get("strict") else {}
    return picked(function, "name", "description") | {"input_schema": schema} | strict | picked(tool, "cache_control")


def _turns(messages: Sequence[Json]) -> tuple[list[Json], list[Json]]:
    """The blocks of the system text, and the turns. The results of all of a turn's calls must be in one turn."""
    system: list[Json] = []
    turns: list[Json] = []
    for message in messages:
        blocks, role = _blocks(message), "user" if message["role"] == "tool" else message["role"]
        if role in ("system", "developer"):
            system += blocks
        elif turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    return system, [turn | {"content": plain(turn["content"])} for turn in turns]


def _blocks(message: Json) -> list[Json]:
    if CONTENT_BLOCKS in message:
        return list(message[CONTENT_BLOCKS])
    blocks = [_block(part) for part in parts_of(message.get("content")) if part.get("text") != ""]
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": _id(message["tool_call_id"]), "content": plain(blocks) or ""}
        return [result | picked(message, "is_error", "cache_control")]
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], _input(call["function"].get("arguments") or "{}")
        blocks.append({"type": "tool_use", "id": _id(call["id"]), "name": name, "input": arguments})
    return [*(message.get("thinking_blocks") or ()), *blocks]


def _block(part: Json) -> Json:
    if part["type"] != "image_url":
        return part
    url = part["image_url"]["url"]
    source = {"type": "url", "url": url}
    if url.startswith("data:"):
        head, _, data = url.removeprefix("data:").partition(",")
        source = {"type": "base64", "media_type": head.partition(";")[0], "data": data}
    return {"type": "image", "source": source} | picked(part, "cache_control")


def _id(call_id: str) -> str:
    """Other providers' ids can hold characters that this API refuses."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)


def _input(arguments: str) -> Json:
    """The API has only objects. Arguments that were cut short, or are no object, stay as text inside one."""
    try:
        return msgspec.json.decode(arguments, type=Json)
    except ValueError:
        return {"invalid_json": arguments}


# To the form of chat completions. What that has no form for is kept as it came.


def _chat_messages(turn: Json) -> list[Json]:
    """Thinking is left out: it is of use only to the model that wrote it."""
    results, calls, parts = [], [], []
    for block in parts_of(turn["content"]):
        if block["type"] == "tool_result":
            content = plain([_chat_part(each) for each in parts_of(block.get("content"))]) or ""
            result = {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content}
            results.append(result | picked(block, "is_error", "cache_control"))
        elif block["type"] == "tool_use":
            calls.append(_chat_call(block))
        elif block["type"] not in PARTS:
            parts.append(_chat_part(block))
    said = {"role": turn["role"], "content": plain(parts)} | present({"tool_calls": calls or None})
    return [*results, said] if parts or calls else results


def _chat_part(block: Json) -> Json:
    if block["type"] == "text":
        return picked(block, "type", "text", "cache_control")
    if block["type"] != "image" or (source := block["source"])["type"] not in ("url", "base64"):
        return block
    url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
    return {"type": "image_url", "image_url": {"url": url}} | picked(block, "cache_control")


def _chat_call(block: Json) -> Json:
    return function_call(block["id"], block["name"], msgspec.json.encode(block["input"]).decode())


def _chat_tool(tool: Json) -> Json:
    if "input_schema" not in tool:
        return tool
    function = picked(tool, "name", "description", "strict") | {"parameters": tool["input_schema"]}
    return {"type": "function", "function": function} | picked(tool, "cache_control")


def _chat_choice(choice: Json) -> Json:
    names = {own: chat for chat, own in _CHOICES.items()}
    chosen = names.get(choice["type"]) or {"type": "function", "function": {"name": choice["name"]}}
    return {"tool_choice": chosen} | ({"parallel_tool_calls": False} if choice.get("disable_parallel_tool_use") else {})


def _chat_usage(usage: Json) -> Json:
    """`input_tokens` leaves out what was read from the cache or written to it, and all leave out a compaction."""
    counts = present(usage)
    for each in counts.get("iterations", ()):
        if each.get("type") == "compaction":
            counts |= {name: counts.get(name, 0) + each[name] for name in _COUNTS if each.get(name)}
    read, written = counts.pop("cache_read_input_tokens", 0), counts.pop("cache_creation_input_tokens", 0)
    if "input_tokens" in counts:
        counts["prompt_tokens"] = counts.pop("input_tokens") + read + written
    if "output_tokens" in counts:
        counts["completion_tokens"] = counts.pop("output_tokens")
    return counts | {"prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written}}
