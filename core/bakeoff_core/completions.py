"""What runners and the gateway both read of a chat completion."""

import re
from typing import Annotated

from msgspec import Meta, Struct

# Finish reasons, under a 200, for a reply that its server gave up on: vLLM's, DeepSeek's, Cohere's and routers'.
BROKEN_OFF = ("error", "ERROR", "abort", "aborted", "network_error", "insufficient_system_resource")
# Those for a reply that a filter stopped. Any text that comes with it is a fragment, or the filter's own notice.
_FILTERED = re.compile(
    "content_filter|guardrail_intervened|refusal|sensitive|safety|recitation|prohibited_content|blocklist|spii", re.I
)
# Those for a reply that the model itself got wrong: Gemini's, Bedrock's and Anthropic's.
MALFORMED = re.compile("malformed_[a-z_]+|unexpected_tool_call|too_many_tool_calls|schema_enforcement_failed", re.I)
# The fields of a request that choose among a model's prices. A reply says which ones applied.
PRICE_TERMS = ("service_tier", "speed", "inference_geo")

Count = Annotated[int, Meta(ge=0)] | None


def fault_of(finish_reason: str) -> str | None:
    """The kind of error that a reply with this finish reason is, if it is one."""
    if MALFORMED.search(finish_reason):
        return "MalformedReply"
    return "ContentFiltered" if _FILTERED.search(finish_reason) else None


class _CacheWrites(Struct):
    ephemeral_1h_input_tokens: Count = None


class _Cached(Struct):
    cached_tokens: Count = None
    cache_write_tokens: Count = None
    cache_creation_token_details: _CacheWrites | None = None  # LiteLLM's name for `cache_creation`.


class Tokens(Struct):
    """A reply's `usage`."""

    prompt_tokens: Count = None
    completion_tokens: Count = None
    total_tokens: Count = None
    prompt_tokens_details: _Cached | None = None
    cache_creation_input_tokens: Count = None  # LiteLLM's name for `cache_write_tokens`.
    service_tier: str | None = None  # The one that served it, which need not be the one that was asked for.
    speed: str | None = None
    inference_geo: str | None = None
    cache_creation: _CacheWrites | None = None

    def terms(self) -> dict[str, str]:
        return {name: value for name in PRICE_TERMS if (value := getattr(self, name))}

    def counts(self) -> tuple[int, int, int, int, int]:
        """Tokens read, written, read from the cache and put into it, and how many of the last stay for an hour."""
        read, cached = self.prompt_tokens or 0, self.prompt_tokens_details or _Cached()
        # Some providers count reasoning in the total alone.
        written = max(self.completion_tokens or 0, (self.total_tokens or 0) - read)
        stored = cached.cache_write_tokens or self.cache_creation_input_tokens or 0
        writes = self.cache_creation or cached.cache_creation_token_details or _CacheWrites()
        return read, written, cached.cached_tokens or 0, stored, writes.ephemeral_1h_input_tokens or 0
