"""Sends a request through LiteLLM, for every provider that has no direct route. No other module imports LiteLLM."""

import asyncio
import os
import re
from functools import cache
from importlib import import_module
from typing import Any

import msgspec

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.apis.base import Api
from bakeoff_llm.apis.chat_completions import BROKEN_OFF, MALFORMED, ChatCompletions, fault_of
from bakeoff_llm.faults import Fatal
from bakeoff_llm.keys import read_key, scrub
from bakeoff_llm.protocol import ModelResponse
from bakeoff_llm.provider_errors import failure, unreadable
from bakeoff_llm.retry import Transient
from bakeoff_llm.variables import filled_url

NEEDS_LITELLM = (
    "is called through LiteLLM, which is not installed. In bakeoff's checkout, run `pip install '.[litellm]'`. "
    "For an OpenAI-compatible endpoint, set `baseUrl` instead."
)
# Without these, LiteLLM downloads prices, lists of headers and tokenizers, and loads whichever .env it finds.
_VARIABLES = {"LITELLM_OFFLINE_MODE": "True", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION"}


class LiteLLM:
    def __init__(self, settings: ModelSettings, api: Api[Any, Any]) -> None:
        self._name, self._api = settings.model, api
        # We retry, and keep the time.
        self._fixed: Json = {"model": settings.model, "num_retries": 0, "max_retries": 0, "timeout": 86400}
        if base := settings.base_url:
            base = filled_url(base)
            if settings.model.startswith("anthropic/"):
                base = base.rstrip("/").removesuffix("/v1")  # LiteLLM adds it.
            # With no key given, LiteLLM would send one from the environment. An empty one has it sign for Bedrock.
            self._fixed |= {"api_base": base, "api_key": "" if settings.model.startswith("bedrock/") else "none"}
        if settings.api_key_env:
            self._fixed["api_key"] = read_key(settings.api_key_env, f"The model {settings.model}")

    async def prepare(self) -> None:
        try:
            await asyncio.to_thread(import_litellm)
        except ImportError:
            raise Fatal(Reason.MISSING_DEPENDENCY, f"{self._name} {NEEDS_LITELLM}") from None

    async def send(self, body: Json) -> ModelResponse[Any]:
        litellm, is_chat = import_litellm(), isinstance(self._api, ChatCompletions)
        call = litellm.acompletion if is_chat else litellm.aembedding
        try:
            # LiteLLM edits the messages and schemas that it is given, so it gets a copy.
            response = await call(**msgspec.to_builtins(body) | self._fixed)
        except Exception as error:
            if finish := _malformed_finish(error):
                return self._api.read({"choices": [{"finish_reason": finish}]})
            raise self._classify(error) from None
        said = response.model_dump(warnings=False)
        if is_chat:
            self._undo_defaults(said)
        try:
            return self._api.read(said)
        except msgspec.ValidationError as error:
            raise unreadable(self._name, str(error)) from None

    def _undo_defaults(self, said: Json) -> None:
        """LiteLLM gives `stop` for a reply that broke off, and an empty reply for some bodies that hold none."""
        for choice in said["choices"]:
            native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
            choice["finish_reason" if native in BROKEN_OFF else "native_finish_reason"] = native
            message = choice["message"]
            message.setdefault(
                "reasoning_details", (message.get("provider_specific_fields") or {}).get("reasoning_details")
            )
            silent = choice["finish_reason"] == "stop" and message["content"] is None and not fault_of(str(native))
            if silent and not (said.get("usage") or {}).get("prompt_tokens"):
                raise unreadable(self._name, "it gave neither a message nor usage")

    def _classify(self, error: Exception) -> Exception:
        said = f"{str(error).partition('Traceback (most recent call last)')[0]} {getattr(error, 'body', None) or ''}"
        status = getattr(error, "status_code", None)
        if "LLM Provider NOT provided" in said:
            return Fatal(Reason.UNKNOWN_MODEL, f"No provider is known for {self._name}. Write it as provider/model.")
        # LiteLLM reports some missing credentials and packages as a server's or a connection's fault.
        if re.search(r"Missing \w* ?(API Key|credentials)|api_key client option|locate credentials", said, re.I):
            return Fatal(Reason.MISSING_KEY, scrub(f"{self._name} has no key. {said}"))
        if not isinstance(status, int) or "No module named" in said:
            return Fatal(Reason.MODEL_UNUSABLE, scrub(f"{self._name}: {said}"))
        if "Cannot connect to host" in said:
            return Transient("NoConnection", said)
        if status < 300 or "Error converting to valid response" in said:
            return unreadable(self._name, said)
        return failure(self._name, status, getattr(error, "litellm_response_headers", None) or {}, said)


def _malformed_finish(error: Exception) -> str | None:
    """LiteLLM turns a reply that the model got wrong into a server's error, for Gemini and for OpenRouter."""
    if getattr(error, "status_code", None) not in (500, 502):
        return None
    said = f"{error} {getattr(error, 'body', None)}"
    found = re.search(f"(?:Gemini finished with |'native_finish_reason': ')({MALFORMED.pattern})", said, re.I)
    return found[1] if found else None


def litellm_variables() -> dict[str, str]:
    """For every process that imports LiteLLM. A value that the user has set is kept."""
    return {name: os.environ.get(name, value) for name, value in _VARIABLES.items()}


@cache
def import_litellm() -> Any:
    os.environ.update(litellm_variables())
    litellm: Any = import_module("litellm")
    litellm.suppress_debug_info = True  # Or it prints on standard output.
    # Set by a variable, these outrank a call's own, and a dropped parameter would make two variants the same.
    litellm.drop_params = litellm.modify_params = False
    return litellm
