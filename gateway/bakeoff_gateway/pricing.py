"""What production paid for a reply, where its upstream is a provider with list prices."""

import msgspec

from bakeoff_core.completions import PRICE_TERMS, Tokens
from bakeoff_core.prices import tariff_of
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings


def provider_at(upstream: str | None) -> str | None:
    if upstream is None or not upstream.startswith("https://"):
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, upstream).id
    except LookupError:
        return None


def priced(usage: Json, provider: str, request: Json, service_tier: str | None) -> Json:
    """With `usd`, unless the price is unknown or the upstream gave its own `cost`."""
    tokens = msgspec.convert(usage, Tokens)
    tokens.service_tier = service_tier or tokens.service_tier
    asked = {name: request[name] for name in PRICE_TERMS if name in request}
    tariff = tariff_of(ModelSettings(model=f"{provider}/{request.get('model')}", extra=asked), tokens.terms())
    if tariff is None or tokens.prompt_tokens is None or tokens.completion_tokens is None or "cost" in usage:
        return usage
    return usage | {"usd": tariff.cost(*tokens.counts())}
