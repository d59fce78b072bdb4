"""The chat-completions protocol: what we read of a reply, and what an error means."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from bakeoff_core.completions import Tokens, fault_of
from bakeoff_core.spec.base import Json
from bakeoff_llm.faults import Fatal, Unavailable, VariantError
from bakeoff_llm.keys import scrub
from bakeoff_llm.retry import THROTTLED_PATIENCE
from bakeoff_llm.thinking import joined, split_thinking, thinking_in
from bakeoff_llm.web import retry_after, transient

# What a captured request says about its answer. The rest is about its provider, its account or its transport.
REPLAYED = (
    *("top_p", "stop", "seed", "presence_penalty", "frequency_penalty"),
    *("response_format", "tool_choice", "parallel_tool_calls"),
)


class Reply(Struct):
    """A model's answer."""

    text: str
    message: Json  # The assistant's message, fit to be sent back in the next request.
    tool_calls: list[Json]
    finish_reason: str | None
    thinking: str = ""  # It is no part of `text`.


class _Message(Struct):
    content: str | list[Json] | None = None
    refusal: str | None = None
    tool_calls: list[Json] | None = None
    function_call: Json | None = None  # The answer to a request with `functions`, the older form of `tools`.
    # Some providers require a model's reasoning back with its tool results, each under its own name.
    reasoning: Any = None
    reasoning_content: str | None = None
    reasoning_details: Any = None
    thinking: Any = None
    thinking_blocks: list[Json] | None = None

    def __post_init__(self) -> None:
        if self.function_call:
            self.tool_calls = self.tool_calls or [{"id": "call", "type": "function", "function": self.function_call}]
            self.function_call = None


class _Choice(Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None
    native_finish_reason: Any = None  # The provider's own, where a router or LiteLLM has translated it.

    def fault(self) -> str | None:
        """Why this reply is an error of the model's, if it is one."""
        for reason in (self.native_finish_reason, self.finish_reason):
            if reason and reason != "stop" and (kind := fault_of(str(reason))):
                return f"{kind}: the reply ended with {scrub(str(reason), 80)}"
        return None


class Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: Tokens | None = None
    model: Any = None
    service_tier: str | None = None
    system_fingerprint: Any = None

    def __post_init__(self) -> None:
        if self.usage and self.service_tier:
            self.usage.service_tier = self.service_tier

    def reply(self) -> Reply:
        choice = self.choices[0]
        said = choice.message
        given = {key: value for key, value in msgspec.structs.asdict(said).items() if value and key != "refusal"}
        text, thinking = split_thinking(text_of(said.content) or said.refusal or "")
        if len(given) > 1 or not isinstance(given.get("content"), str):
            thinking = joined([thinking_in(given), thinking])
        message: Json = {"role": "assistant", "content": text}
        if said.tool_calls:  # The model goes on from its thinking, so that goes back as it came.
            message |= {"content": None} | given
        return Reply(text, message, said.tool_calls or [], choice.finish_reason, thinking)


class _Vector(Struct):
    embedding: list[float]
    index: int = 0


class Embeddings(Struct):
    data: list[_Vector]
    usage: Tokens | None = None
    model: Any = None


def text_of(content: str | list[Json] | None) -> str:
    """The words of a message's content, which can be a list of parts."""
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if part.get("type") == "text")
    return content or ""


def response_format(schema: Json) -> Json:
    try:
        strict = schema.get("type") == "object" and _can_be_strict(schema)
    except (TypeError, AttributeError):  # It is malformed, and the server will say how.
        strict = False
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": strict}}


_NEVER_STRICT = frozenset(("oneOf", "allOf", "not", "if", "dependentRequired", "dependentSchemas"))


def _can_be_strict(schema: Any) -> bool:
    """OpenAI rejects `strict` with some keywords, or unless each object requires all its properties and no others."""
    if isinstance(schema, list):
        return all(map(_can_be_strict, schema))
    if not isinstance(schema, dict):
        return True
    if not _NEVER_STRICT.isdisjoint(schema) or ("$ref" in schema and len(schema) > 1):
        return False
    if "object" in str(schema.get("type")) or "properties" in schema:
        required, properties = schema.get("required", ()), schema.get("properties", {})
        if schema.get("additionalProperties") is not False or set(required) != set(properties):
            return False
    named = (each for keyword in ("properties", "$defs", "definitions") for each in schema.get(keyword, {}).values())
    return all(map(_can_be_strict, (*named, schema.get("items"), schema.get("anyOf"))))


class Rejected(Exception):
    """A refusal that does not say whether the settings are at fault, or this one input."""


_NO_QUOTA = (
    r"(?i)insufficient_quota|billing_(hard_limit|not_active)|credit.balance.(exhausted|is too low)"
    r"|(budget|spend_limit|usage_limit)_(exceeded|reached)|reached your .{0,30}API usage limits"
)
# A case could hold these words, and a 400 can quote it, so they count only in a 403 or a 429.
_NO_FUNDS = r"(?i)spending (cap|limit)|insufficient balance|exceeded_current_quota|key limit exceeded"
_DAILY = r"(?i)per[-_ ]?day|daily"
# These name a parameter, which may be called anything, such as `moderation` or `context_length`.
_BAD_SETTING = r"(?i)(unknown|unsupported)[_ ]?(param|value)|unrecognized request arg|extra_forbidden"
_BAD_KEY = r"(?i)invalid_api_key|API_KEY_INVALID|API key not valid"
_TOO_LONG = (
    r"(?i)context[_ ](length|size|window)|ContextWindowExceeded|(prompt|input) is too long|string_above_max_length"
    r"|maximum (model|input) length|input token count|too many (input )?tokens|request.too.large"
)
_FILTERED = r"(?i)content[_ ]?(policy|filter|management)|invalid_prompt|moderation"
# These are matched at the start of the message, since the rest can quote the case.
_SERVERS_FAULT = (
    r"(?i)(the )?(server|model|engine) is (currently )?overloaded|(request failed during generation: )?server error:"
    r"|CUDA out of memory|(function id '[\w-]+': )?DEGRADED function cannot be invoked"
)
_BAD_LOCATION = r"(?i)user location is not supported"
_LITELLM_PREFIX = r"^litellm\.[\w.: ]+ - "
_TOKEN_RATE = r"(?i)rate_limit_exceeded|tokens per minute"
_BAD_INPUT = r"(?i)invalid_image|image_parse_error|unsupported image|tool_use_failed|json_validate_failed"


def failure(model: str, status: int, headers: Mapping[str, str], body: str) -> Exception:
    """What an error from a model's provider means for the case, or for the run."""
    said = f"{model} answered {status}: {scrub(_message_in(body), 500)}"
    message = _message_in(re.sub(_LITELLM_PREFIX, "", body))
    returns_soon = (retry_after(headers) or math.inf) <= THROTTLED_PATIENCE
    if status == 402 and returns_soon:  # OpenRouter's, while the requests in flight hold the credit.
        return transient(429, headers, said)
    no_funds = status in (403, 429) and re.search(_NO_FUNDS, body)
    if status == 402 or no_funds or (status < 500 and re.search(_NO_QUOTA, body)):
        return Fatal("QuotaExhausted", f"The account has no quota left. {said}")
    if status == 429 and re.search(_DAILY, body) and not returns_soon:
        return Fatal("QuotaExhausted", f"The account has no quota left for today. {said}")
    if (status == 429 and "Request too large" in body) or (status == 413 and re.search(_TOKEN_RATE, body)):
        return Unavailable(f"RateLimited: {said}")  # Over the account's tokens a minute: no wait is long enough.
    if status in (400, 422) and re.match(_SERVERS_FAULT, message):
        return transient(503, headers, said)
    if status == 400 and re.match(_BAD_LOCATION, message):
        return Fatal("AuthenticationFailed", f"The provider does not serve this location. {said}")
    if status == 501 or (status == 500 and "input is not supported" in body):  # Both are llama.cpp's.
        return Rejected(said)
    if status == 500 and "is too large to process" in body:
        return VariantError(f"InputTooLong: {said}")
    if status in (408, 409, 424, 429, 498) or status >= 500:  # 424 is Bedrock's failed model, and 498 Groq's full tier.
        return transient(status, headers, said)
    if status == 401 or re.search(_BAD_KEY, body):
        return Fatal("AuthenticationFailed", f"The key is wrong or missing; `apiKeyEnv` names its variable. {said}")
    if status in (400, 422) and re.search(_BAD_SETTING, body):
        return Rejected(said)
    if status == 413 or re.search(_TOO_LONG, body):
        return VariantError(f"InputTooLong: {said}")
    if re.search(_FILTERED, body):
        return VariantError(f"ContentFiltered: {said}")
    if re.search(_BAD_INPUT, body):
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


def _detail_in(body: str) -> str | None:
    """Some servers, such as NVIDIA's, give their message as `detail`."""
    try:
        detail = msgspec.json.decode(body, type=Json).get("detail")
    except (ValueError, RecursionError):
        return None
    return detail if isinstance(detail, str) else None


def _message_in(body: str) -> str:
    error = error_in(body)
    message, metadata = str(error.get("message") or _detail_in(body) or body), error.get("metadata")
    if isinstance(metadata, dict) and (raw := metadata.get("raw")):  # OpenRouter's own message says little.
        raw = raw if isinstance(raw, str) else msgspec.json.encode(raw).decode()
        message = f"{message}: {error_in(raw).get('message') or raw}"
    return " ".join(message.split())
