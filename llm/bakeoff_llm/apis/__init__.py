"""One module for each model API. Only that module knows the API's fields."""

from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.apis.base import ChatApi
from bakeoff_llm.apis.chat_completions import ChatCompletions

CHAT_APIS: tuple[type[ChatApi], ...] = (ChatCompletions,)


def chat_api_for(settings: ModelSettings) -> type[ChatApi]:
    """The first API that has a route to the model. With none, LiteLLM is sent chat completions."""
    return next((api for api in CHAT_APIS if api.route(settings)), ChatCompletions)


def chat_api_at(path: str) -> type[ChatApi] | None:
    return next((api for api in CHAT_APIS if path.rstrip("/").endswith(f"/{api.path}")), None)
