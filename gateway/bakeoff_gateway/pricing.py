"""What production paid for a reply, where its upstream is a provider with list prices."""

import msgspec

from bakeoff_core.completions import Tokens
from bakeoff_core.prices import tariff_of
from bakeoff_core.resources.base import Json
from bakeoff_core.resources.variants import ModelSettings


def provider_at(upstream: str | None) -> str | None:
    if upstream is None or not upstream.startswith("https://"):
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, upstream).id
    except LookupError:
        return None


def priced(usage: Json, model: str, service_tier: str | None) -> Json:
    """With `usd`, unless the price is unknown or the upstream gave its own `cost`."""
    tariff, tokens = tariff_of(ModelSettings(model=model), service_tier), msgspec.convert(usage, Tokens)
    if tariff is None or tokens.prompt_tokens is None or tokens.completion_tokens is None or "cost" in usage:
        return usage
    return usage | {"usd": tariff.cost(*tokens.counts())}
