"""What a model's tokens cost: the price in its settings, or else the one in the bundled table (genai-prices)."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

from bakeoff_core.records.wire import SharedModel, address_of
from bakeoff_core.reuse import model_can_change_unseen
from bakeoff_core.spec.variants import ModelSettings, Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# The fields of a request that choose among a model's prices. A reply says which ones applied.
PRICE_TERMS = ("service_tier", "speed", "inference_geo")

_MILLION = 1_000_000
_INPUT_RATES = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok", "input_image_mtok")
# Charges that a chat completion's token counts do not reveal, and that `maxTokens` does not bound.
_UNCOUNTED = ("output_reasoning_mtok", "output_citation_mtok", "output_image_mtok", "output_audio_mtok")
# LiteLLM's prefixes for providers that the table knows by another name.
_PROVIDERS = {"fireworks_ai": "fireworks", "azure_ai": "azure", "codestral": "mistral"}
# What Anthropic charges for `inference_geo: us`, which the table leaves out.
_US_ONLY = 1.1


class Tariff:
    """One rate for input and one for output, as `price` in a model's settings gives them."""

    def __init__(self, price: Price) -> None:
        self._price = price

    @property
    def price(self) -> Price:
        """The plain rates: no cache, and the first tier."""
        return self._price

    def cost(
        self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0, for_an_hour: int = 0
    ) -> float:
        """Dollars for one call. Cached tokens are a part of `input_tokens`, and `for_an_hour` of `cache_write`."""
        return (input_tokens * self.price.input_per_million + output_tokens * self.price.output_per_million) / _MILLION

    def worst(self, input_tokens: int, output_tokens: int) -> float:
        """The most that a call of at most so many tokens can cost."""
        return self.cost(input_tokens, output_tokens)


def tariff_of(settings: ModelSettings, served: Mapping[str, str] | None = None) -> Tariff | None:
    """None where the price is unknown, as it is for a model that you host.

    `served` has the PRICE_TERMS that a reply gave. The others are those that the settings ask for.
    """
    if settings.price:
        return Tariff(settings.price)
    if model_can_change_unseen(settings, redirected=()):
        return None
    nested = settings.extra.get("extra_body")
    terms = {**settings.extra, **(nested if isinstance(nested, dict) else {}), **(served or {})}
    return _listed(settings.model, *(str(terms.get(name) or "") for name in PRICE_TERMS))


def tariff_under_quota(
    settings: ModelSettings, shared: Sequence[SharedModel], served: Mapping[str, str] | None, *, caps_usd: bool
) -> Tariff | None:
    """A team's own price counts only for a model that neither a ClusterModel nor the table has a price for.

    A `baseUrl` may be a proxy for the provider, so it does not set a list price aside. Where dollars are capped, a
    team prices no ClusterModel, and nothing else at its host, since a server may answer to any name.
    """
    host, name = address_of(settings.model, settings.base_url)
    by_host = {
        model.address[0]: Tariff(Price(input_per_million=model.price[0], output_per_million=model.price[1]))
        for model in shared
        if model.price and model.address[1] == name
    }
    hosted = (
        settings.model_copy(update={"model": each, "base_url": None, "price": None}) for each in (settings.model, name)
    )
    listed = (tariff_of(each, served) for each in hosted)
    if tariff := by_host.get(host) or next(filter(None, chain(listed, by_host.values())), None):
        return tariff
    is_shared = any(model.address[1] == name or (host and model.address[0] == host) for model in shared)
    return None if caps_usd and is_shared else tariff_of(settings, served)


def price_of(settings: ModelSettings) -> Price | None:
    tariff = tariff_of(settings)
    return tariff.price if tariff else None


class _Listed(Tariff):
    """Sums the table's rates itself, since `calc_price` takes longer than all the rest of a call."""

    def __init__(self, model: "ModelInfo", terms: dict[str, str], markup: float) -> None:
        self._model, self._context, self._markup = model, terms, markup

    def rates(self, when: datetime) -> dict[str, Any]:
        return vars(self._model.get_prices(when, self._context))

    @property
    def price(self) -> Price:
        rates = self.rates(datetime.now(UTC))
        read, written = (_rate(rates, key, 0) * self._markup for key in ("input_mtok", "output_mtok"))
        return Price(input_per_million=read, output_per_million=written)

    def cost(
        self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0, for_an_hour: int = 0
    ) -> float:
        rates = self.rates(datetime.now(UTC))
        plain = _rate(rates, "input_mtok", input_tokens)
        per_million = max(input_tokens - cache_read - cache_write, 0) * plain
        per_million += cache_read * _rate(rates, "cache_read_mtok", input_tokens, plain)
        stored = _rate(rates, "cache_write_mtok", input_tokens, plain)
        per_million += max(cache_write - for_an_hour, 0) * stored
        per_million += for_an_hour * _rate(rates, "cache_write_1h_mtok", input_tokens, stored)
        per_million += output_tokens * _rate(rates, "output_mtok", input_tokens)
        return per_million * self._markup / _MILLION + _rate(rates, "requests_kcount", input_tokens) / 1000

    def worst(self, input_tokens: int, output_tokens: int) -> float:
        now = datetime.now(UTC)
        # An off-peak rate can end while the call is under way.
        both = (self.rates(now), self.rates(now + timedelta(hours=1)))

        def dearest(*keys: str) -> float:
            return max(_rate(rates, key, input_tokens) for rates in both for key in keys)

        per_million = input_tokens * dearest(*_INPUT_RATES) + output_tokens * dearest("output_mtok")
        return per_million * self._markup / _MILLION + dearest("requests_kcount") / 1000


def _rate(rates: dict[str, Any], key: str, input_tokens: int, default: float = 0.0) -> float:
    rate = rates.get(key)
    if rate is None:
        return default
    if hasattr(rate, "tiers"):  # The tier that the input reaches applies to every token.
        rate = next((tier.price for tier in reversed(rate.tiers) if input_tokens > tier.start), rate.base)
    return float(rate)


@lru_cache(maxsize=1024)  # At a gateway, clients choose the names.
def _listed(name: str, service_tier: str, speed: str, inference_geo: str) -> Tariff | None:
    from genai_prices.data_snapshot import get_snapshot

    provider, _, model = name.partition("/") if "/" in name else (None, "", name)
    provider, model = _PROVIDERS.get(provider or "", provider), model.removeprefix("responses/")
    if provider == "fireworks" and not model.startswith("accounts/"):
        model = f"accounts/fireworks/models/{model}"  # As LiteLLM sends it.
    try:
        seller, found = get_snapshot().find_provider_model(model, None, provider, None)
    except LookupError:
        return None
    if speed == "fast" and not any("speed" in variant.when for variant in found.price_variants or ()):
        return None  # It costs more, and the table does not say how much.
    terms = {term: value for term, value in (("service_tier", service_tier), ("speed", speed)) if value}
    tariff = _Listed(found, terms, _US_ONLY if seller.id == "anthropic" and inference_geo == "us" else 1.0)
    rates = tariff.rates(datetime.now(UTC))
    return tariff if rates.get("input_mtok") is not None and not any(map(rates.get, _UNCOUNTED)) else None
