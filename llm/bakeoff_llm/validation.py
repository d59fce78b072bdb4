"""What can be seen to be wrong with a model's settings before any call."""

from collections.abc import Collection
from importlib.util import find_spec
from typing import Any

from bakeoff_core.errors import InvalidInput
from bakeoff_core.prices import Tariff, tariff_of
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.experiment import Budget
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.apis import chat_api_for
from bakeoff_llm.apis.base import Api
from bakeoff_llm.apis.conversion import is_providers_tool, well_formed
from bakeoff_llm.apis.embeddings import Embeddings
from bakeoff_llm.litellm_adapter import NEEDS_LITELLM
from bakeoff_llm.routes import is_ollama

_NOT_EXTRA = {
    name: advice
    for names, advice in {
        "max_tokens max_completion_tokens max_output_tokens n_predict num_predict": "Set `maxTokens`.",
        "n best_of": "Set `repeats` for several replies to a case.",
        "stream stream_options": "Set `stream: true` beside `model`.",
        "previous_response_id background": "Each case is a whole request, and is answered at once.",
        "model messages input encoding_format": "bakeoff sets it.",
        "api_key": "Name the key's variable in `apiKeyEnv`.",
        "api_base base_url": "Set `baseUrl`.",
        "num_retries max_retries retry_policy timeout": "bakeoff retries, within `limits.caseTimeout`.",
        "fallbacks context_window_fallback_dict model_list mock_response": "Only the model that is named may answer.",
        "drop_params additional_drop_params": "Leave out the parameters that this model does not take.",
    }.items()
    for name in names.split()
}
# Ollama's own API takes these. Its OpenAI-compatible one ignores them, which would make two variants the same.
_OLLAMA_IGNORES = (
    "options",
    "num_ctx",
    "top_k",
    "min_p",
    "typical_p",
    "repeat_penalty",
    "repeat_last_n",
    "think",
    "format",
)
_BILLED_APART = ("web_search_options", "prediction", "audio")


def check_model(settings: ModelSettings, budget: Budget, where: str, *, embedding: bool = False) -> None:
    """Raises InvalidInput for settings that cannot be sent, or whose cost the budget could not cap."""
    check_extra(settings, where)
    if embedding and (settings.temperature is not None or settings.max_tokens is not None):
        raise InvalidInput(f"{where}: an embedding model takes no `temperature` or `maxTokens`. Remove them.")
    capped = [name for name in ("usd", "tokens") if getattr(budget, name) is not None]
    check_cappable(settings, tariff_of(settings) if "usd" in capped else None, capped, where, embedding=embedding)
    if api_of(settings, settings.extra, where, embedding=embedding).route(settings) is None and not find_spec(
        "litellm"
    ):
        raise InvalidInput(f"{where}.model: {settings.model} {NEEDS_LITELLM}")


def api_of(settings: ModelSettings, extra: Json, where: str, *, embedding: bool, tools: bool = False) -> Api[Any, Any]:
    """What writes the model's requests. Raises InvalidInput if the settings ask for what it cannot do."""
    if embedding:
        if settings.api or settings.stream:
            raise InvalidInput(f"{where}: an embedding model takes no `api` or `stream`. Remove them.")
        return Embeddings(settings, extra)
    api = chat_api_for(settings, tools=tools)
    if (settings.stream or settings.api not in (None, "chat")) and api.route(settings) is None:
        field = "stream" if settings.api in (None, "chat") else "api"
        raise InvalidInput(
            f"{where}.{field}: bakeoff has no address at which to call {settings.model} in that way. "
            f"Remove `{field}`, or write openai/NAME with the `baseUrl` of a server that speaks the API."
        )
    try:
        with well_formed():
            return api(settings, extra)
    except ValueError:
        raise InvalidInput(f"{where}.extra: a parameter has a form that the {api.name} API cannot take.") from None


def check_extra(settings: ModelSettings, where: str) -> None:
    if not isinstance(nested := settings.extra.get("extra_body") or {}, dict):
        raise InvalidInput(f"{where}.extra.extra_body: it must be a mapping of parameters.")
    headers = settings.extra.get("extra_headers") or {}
    if not (isinstance(headers, dict) and all(isinstance(value, str) for value in headers.values())):
        raise InvalidInput(f"{where}.extra.extra_headers: it must be a mapping of headers to texts.")
    for name in (*settings.extra, *nested):
        if name in _OLLAMA_IGNORES and is_ollama(settings):
            raise InvalidInput(
                f"{where}.extra: Ollama would ignore {name!r}. Set sampling and context in a Modelfile, "
                "thinking with `reasoning_effort`, and a format with `responseSchema`."
            )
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
    tools = settings.extra.get("tools")
    hosted = [tool["type"] for tool in tools if is_providers_tool(tool)] if isinstance(tools, list) else []
    for name in ("usd", "tokens"):
        if name in capped and hosted:
            raise InvalidInput(
                f"{where}.extra.tools: nothing bounds what {hosted[0]} reads, so `budget.{name}` cannot cap it."
            )
        if name in capped and settings.max_tokens is None and not embedding:
            raise InvalidInput(f"{where}: set `maxTokens`. Without it a reply has no bound for `budget.{name}` to use.")
