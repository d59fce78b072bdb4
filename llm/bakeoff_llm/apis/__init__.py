"""One module for each model API. Only that module knows the API's fields."""

from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.apis.base import ChatApi
from bakeoff_llm.apis.chat_completions import ChatCompletions
from bakeoff_llm.apis.messages import Messages
from bakeoff_llm.apis.responses import Responses

CHAT_APIS: tuple[type[ChatApi], ...] = (Responses, Messages, ChatCompletions)


def chat_api_for(settings: ModelSettings, *, tools: bool = False) -> type[ChatApi]:
    """The one that `api` names, or the first that is the model's default. With none, LiteLLM gets chat completions."""
    if settings.api:
        return next(api for api in CHAT_APIS if api.name == settings.api)
    return next((api for api in CHAT_APIS if api.is_default(settings, tools)), ChatCompletions)


def chat_api_at(path: str) -> type[ChatApi] | None:
    return next((api for api in CHAT_APIS if path.rstrip("/").endswith(f"/{api.path}")), None)
