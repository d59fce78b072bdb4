"""The address and the key of a model that is called directly."""

import os
import re
from typing import TYPE_CHECKING, NamedTuple

from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.keys import read_key
from bakeoff_llm.variables import filled_url

if TYPE_CHECKING:
    from yarl import URL

OPENAI = "https://api.openai.com/v1"
ANTHROPIC_TOKEN = "ANTHROPIC_AUTH_TOKEN"  # It holds a bearer token, in place of a key.
_OPENAI_NAME = re.compile(r"gpt-|chatgpt-|o\d|text-embedding-(3|ada)|ft:")
_OLLAMA = ("ollama", "ollama_chat")
_COMPATIBLE = ("openai", "hosted_vllm", "vllm", "lm_studio", "llamafile", "litellm_proxy", *_OLLAMA)
# At a `baseUrl` too, these speak a protocol of their own.
_OWN_PROTOCOL = (
    *("anthropic", "azure", "azure_ai", "bedrock", "cohere", "cohere_chat"),
    *("gemini", "sagemaker", "sagemaker_chat", "vertex_ai", "watsonx"),
)


class Route(NamedTuple):
    """An endpoint that is called directly."""

    base: str
    model: str  # As the endpoint knows it.
    key_variable: str | None

    def url(self, resource: str) -> "URL":
        """Raises ValueError. People often give the whole address of an API as the base."""
        from yarl import URL

        base = URL(filled_url(self.base))
        if base.scheme not in ("http", "https") or not base.host:
            raise ValueError("it must start with http:// or https://")
        path = base.path.rstrip("/").removesuffix("/chat/completions").removesuffix(f"/{resource}")
        return base.with_path(f"{path}/{resource}", keep_query=True)

    def key(self) -> str | None:
        return read_key(self.key_variable, f"The model {self.model}") if self.key_variable else None


def is_ollama(settings: ModelSettings) -> bool:
    return settings.model.partition("/")[0] in _OLLAMA


def direct_route(settings: ModelSettings) -> Route | None:
    """To an OpenAI-compatible endpoint. None if the model has none."""
    provider, slash, name = settings.model.partition("/")
    if not slash:
        provider, name = "openai" if _OPENAI_NAME.match(settings.model) else "", settings.model
    if provider in _OLLAMA:
        base = (settings.base_url or os.environ.get("OLLAMA_API_BASE") or "http://localhost:11434").rstrip("/")
        return Route(f"{base.removesuffix('/v1')}/v1", name, settings.api_key_env)
    if settings.base_url and provider not in _OWN_PROTOCOL:
        # A manifest chooses this address, so it gets no key that the manifest does not name.
        return Route(settings.base_url, name if provider in _COMPATIBLE else settings.model, settings.api_key_env)
    if provider != "openai":
        return None
    redirected = os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE")
    keyless = redirected and not os.environ.get("OPENAI_API_KEY")
    return Route(redirected or OPENAI, name, settings.api_key_env or (None if keyless else "OPENAI_API_KEY"))


def anthropic_route(settings: ModelSettings) -> Route | None:
    """None unless the name is that of one of Anthropic's models. Its addresses may be given without /v1."""
    name = settings.model.removeprefix("anthropic/")
    if name == settings.model and (settings.base_url or not name.startswith("claude-")):
        return None
    redirected = os.environ.get("ANTHROPIC_API_BASE") or os.environ.get("ANTHROPIC_BASE_URL")
    place, mark, query = (settings.base_url or redirected or "https://api.anthropic.com").partition("?")
    base = f"{place.rstrip('/').removesuffix('/v1/messages').removesuffix('/v1')}/v1{mark}{query}"
    if settings.base_url or settings.api_key_env:
        return Route(base, name, settings.api_key_env)
    unset = None if redirected else "ANTHROPIC_API_KEY"
    return Route(base, name, next(filter(os.environ.get, ("ANTHROPIC_API_KEY", ANTHROPIC_TOKEN)), unset))
