"""What an error from a model's provider means: another attempt, a failed case, or the end of the run."""

import math
import re
from collections.abc import Mapping

import msgspec

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_llm.faults import Fatal, Rejected, Unavailable, VariantError
from bakeoff_llm.keys import scrub
from bakeoff_llm.retry import THROTTLED_PATIENCE, Transient
from bakeoff_llm.web import retry_after, transient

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
# The status that an error would have had, by its code or type, had it not come under a 200.
_STATUSES = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "insufficient_quota": 429,
    "overloaded_error": 529,
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
}


def failure(model: str, status: int, headers: Mapping[str, str], body: str) -> Exception:
    """What an error from a model's provider means for the case, or for the run."""
    said = f"{model} answered {status}: {scrub(_message_in(body), 500)}"
    message = _message_in(re.sub(_LITELLM_PREFIX, "", body))
    returns_soon = (retry_after(headers) or math.inf) <= THROTTLED_PATIENCE
    if status == 402 and returns_soon:  # OpenRouter's, while the requests in flight hold the credit.
        return transient(429, headers, said)
    no_funds = status in (403, 429) and re.search(_NO_FUNDS, body)
    if status == 402 or no_funds or (status < 500 and re.search(_NO_QUOTA, body)):
        return Fatal(Reason.QUOTA_EXHAUSTED, f"The account has no quota left. {said}")
    if status == 429 and re.search(_DAILY, body) and not returns_soon:
        return Fatal(Reason.QUOTA_EXHAUSTED, f"The account has no quota left for today. {said}")
    if (status == 429 and "Request too large" in body) or (status == 413 and re.search(_TOKEN_RATE, body)):
        return Unavailable(f"RateLimited: {said}")  # Over the account's tokens a minute: no wait is long enough.
    if status in (400, 422) and re.match(_SERVERS_FAULT, message):
        return transient(503, headers, said)
    if status == 400 and re.match(_BAD_LOCATION, message):
        return Fatal(Reason.AUTHENTICATION_FAILED, f"The provider does not serve this location. {said}")
    if status == 501 or (status == 500 and "input is not supported" in body):  # Both are llama.cpp's.
        return Rejected(said)
    if status == 500 and "is too large to process" in body:
        return VariantError(f"InputTooLong: {said}")
    if status in (408, 409, 424, 429, 498) or status >= 500:  # 424 is Bedrock's failed model, and 498 Groq's full tier.
        return transient(status, headers, said)
    if status == 401 or re.search(_BAD_KEY, body):
        return Fatal(
            Reason.AUTHENTICATION_FAILED, f"The key is wrong or missing; `apiKeyEnv` names its variable. {said}"
        )
    if status in (400, 404) and re.search(r"(use|only supported in|try) (the )?/?v1/responses", message):
        return Fatal(Reason.REQUEST_REJECTED, f"Set `api: responses` beside `model`. {said}")
    if status in (400, 422) and re.search(_BAD_SETTING, body):
        return Rejected(said)
    if status == 413 or re.search(_TOO_LONG, body):
        return VariantError(f"InputTooLong: {said}")
    if re.search(_FILTERED, body):
        return VariantError(f"ContentFiltered: {said}")
    if re.search(_BAD_INPUT, body):
        return VariantError(f"RequestRejected: {said}")
    if status in (403, 407):
        return Fatal(Reason.AUTHENTICATION_FAILED, f"Access was denied. {said}")
    if status in (404, 405) or status < 400 or "model_not_found" in body:
        return Fatal(
            Reason.UNKNOWN_MODEL, f"Check `model`, and that any `baseUrl` ends as the server's does (/v1). {said}"
        )
    return Rejected(said)


def input_fault(error: Json) -> tuple[str, str] | None:
    """For an error under a 200 that another attempt would meet again: its kind, and its code."""
    code = str(error.get("code") or error.get("type"))
    kinds = {"InputTooLong": _TOO_LONG, "ContentFiltered": f"{_FILTERED}|policy", "RequestRejected": "image"}
    return next(((kind, code) for kind, pattern in kinds.items() if re.search(pattern, code)), None)


def late_failure(model: str, error: Json) -> Exception:
    """As `failure`, for an error under a 200. The model may have begun its reply."""
    code = error.get("code")
    status = code if isinstance(code, int) and code >= 400 else _STATUSES.get(str(code or error.get("type")), 500)
    meaning = failure(model, status, {}, msgspec.json.encode({"error": error}).decode())
    if isinstance(meaning, Transient):
        meaning.maybe_billed = True
    return meaning


def context_length(message: str) -> float:
    """The limit that an error names, as OpenAI's and vLLM's do; otherwise infinity."""
    named = re.search(r"maximum context length is (\d{1,12})", message)
    return int(named[1]) if named else math.inf


def error_in(body: str | bytes) -> Json:
    """The `error` object of a body, or an empty one."""
    error = _field_of(body, "error")
    if isinstance(error, dict):
        return error
    return {"message": error} if error else {}


def unreadable(model: str, detail: str) -> Transient:
    return Transient("BadResponse", f"{model} did not answer in the protocol: {detail}", maybe_billed=True)


def _field_of(body: str | bytes, name: str) -> object:
    try:
        return msgspec.json.decode(body, type=Json).get(name)
    except (ValueError, RecursionError):
        return None


def _message_in(body: str) -> str:
    error, detail = error_in(body), _field_of(body, "detail")  # Some servers, such as NVIDIA's, give only a `detail`.
    message = str(error.get("message") or (detail if detail and isinstance(detail, str) else body))
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and (raw := metadata.get("raw")):  # OpenRouter's own message says little.
        raw = raw if isinstance(raw, str) else msgspec.json.encode(raw).decode()
        message = f"{message}: {error_in(raw).get('message') or raw}"
    return " ".join(message.split())
