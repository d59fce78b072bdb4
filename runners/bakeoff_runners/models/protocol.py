"""The chat-completions protocol: what we read of a reply, and what an error means."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from bakeoff_core.resources.base import Json
from bakeoff_runners.faults import Fatal, Unavailable, VariantError
from bakeoff_runners.models.keys import scrub
from bakeoff_runners.models.web import transient

Count = Annotated[int, Meta(ge=0)] | None


class Reply(Struct):
    """A model's answer."""

    text: str
    message: Json  # The assistant's message, fit to be sent back in the next request.
    tool_calls: list[Json]
    finish_reason: str | None


class _Cached(Struct):
    cached_tokens: Count = None


class Tokens(Struct):
    prompt_tokens: Count = None
    completion_tokens: Count = None
    total_tokens: Count = None
    prompt_tokens_details: _Cached | None = None
    cache_creation_input_tokens: Count = None


class _Message(Struct):
    content: str | list[Json] | None = None
    refusal: str | None = None
    tool_calls: list[Json] | None = None
    # Some providers require a model's reasoning back with its tool results.
    reasoning_content: str | None = None
    thinking_blocks: list[Json] | None = None


class _Choice(Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None


class Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: Tokens | None = None

    def reply(self) -> Reply:
        choice = self.choices[0]
        said = choice.message
        text = text_of(said.content) or said.refusal or ""
        message: Json = {"role": "assistant", "content": text}
        if said.tool_calls:
            needed = {key: value for key, value in msgspec.structs.asdict(said).items() if value and key != "refusal"}
            message |= needed | {"content": text or None}
        return Reply(text, message, said.tool_calls or [], choice.finish_reason)


class _Vector(Struct):
    embedding: list[float]
    index: int = 0


class Embeddings(Struct):
    data: list[_Vector]
    usage: Tokens | None = None


def text_of(content: str | list[Json] | None) -> str:
    """The words of a message's content, which can be a list of parts."""
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if part.get("type") == "text")
    return content or ""


def response_format(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": _is_closed(schema)}}


def _is_closed(schema: Any) -> bool:
    """OpenAI rejects `strict` unless every object requires all its properties and allows no others."""
    if isinstance(schema, list):
        return all(map(_is_closed, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" or isinstance(schema.get("properties"), dict):
        properties = schema.get("properties", {})
        if schema.get("additionalProperties") is not False or set(schema.get("required", ())) != set(properties):
            return False
    return all(map(_is_closed, schema.values()))


class Rejected(Exception):
    """A 400 that does not say whether the settings are at fault, or this one input."""


_NO_QUOTA = re.compile(r"insufficient_quota|billing_hard_limit|credit balance is too low|budget_exceeded", re.I)
_BAD_KEY = re.compile(r"invalid_api_key|API_KEY_INVALID|API key not valid", re.I)
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|ContextWindowExceeded|(prompt|input) is too long|string_above_max_length"
    r"|maximum (model|input) length|input token count|too many (input )?tokens|request too large",
    re.I,
)
_FILTERED = re.compile(r"content[_ ]?(policy|filter|management)|invalid_prompt|moderation", re.I)
_BAD_INPUT = re.compile(r"invalid_image|image_parse_error|unsupported image|tool_use_failed|json_validate_failed", re.I)


def failure(model: str, status: int, headers: Mapping[str, str], body: str) -> Exception:
    """What an error from a model's provider means for the case, or for the run."""
    said = f"{model} answered {status}: {scrub(_message_in(body), 500)}"
    if status == 402 or (status < 500 and _NO_QUOTA.search(body)):
        return Fatal("QuotaExhausted", f"The account has no quota left. {said}")
    if status == 429 and "Request too large" in body:  # Over the account's tokens a minute: no wait is long enough.
        return Unavailable(f"RateLimited: {said}")
    if status in (408, 409, 429) or status >= 500:
        return transient(status, headers, said)
    if status == 401 or _BAD_KEY.search(body):
        return Fatal("AuthenticationFailed", f"The key is wrong or missing; `apiKeyEnv` names its variable. {said}")
    if status == 413 or _TOO_LONG.search(body):
        return VariantError(f"InputTooLong: {said}")
    if _FILTERED.search(body):
        return VariantError(f"ContentFiltered: {said}")
    if _BAD_INPUT.search(body):
        return VariantError(f"RequestRejected: {said}")
    if status in (403, 407):
        return Fatal("AuthenticationFailed", f"Access was denied. {said}")
    if status in (404, 405) or status < 400 or "model_not_found" in body:
        return Fatal("UnknownModel", f"Check `model`, and that any `baseUrl` ends as the server's does (/v1). {said}")
    return Rejected(said)


def context_length(message: str) -> float:
    """The limit that an error names, as OpenAI's and vLLM's do; otherwise infinity."""
    named = re.search(r"maximum context length is (\d{1,12})", message)
    return int(named[1]) if named else math.inf


def error_in(body: str | bytes) -> Json:
    """The `error` object of a body, or an empty one."""
    try:
        error = msgspec.json.decode(body, type=Json).get("error")
    except (ValueError, RecursionError):
        return {}
    return error if isinstance(error, dict) else {"message": error} if error else {}


def _message_in(body: str) -> str:
    return " ".join(str(error_in(body).get("message") or body).split())
