"""The model that a drafted Experiment uses."""

import os
import re

from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.manifests import parse
from bakeoff_core.spec.variants import ModelSettings

FALLBACK = ModelSettings(model="openai/gpt-5.4-mini")
FALLBACK_NOTE = f"No model was named with --model or BAKEOFF_MODEL, so it uses {FALLBACK.model}."


def chosen_model(name: str | None, base_url: str | None) -> ModelSettings | None:
    """From the options, or else from BAKEOFF_MODEL and BAKEOFF_BASE_URL."""
    if not name:  # The address in the environment belongs to the model there.
        name, base_url = os.environ.get("BAKEOFF_MODEL"), base_url or os.environ.get("BAKEOFF_BASE_URL")
    if not name:
        if base_url:
            raise InvalidInput("An address needs a model too. Name it with --model.")
        return None
    if base_url and re.match(r"\w+://[^/]*@", base_url):
        raise InvalidInput("--base-url holds a password, which the manifest would keep. Use `apiKeyEnv` there instead.")
    return parse(ModelSettings, {"model": name.strip(), "baseUrl": base_url or None}, "--base-url")


def reasons(model: str) -> bool:
    """Whether it is one of OpenAI's reasoning models, which refuse a temperature."""
    return bool(re.match(r"o\d|gpt-[5-9]", model.rpartition("/")[2]))


def may_think_first(model: str) -> bool:
    """Whether its name suggests that it spends tokens before it answers."""
    signs = r"reason|think|\br1\b|qwen3|qwq|gpt-oss|gemini|grok|magistral|glm|deepseek"
    return reasons(model) or bool(re.search(signs, model, re.IGNORECASE))


def steady(settings: ModelSettings) -> Json:
    """As written in a manifest, with as little chance in its replies as it allows."""
    return settings.written() | ({} if reasons(settings.model) else {"temperature": 0})
