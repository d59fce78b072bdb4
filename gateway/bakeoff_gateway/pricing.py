"""What production paid for a reply, where its upstream is a provider with list prices."""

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


def priced(usage: Json, provider: str, request: Json) -> Json:
    """With `usd`, unless the price is unknown or the upstream gave its own `cost`."""
    extra = {"service_tier": tier} if (tier := request.get("service_tier")) else {}
    tariff = tariff_of(ModelSettings(model=f"{provider}/{request.get('model')}", extra=extra))
    read, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
    if tariff is None or read is None or written is None or "cost" in usage:
        return usage
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return usage | {"usd": tariff.cost(read, max(written, (usage.get("total_tokens") or 0) - read), cached)}
