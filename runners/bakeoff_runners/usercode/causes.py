"""Recognises what lies behind an exception from user code: a provider's answer, the network, or our own threads.

It goes by class names and attributes, and imports no SDK.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from bakeoff_llm.faults import Unavailable, VariantError
from bakeoff_runners.usercode.types import NotKnown

_SDKS = {"openai", "anthropic", "litellm", "pydantic_ai", "google", "mistralai", "cohere", "groq", "ollama"}
_SDK_ERRORS = {"APIError", "APIStatusError", "InternalServerError"}
_MODEL_PATH = r"(?i)/(completions|embeddings|responses|v1/messages|converse|invoke)$|generateContent"
_NO_CONNECTION = {"APIConnectionError", "ConnectError", "ConnectTimeout", "ConnectionRefusedError", "gaierror"}
_NO_CONNECTION |= {"ClientConnectorError", "EndpointConnectionError", "NewConnectionError"}
_CONNECTION_LOST = {"ConnectionError", "NetworkError", "RemoteProtocolError", "ClientConnectionError", "IncompleteRead"}
_SILENCE = {"APITimeoutError", "ReadTimeout", "ReadTimeoutError", "TimeoutException", "ServerTimeoutError"}
# A stream that has begun can report a fault only in words.
_IN_A_STREAM = {"rate_limit": 429, "overloaded": 529, "server_error": 500, "api_error": 500}
_NO_KEY = r"api_key client option|Missing credentials|resolve authentication method|Set the `\w+_API_KEY`"
_WRONG_THREAD = (
    r"(?i)(bound|attached|belongs) to a different (event )?loop|Event loop is closed|no current event loop"
    r"|should be used inside a task|only works in main thread|only be used in that same thread"
    r"|event loop is already running|switch to a different thread|the handler is closed"
    r"|await wasn't used with future"
)


class Cause(NamedTuple):
    kind: Literal[
        "Assertion", "Thread", "Unavailable", "Unknown", "NoKey", "NoConnection", "ConnectionLost", "Timeout", "Status"
    ]
    status: int = 0
    headers: Mapping[str, str] = {}
    body: str = ""
    from_a_model: bool = False  # Another service's 404 or 500 may well be the function's own doing.


def cause_of(error: BaseException) -> Cause | None:
    if isinstance(error, VariantError):  # From `bakeoff.chat`, which has sorted it already.
        return None
    try:
        causes = [cause for each in _chain(error, set()) if (cause := _own_cause(each))]
    except Exception:  # An exception's properties are user code too.
        return None
    if not causes and isinstance(error, AssertionError):
        return Cause("Assertion")
    # SDKs report a fault of the event loop as a connection error.
    return min(causes, key=lambda cause: cause.kind != "Thread", default=None)


def is_timeout(error: BaseException) -> bool:
    """Of an HTTP client. Its context is not read: a fallback is sent while an earlier timeout is being handled."""
    classes = {each.__name__ for inner in (error, *error.args) for each in type(inner).__mro__}
    return isinstance(error, TimeoutError) or bool(classes & {*_SILENCE, "ConnectTimeout"})


def _chain(error: Any, seen: set[int]) -> Iterator[BaseException]:
    if isinstance(error, BaseException) and id(error) not in seen:
        seen.add(id(error))
        yield error
        members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        for inner in (*members, error.__cause__, error.__context__, *error.args):
            yield from _chain(inner, seen)


def _own_cause(error: BaseException) -> Cause | None:
    classes = {each.__name__ for each in type(error).__mro__}
    packages = {each.__module__.partition(".")[0] for each in type(error).__mro__}
    from_a_model = bool(packages & _SDKS or classes & _SDK_ERRORS)
    if isinstance(error, NotKnown):
        return Cause("Unknown")
    if isinstance(error, Unavailable):
        return Cause("Unavailable")
    if classes & _SILENCE:
        return Cause("Timeout")
    if classes & _NO_CONNECTION:
        return Cause("NoConnection")
    if classes & _CONNECTION_LOST:
        return Cause("ConnectionLost")
    if answer := _http_answer(error, from_a_model):
        return answer
    if re.search(_WRONG_THREAD, str(error)):
        return Cause("Thread")
    if re.search(_NO_KEY, str(error)):
        return Cause("NoKey")
    status = next((status for words, status in _IN_A_STREAM.items() if words in _body(error).lower()), 0)
    return Cause("Status", status, {}, _body(error), True) if status and from_a_model else None


def _http_answer(error: BaseException, from_a_model: bool) -> Cause | None:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        status = 429 if "Throttling" in response.get("Error", {}).get("Code", "") else status
        from_a_model = getattr(error, "operation_name", "").startswith(("Converse", "InvokeModel"))
    else:
        places = ((error, "status_code"), (response, "status_code"), (error, "status"), (error, "code"))
        found = (getattr(holder, name, None) for holder, name in places)
        status = next((each for each in found if isinstance(each, int)), None)
    if not isinstance(status, int) or not 400 <= status < 600:
        return None
    headers = getattr(response, "headers", None) or getattr(error, "headers", None) or {}
    waits = {name.lower(): str(value) for name, value in headers.items() if name.lower().startswith("retry-after")}
    url = getattr(response, "url", None) or getattr(error, "url", "")
    from_a_model = from_a_model or bool(re.search(_MODEL_PATH, str(url).partition("?")[0]))
    return Cause("Status", status, waits, _body(error), from_a_model)


def _body(error: BaseException) -> str:
    body = getattr(error, "body", None)
    if isinstance(body, dict):
        return json.dumps(body if "error" in body else {"error": body}, default=str)
    read = getattr(getattr(error, "response", None), "_content", None)  # What httpx or requests has read already.
    return read.decode(errors="replace") if isinstance(read, bytes) and read else str(error)
