"""What runners and the gateway both read of a chat completion."""

from typing import Annotated

from msgspec import Meta, Struct

# Finish reasons, under a 200, for a reply that its server gave up on: vLLM's, DeepSeek's, Cohere's and routers'.
BROKEN_OFF = ("error", "ERROR", "abort", "aborted", "network_error", "insufficient_system_resource")

Count = Annotated[int, Meta(ge=0)] | None


class _Cached(Struct):
    cached_tokens: Count = None
    cache_write_tokens: Count = None


class Tokens(Struct):
    """A reply's `usage`."""

    prompt_tokens: Count = None
    completion_tokens: Count = None
    total_tokens: Count = None
    prompt_tokens_details: _Cached | None = None
    cache_creation_input_tokens: Count = None  # LiteLLM's name for `cache_write_tokens`.
    service_tier: str | None = None  # The one that served it, which need not be the one that was asked for.

    def counts(self) -> tuple[int, int, int, int]:
        """Tokens read and written and, of those read, how many came from the cache and how many went into it."""
        read, cached = self.prompt_tokens or 0, self.prompt_tokens_details or _Cached()
        # Some providers count reasoning in the total alone.
        written = max(self.completion_tokens or 0, (self.total_tokens or 0) - read)
        stored = cached.cache_write_tokens or self.cache_creation_input_tokens or 0
        return read, written, cached.cached_tokens or 0, stored
