"""Where each API keeps what has to be read, or changed, in another client's request."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from bakeoff_core.spec.base import Json
from bakeoff_llm.apis import chat_api_at
from bakeoff_llm.apis.chat_completions import tokens_in
from bakeoff_llm.apis.embeddings import Embeddings
from bakeoff_llm.protocol import ModelResponse
from bakeoff_runners.seen import gemini

MODEL_IN_PATH = re.compile(r"(?<=/models/)[^/:]+(?=:\w+$)")


class SeenApi(NamedTuple):
    provider: str  # Whose API it is.
    read: Callable[[bytes], ModelResponse[Any]]
    most_input_tokens: Callable[[Json], int]
    read_stream: Callable[[bytes], ModelResponse[Any] | None] | None = None  # None for embeddings.
    conversation: str = ""
    instructions: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()  # The paths that can hold the most tokens in a reply.
    copies: tuple[str, ...] = ()  # Those for the number of replies.
    modalities: tuple[str, ...] = ()  # Those that can ask for images or sound.
    state: tuple[str, ...] = ()  # The fields that stand for something that the provider keeps.
    hides_stream_usage: bool = False  # Unless it is asked.


class _Embeddings(msgspec.Struct):
    data: msgspec.Raw  # The vectors are long, and may be base64.
    usage: Json | None = None
    model: Any = None


def _read_embeddings(body: bytes) -> ModelResponse[None]:
    embedded = msgspec.json.decode(body, type=_Embeddings)
    return ModelResponse(None, tokens_in(embedded.usage), embedded.model)


_CHAT_FIELDS: dict[str, Json] = {
    "chat/completions": {
        "provider": "openai",
        "conversation": "messages",
        "limits": ("max_completion_tokens", "max_tokens"),
        "copies": ("n",),
        "hides_stream_usage": True,
    },
    "responses": {
        "provider": "openai",
        "conversation": "input",
        "instructions": ("instructions",),
        "limits": ("max_output_tokens",),
        "state": ("previous_response_id", "conversation", "prompt"),
    },
    "messages": {
        "provider": "anthropic",
        "conversation": "messages",
        "instructions": ("system",),
        "limits": ("max_tokens",),
        "state": ("container", "thread"),
    },
}


def _in_config(*names: str) -> tuple[str, ...]:
    """Gemini takes each name in two spellings."""
    return tuple(f"{config}.{name}" for config in ("generationConfig", "generation_config") for name in names)


_GEMINI = SeenApi(
    "gemini",
    gemini.read,
    gemini.most_input_tokens,
    gemini.read_stream,
    conversation="contents",
    instructions=("systemInstruction", "system_instruction"),
    limits=_in_config("maxOutputTokens", "max_output_tokens"),
    copies=_in_config("candidateCount", "candidate_count"),
    modalities=_in_config("responseModalities", "response_modalities"),
    state=("cachedContent", "cached_content"),
)


@lru_cache(maxsize=256)
def api_at(url: str) -> SeenApi | None:
    if MODEL_IN_PATH.search(url):
        if url.endswith((":embedContent", ":batchEmbedContents")):
            return SeenApi("gemini", gemini.read_embeddings, gemini.most_input_tokens)
        return _GEMINI if url.endswith((":generateContent", ":streamGenerateContent")) else None
    if url.rstrip("/").endswith("/embeddings"):
        return SeenApi("openai", _read_embeddings, Embeddings.most_input_tokens)
    if (api := chat_api_at(url)) is None or api.path not in _CHAT_FIELDS:
        return None
    readers: Json = {"read": api.read, "read_stream": api.read_stream, "most_input_tokens": api.most_input_tokens}
    return SeenApi(**readers, **_CHAT_FIELDS[api.path])
