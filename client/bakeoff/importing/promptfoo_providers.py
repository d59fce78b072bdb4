"""promptfoo's providers, as the settings of models."""

from typing import Any

from bakeoff.authoring.models import reasons
from bakeoff.authoring.writing import slug
from bakeoff.importing.conversion import Conversion, Unconvertible, listed
from bakeoff_core.resources.base import Json

_SAME_NAME = "openai anthropic azure bedrock cerebras cohere deepseek groq mistral ollama openrouter perplexity xai"
_VENDORS = {name: name for name in _SAME_NAME.split()} | {
    "azureopenai": "azure",
    "google": "gemini",
    "togetherai": "together_ai",
    "vertex": "vertex_ai",
}
_CHAT_APIS, _OTHER_APIS = ("chat", "messages", "converse"), ("responses", "completion")
_NOT_CHAT = ("assistant", "agents", "embedding", "embeddings", "image", "moderation", "realtime", "transcription")
_FIELDS = {
    "temperature": "temperature",
    "max_tokens": "maxTokens",
    "max_completion_tokens": "maxTokens",
    "maxOutputTokens": "maxTokens",
    "num_predict": "maxTokens",
    "apiBaseUrl": "baseUrl",
    "apiKeyEnvar": "apiKeyEnv",
}
_EXTRA = ("top_p", "top_k", "seed", "stop", "presence_penalty", "frequency_penalty", "reasoning_effort")


def providers(given: Any, result: Conversion) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for number, entry in enumerate(listed(given), 1):
        try:
            label, settings = provider(entry, f"provider {number}", result)
            found[slug(label, "model", found)] = settings
        except Unconvertible as error:
            result.lose(f"provider {number}", str(error))
    return found or {"model": result.model("providers")}


def provider(entry: Any, where: str, result: Conversion) -> tuple[str, Json]:
    """Its label and its settings."""
    if isinstance(entry, dict) and "id" not in entry and len(entry) == 1:
        [(id_, rest)] = entry.items()
        entry = (rest if isinstance(rest, dict) else {}) | {"id": id_}
    entry = result.fields({"id": entry} if isinstance(entry, str) else entry, where, ("id", "label", "config"))
    vendor, _, name = str(entry.get("id")).partition(":")
    api, colon, rest = name.partition(":")
    if vendor not in _VENDORS or not name or api in _NOT_CHAT:
        kind = f"{vendor}:{api}" if vendor in _VENDORS else vendor
        raise Unconvertible(f"`{kind[:40]}` is not a chat model known here; write an `http` or `python` variant")
    if colon and api in (*_CHAT_APIS, *_OTHER_APIS):
        name = rest
        if api in _OTHER_APIS:
            result.change(where, f"it is called through chat completions, not the {api} API")
    config = result.fields(entry.get("config"), f"{where}, config", (*_FIELDS, *_EXTRA, "response_format", "apiKey"))
    if "apiKey" in config:
        result.lose(where, "`apiKey` is not copied; put it in a variable, and name that in `apiKeyEnv`")
    elif "apiBaseUrl" in config and "apiKeyEnvar" not in config:
        result.change(where, "no key is sent to `baseUrl` until `apiKeyEnv` names one")
    for key in [
        key for key, value in config.items() if key != "apiKey" and ("{{" in str(value) or "file://" in str(value))
    ]:
        if key == "apiBaseUrl":  # Without it, the cases would go to another party.
            raise Unconvertible("its `apiBaseUrl` is a template; write the address out")
        result.lose(f"{where}, config", f"`{key}` is a template or a file; write it out")
        del config[key]
    settings: Json = {"model": f"{_VENDORS[vendor]}/{name}"}
    if vendor == "openai" and not reasons(name):
        settings |= {"temperature": 0, "maxTokens": 1024}  # What promptfoo sends unless it is told otherwise.
    settings |= {field: config[key] for key, field in _FIELDS.items() if key in config}
    if extra := {key: config[key] for key in (*_EXTRA, "response_format") if key in config}:
        settings["extra"] = extra
    return str(entry.get("label") or name), settings
