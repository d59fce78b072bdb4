"""Who is behind the address and the model of a request: what it charges, and whether its name can be trusted."""

import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from bakeoff_core.prices import Tariff, tariff_of
from bakeoff_core.records.evidence import Usage
from bakeoff_core.spec.variants import ModelSettings, Price
from bakeoff_llm.protocol import Tokens
from bakeoff_runners.usercode.hosting.addresses import ADDRESSES, HOSTED


class SeenModel:
    """As for a chat variant, an address from the environment has list prices, and one in the code has none."""

    def __init__(self, url: str, name: str, api_provider: str, price: Price | None) -> None:
        host = urlsplit(url).netloc
        redirected = [urlsplit(os.environ.get(variable, "")).netloc for variable in ADDRESSES[api_provider][1:]]
        self.is_hosted = host in HOSTED
        self.refuses_to_tell_usage = False  # It has rejected `stream_options`.
        self.settings = ModelSettings(model=f"{HOSTED.get(host, api_provider)}/{name}", price=price)
        self.at_address = self.settings.model_copy(update={"base_url": None if self.is_hosted else url})
        self._has_price = bool(price) or self.is_hosted or host in (each.rpartition("@")[2] for each in redirected)
        self._plain = self._look_up({})

    def tariff(self, terms: Mapping[str, str]) -> Tariff | None:
        return self._look_up(terms) if terms else self._plain

    def usage(self, tokens: Tokens | None) -> Usage | None:
        if tokens is None or not tokens.input:  # Some servers turn an absent count into 0.
            return None
        if (tariff := self.tariff(tokens.price_terms)) is None:
            return Usage(1, tokens.input, tokens.output, unpriced=1)
        return Usage(1, tokens.input, tokens.output, tokens.cost(tariff))

    def _look_up(self, terms: Mapping[str, str]) -> Tariff | None:
        return tariff_of(self.settings, terms) if self._has_price else None
