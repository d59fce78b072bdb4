"""Reads the replies of Gemini's `generateContent`."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from bakeoff_core.spec.base import Json
from bakeoff_llm.apis.base import LINKED_FILE_TOKENS, MOST_TOKENS
from bakeoff_llm.events import events_in
from bakeoff_llm.protocol import ModelResponse, Reply, Tokens

_TEMPLATE_TOKENS = 1024
_CUT_SHORT = ("MAX_TOKENS", "CONTINUATION")
_LINKS = (b'"fileData"', b'"file_data"')

_Count = Annotated[int, Meta(ge=0, le=MOST_TOKENS)]


class _GeminiUsage(Struct, rename="camel"):
    prompt_token_count: _Count = 0  # With those that were read from the cache.
    tool_use_prompt_token_count: _Count = 0
    cached_content_token_count: _Count = 0
    candidates_token_count: _Count = 0
    thoughts_token_count: _Count = 0
    service_tier: str = ""
    traffic_type: str = ""  # Vertex's name for it.

    def tokens(self) -> Tokens:
        read = self.prompt_token_count + self.tool_use_prompt_token_count
        written, cached = self.candidates_token_count + self.thoughts_token_count, self.cached_content_token_count
        tier = (self.service_tier or self.traffic_type).lower().rpartition("_")[2]
        return Tokens(read, written, cached, price_terms={"service_tier": tier} if tier in ("flex", "priority") else {})


class _Call(Struct):
    name: str
    args: Json | None = None
    id: str = ""

    def as_chat(self) -> Json:
        arguments = msgspec.json.encode(self.args or {}).decode()
        return {"id": self.id, "type": "function", "function": {"name": self.name, "arguments": arguments}}


class _GeminiPart(Struct, rename="camel"):
    text: str = ""
    thought: bool = False
    function_call: _Call | None = None


class _Content(Struct):
    parts: list[_GeminiPart] = []


class _Candidate(Struct, rename="camel"):
    content: _Content = field(default_factory=_Content)
    finish_reason: str | None = None
    index: int = 0


class _Chunk(Struct, rename="camel"):
    candidates: list[_Candidate] = []
    usage_metadata: _GeminiUsage | None = None
    prompt_feedback: Json = {}
    model_version: Any = None
    error: Json | None = None


def read(body: bytes) -> ModelResponse[Reply]:
    """A stream that is not asked for as events is one JSON list."""
    parsed = msgspec.json.decode(body, type=_Chunk | list[_Chunk])
    chunks = parsed if isinstance(parsed, list) else [parsed]
    if not any(chunk.candidates or chunk.usage_metadata or chunk.prompt_feedback for chunk in chunks):
        raise ValueError("it has no candidates")
    return _joined(chunks)


def read_stream(stream: bytes) -> ModelResponse[Reply] | None:
    stream += b"\n\n" if stream.endswith(b"\n") else b""  # Its SDK needs no blank line after the last event.
    response = _joined([msgspec.json.decode(data, type=_Chunk) for _, data in events_in(stream)])
    return response if response.value.finish_reason or response.broken_off else None


def read_embeddings(body: bytes) -> ModelResponse[None]:
    usage = msgspec.json.decode(body, type=_Chunk).usage_metadata
    return ModelResponse(None, usage.tokens() if usage else None)


def most_input_tokens(body: Json) -> int:
    written = msgspec.json.encode(body)  # A token is at least a byte.
    return len(written) + _TEMPLATE_TOKENS + (LINKED_FILE_TOKENS if any(link in written for link in _LINKS) else 0)


def _joined(chunks: list[_Chunk]) -> ModelResponse[Reply]:
    parts: list[_GeminiPart] = []
    finish, usage, model = None, None, None
    for chunk in chunks:
        usage, model = chunk.usage_metadata or usage, chunk.model_version or model  # Usage is a running total.
        finish = str(chunk.prompt_feedback.get("blockReason") or "") or finish
        for candidate in chunk.candidates:
            if not candidate.index:
                parts += candidate.content.parts
                finish = candidate.finish_reason or finish
    text = "".join(part.text for part in parts if not part.thought)
    thinking = "".join(part.text for part in parts if part.thought)
    calls = [part.function_call.as_chat() for part in parts if part.function_call]
    message: Json = {"role": "assistant", "content": text}
    if calls:
        message |= {"content": text or None, "tool_calls": calls}
    reply = Reply(text, message, calls, "length" if finish in _CUT_SHORT else finish, thinking)
    error = next((chunk.error for chunk in chunks if chunk.error), None)
    return ModelResponse(reply, usage.tokens() if usage else None, model, broken_off=bool(error), error=error)
