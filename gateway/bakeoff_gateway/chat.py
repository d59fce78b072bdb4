"""Turns a request and its reply into a case."""

from typing import NamedTuple

from aiohttp import compression_utils

from bakeoff_core.capture import Unusable, captured
from bakeoff_core.records.evidence import Case
from bakeoff_core.spec.base import Json
from bakeoff_gateway.pricing import priced
from bakeoff_llm.apis.base import ChatApi
from bakeoff_llm.apis.chat_completions import ChatCompletions
from bakeoff_llm.provider_errors import error_in

LARGEST_REQUEST = 4 * 2**20
LARGEST_REPLY = 8 * 2**20  # A stream takes some 250 bytes a token.


class UpstreamReply(NamedTuple):
    """As the upstream sent it."""

    body: bytes
    encoding: str
    streamed: bool
    seconds: float
    provider: str | None = None  # Whose list prices apply.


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


def case_of(conversation: str, body: bytes, reply: UpstreamReply | None, api: type[ChatApi] = ChatCompletions) -> Case:
    """A mirror has no reply."""
    try:
        request, fields = api.read_request(body)
    except ValueError:
        raise Unusable("unreadable") from None
    if request.is_partial:
        raise Unusable("stored_at_provider")
    if api is not ChatCompletions:
        fields["api"] = api.name
    inputs = {"messages": request.messages, "tools": request.tools, "request": fields}
    if reply is None:
        return captured(conversation, inputs, {})
    text = decoded(reply.body, reply.encoding, LARGEST_REPLY)
    try:
        response = api.read_stream(text) if reply.streamed else api.read(text)
    except ValueError:
        raise Unusable("upstream_error" if error_in(text) else "unreadable") from None
    if response is None:
        raise Unusable("interrupted")
    if response.broken_off:
        raise Unusable("upstream_error")
    usage = response.raw_usage
    if usage and response.tokens and reply.provider:
        usage = priced(usage, response.tokens, reply.provider, fields)
    outcome: Json = {"response": response.raw_message, "usage": usage, "latency": reply.seconds}
    if response.fault:
        kind, _ = response.fault
        outcome["error"] = f"{kind}: the upstream gave no whole answer"
    return captured(conversation, inputs, outcome)
