"""Reads the chat-completions protocol: a request's conversation, and an exchange as a case."""

from typing import Any, NamedTuple

import msgspec
from aiohttp import compression_utils

from bakeoff_core.capture import Unusable, captured, conversation_of
from bakeoff_core.completions import BROKEN_OFF, fault_of
from bakeoff_core.records.evidence import Case
from bakeoff_core.spec.base import Json
from bakeoff_gateway.pricing import priced
from bakeoff_llm.events import DONE, events_in

LARGEST_REQUEST = 4 * 2**20
LARGEST_REPLY = 8 * 2**20  # A stream takes some 250 bytes a token.

# They say who asked, and nothing about the answer.
_PERSONAL = ("user", "safety_identifier", "metadata", "prompt_cache_key")


class UpstreamReply(NamedTuple):
    """As the upstream sent it."""

    body: bytes
    encoding: str
    streamed: bool
    seconds: float
    provider: str | None = None  # Whose list prices apply.


class _Request(msgspec.Struct):
    messages: list[msgspec.Raw]
    user: Any = None
    safety_identifier: Any = None


class _Message(msgspec.Struct):
    role: str
    content: Any = None


_requests, _messages = msgspec.json.Decoder(_Request), msgspec.json.Decoder(_Message)


def conversation_in(body: bytes) -> str:
    """Every turn repeats the user's first message. The system prompt is left out, as it often holds the time."""
    request = _requests.decode(body)
    opening = next((said for said in map(_messages.decode, request.messages) if said.role == "user"), None)
    if opening is None:
        return conversation_of()
    return conversation_of(request.safety_identifier or request.user, opening.content)


def decoded(body: bytes, encoding: str, largest: int) -> bytes:
    match encoding.lower():
        case "" | "identity":
            return body
        case "gzip" | "deflate" as name:
            body = compression_utils.ZLibDecompressor(name).decompress_sync(body, largest + 1)
        case "br" if compression_utils.HAS_BROTLI:
            body = compression_utils.BrotliDecompressor().decompress_sync(body, largest + 1)
        case "zstd" if compression_utils.HAS_ZSTD:
            body = compression_utils.ZSTDDecompressor().decompress_sync(body, largest + 1)
        case _:
            raise Unusable("unknown_encoding")
    if len(body) > largest:
        raise Unusable("too_large")
    return body


def case_of(conversation: str, body: bytes, reply: UpstreamReply | None) -> Case:
    """A mirror has no reply."""
    request = msgspec.json.decode(body, type=Json)
    messages = msgspec.convert(request.pop("messages"), list[Json])
    if not messages or request.get("functions"):  # The forerunner of `tools`, whose calls would be lost.
        raise Unusable("unreadable")
    inputs = {"messages": messages, "tools": request.pop("tools", None)}
    inputs["request"] = {name: value for name, value in request.items() if name not in _PERSONAL}
    if reply is None:
        return captured(conversation, inputs, {})
    text = decoded(reply.body, reply.encoding, LARGEST_REPLY)
    completion = _assembled(text) if reply.streamed else msgspec.json.decode(text)
    if completion.get("error") or (choice := completion["choices"][0]).get("finish_reason") in BROKEN_OFF:
        raise Unusable("upstream_error")
    message, usage = choice["message"], completion.get("usage")
    response = {"role": "assistant", "content": message.get("content")}
    response |= {name: message[name] for name in ("refusal", "tool_calls") if message.get(name)}
    if usage and reply.provider:
        usage = priced(usage, reply.provider, request, completion.get("service_tier"))
    outcome = {"response": response, "usage": usage, "latency": reply.seconds}
    if fault := fault_of(str(choice.get("finish_reason"))):
        outcome["error"] = f"{fault}: the upstream gave no whole answer"
    return captured(conversation, inputs, outcome)


def _assembled(stream: bytes) -> Json:
    """The completion that a stream's deltas add up to, with its first choice alone."""
    texts: dict[str, list[str]] = {"content": [], "refusal": []}
    calls: dict[Any, Json] = {}
    completion: Json = {}
    finish = None
    for _, data in events_in(stream):
        if data.startswith(DONE):
            finish = finish or "stop"
            break
        chunk = msgspec.json.decode(data)
        if chunk.get("error"):
            raise Unusable("upstream_error")
        completion |= {name: chunk[name] for name in ("usage", "service_tier") if chunk.get(name)}
        for choice in chunk.get("choices") or ():
            if not choice.get("index"):
                delta, finish = choice.get("delta") or {}, finish or choice.get("finish_reason")
                for name, pieces in texts.items():
                    pieces.append(delta.get(name) or "")
                for piece in delta.get("tool_calls") or ():
                    _extend(calls, piece)
    if not finish:
        raise Unusable("interrupted")
    for call in calls.values():
        call["function"]["arguments"] = "".join(call["function"]["arguments"])
    message: Json = {name: "".join(pieces) or None for name, pieces in texts.items()}
    message["tool_calls"] = list(calls.values())
    return completion | {"choices": [{"message": message, "finish_reason": finish}]}


def _extend(calls: dict[Any, Json], piece: Json) -> None:
    """The pieces of one call share an index. A server that sends each call whole may give only an id."""
    blank = {"id": None, "type": "function", "function": {"name": "", "arguments": []}}
    index = piece.get("index")
    call, function = calls.setdefault(piece.get("id") if index is None else index, blank), piece.get("function") or {}
    call["id"] = piece.get("id") or call["id"]
    call["function"]["name"] = function.get("name") or call["function"]["name"]
    call["function"]["arguments"].append(function.get("arguments") or "")
