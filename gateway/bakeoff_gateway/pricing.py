"""What production paid for a reply, where its upstream is a provider with list prices."""

from bakeoff_core.prices import PRICE_TERMS, tariff_of
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.protocol import Tokens


def provider_at(upstream: str | None) -> str | None:
    if upstream is None or not upstream.startswith("https://"):
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, upstream).id
    except LookupError:
        return None


def priced(usage: Json, tokens: Tokens, provider: str, request: Json) -> Json:
    """With `usd`, unless the price is unknown or the upstream gave its own `cost`."""
    asked = {name: request[name] for name in PRICE_TERMS if name in request}
    tariff = tariff_of(ModelSettings(model=f"{provider}/{request.get('model')}", extra=asked), tokens.price_terms)
    if tariff is None or not tokens.output_counted or "cost" in usage:
        return usage
    return usage | {"usd": tokens.cost(tariff)}
