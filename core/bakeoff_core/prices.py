"""What a model's tokens cost: the price in its settings, or else the one in the bundled table (genai-prices)."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Protocol

from bakeoff_core.resources.variants import ModelSettings, Price
from bakeoff_core.reuse import model_can_change_unseen

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_MILLION = 1_000_000
_INPUT_RATES = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok", "input_image_mtok")
# Charges that a chat completion's token counts do not reveal, and that `maxTokens` does not bound.
_UNCOUNTED = ("output_reasoning_mtok", "output_citation_mtok", "output_image_mtok", "output_audio_mtok")


class Tariff(Protocol):
    @property
    def price(self) -> Price:
        """The plain rates: no cache, and the first tier."""

    def cost(self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> float:
        """Dollars for one call. Cached tokens are a part of `input_tokens`."""

    def worst(self, input_tokens: int, output_tokens: int) -> float:
        """The most that a call of at most so many tokens can cost."""


def tariff_of(settings: ModelSettings, service_tier: str | None = None) -> Tariff | None:
    """None where the price is unknown, as it is for a model that you host. The default tier is the one asked for."""
    if settings.price:
        return _Flat(settings.price)
    if model_can_change_unseen(settings, redirected=()):
        return None
    return _listed(settings.model, service_tier or str(settings.extra.get("service_tier", "")))


def price_of(settings: ModelSettings) -> Price | None:
    tariff = tariff_of(settings)
    return tariff.price if tariff else None


class _Flat:
    def __init__(self, price: Price) -> None:
        self.price = price

    def cost(self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> float:
        return (input_tokens * self.price.input_per_million + output_tokens * self.price.output_per_million) / _MILLION

    def worst(self, input_tokens: int, output_tokens: int) -> float:
        return self.cost(input_tokens, output_tokens)


class _Listed:
    """Sums the table's rates itself, since `calc_price` takes longer than all the rest of a call."""

    def __init__(self, model: "ModelInfo", service_tier: str) -> None:
        self._model = model
        self._context = {"service_tier": service_tier} if service_tier else None

    def rates(self, when: datetime) -> dict[str, Any]:
        return vars(self._model.get_prices(when, self._context))

    @property
    def price(self) -> Price:
        rates = self.rates(datetime.now(UTC))
        return Price(input_per_million=_rate(rates, "input_mtok", 0), output_per_million=_rate(rates, "output_mtok", 0))

    def cost(self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> float:
        rates = self.rates(datetime.now(UTC))
        plain = _rate(rates, "input_mtok", input_tokens)
        per_million = max(input_tokens - cache_read - cache_write, 0) * plain
        per_million += cache_read * _rate(rates, "cache_read_mtok", input_tokens, plain)
        per_million += cache_write * _rate(rates, "cache_write_mtok", input_tokens, plain)
        per_million += output_tokens * _rate(rates, "output_mtok", input_tokens)
        return per_million / _MILLION + _rate(rates, "requests_kcount", input_tokens) / 1000

    def worst(self, input_tokens: int, output_tokens: int) -> float:
        now = datetime.now(UTC)
        # An off-peak rate can end while the call is under way.
        both = (self.rates(now), self.rates(now + timedelta(hours=1)))

        def dearest(*keys: str) -> float:
            return max(_rate(rates, key, input_tokens) for rates in both for key in keys)

        per_million = input_tokens * dearest(*_INPUT_RATES) + output_tokens * dearest("output_mtok")
        return per_million / _MILLION + dearest("requests_kcount") / 1000


def _rate(rates: dict[str, Any], key: str, input_tokens: int, default: float = 0.0) -> float:
    rate = rates.get(key)
    if rate is None:
        return default
    if hasattr(rate, "tiers"):  # The tier that the input reaches applies to every token.
        rate = next((tier.price for tier in reversed(rate.tiers) if input_tokens > tier.start), rate.base)
    return float(rate)


@lru_cache(maxsize=1024)  # At a gateway, clients choose the names.
def _listed(name: str, service_tier: str) -> Tariff | None:
    from genai_prices.data_snapshot import get_snapshot

    provider, _, model = name.partition("/") if "/" in name else (None, "", name)
    try:
        _, found = get_snapshot().find_provider_model(model, None, provider, None)
    except LookupError:
        return None
    tariff = _Listed(found, service_tier)
    rates = tariff.rates(datetime.now(UTC))
    return tariff if rates.get("input_mtok") is not None and not any(map(rates.get, _UNCOUNTED)) else None
