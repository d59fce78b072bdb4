"""What can be seen to be wrong with a model's settings before any call."""

from collections.abc import Collection
from importlib.util import find_spec

from bakeoff_core.errors import InvalidInput
from bakeoff_core.prices import Tariff, tariff_of
from bakeoff_core.resources.experiment import Budget
from bakeoff_core.resources.variants import ModelSettings
from bakeoff_runners.models.routes import direct_route
from bakeoff_runners.models.transports import NEEDS_LITELLM

_NOT_EXTRA = {
    name: advice
    for names, advice in {
        "max_tokens max_completion_tokens max_output_tokens n_predict num_predict": "Set `maxTokens`.",
        "n best_of": "Set `repeats` for several replies to a case.",
        "stream stream_options": "Replies are read whole.",
        "model messages input": "bakeoff sets it.",
        "api_key": "Name the key's variable in `apiKeyEnv`.",
        "api_base base_url": "Set `baseUrl`.",
        "num_retries max_retries fallbacks drop_params timeout": "bakeoff retries, within `limits.caseTimeout`.",
    }.items()
    for name in names.split()
}
_BILLED_APART = ("web_search_options", "prediction", "audio")


def check_model(settings: ModelSettings, budget: Budget, where: str, *, embedding: bool = False) -> None:
    """Raises InvalidInput for settings that cannot be sent, or whose cost the budget could not cap."""
    check_extra(settings, where)
    capped = [name for name in ("usd", "tokens") if getattr(budget, name) is not None]
    check_cappable(settings, tariff_of(settings) if "usd" in capped else None, capped, where, embedding=embedding)
    if direct_route(settings) is None and find_spec("litellm") is None:
        raise InvalidInput(f"{where}.model: {settings.model} {NEEDS_LITELLM}")


def check_extra(settings: ModelSettings, where: str) -> None:
    nested = settings.extra.get("extra_body")
    for name in (*settings.extra, *(nested if isinstance(nested, dict) else ())):
        if name in _NOT_EXTRA:
            raise InvalidInput(f"{where}.extra: {name!r} cannot be sent this way. {_NOT_EXTRA[name]}")
    if "temperature" in settings.extra and settings.temperature is not None:
        raise InvalidInput(f"{where}: `temperature` is set both as a field and in `extra`. Keep one.")


def check_cappable(
    settings: ModelSettings, tariff: Tariff | None, capped: Collection[str], where: str, *, embedding: bool
) -> None:
    if "usd" in capped:
        if tariff is None:
            raise InvalidInput(
                f"{where}: the price of {settings.model} is unknown, so `budget.usd` cannot cap it. "
                "Set `price: {inputPerMillion: ..., outputPerMillion: ...}` (0 if it is free), or cap `budget.calls`."
            )
        for name in _BILLED_APART:
            if name in settings.extra:
                raise InvalidInput(f"{where}.extra: {name!r} is billed apart, so `budget.usd` cannot cap it.")
    for name in ("usd", "tokens"):
        if name in capped and settings.max_tokens is None and not embedding:
            raise InvalidInput(f"{where}: set `maxTokens`. Without it a reply has no bound for `budget.{name}` to use.")
