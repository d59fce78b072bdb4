"""The two ways to a model: aiohttp for OpenAI-compatible endpoints, and LiteLLM for every other provider."""

import asyncio
import os
import re
from functools import cache
from importlib import import_module
from typing import Any, Protocol, TypeVar

import msgspec

from bakeoff_core.completions import BROKEN_OFF, MALFORMED, fault_of
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.faults import Fatal
from bakeoff_llm.keys import read_headers, read_key, scrub
from bakeoff_llm.protocol import Completion, Embeddings, error_in, failure
from bakeoff_llm.retry import Transient
from bakeoff_llm.routes import OPENAI, Route, is_ollama
from bakeoff_llm.web import JSON_HEADERS, Web

Answer = TypeVar("Answer", Completion, Embeddings)
NEEDS_LITELLM = (
    "is called through LiteLLM, which is not installed. In bakeoff's checkout, run `pip install '.[litellm]'`. "
    "For an OpenAI-compatible endpoint, set `baseUrl` instead."
)
_PAYER = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class Transport(Protocol):
    limit_field: str  # What it calls `maxTokens`.

    async def prepare(self) -> None:
        """Slow work that is no part of any request."""

    async def send(self, request: Json, answer: type[Answer]) -> Answer:
        """One attempt."""


class Direct:
    def __init__(self, settings: ModelSettings, route: Route, web: Web) -> None:
        self._name, self._model, self._web = settings.model, route.model, web
        try:
            self._urls = {Completion: route.url("chat/completions"), Embeddings: route.url("embeddings")}
        except ValueError as error:
            raise Fatal("BadEndpoint", scrub(f"{route.base} is not an address for {self._name}: {error}")) from None
        key = route.key()
        self._headers = JSON_HEADERS | ({"Authorization": f"Bearer {key}"} if key else {})
        if route.key_variable == "OPENAI_API_KEY" and not settings.base_url:
            self._headers |= read_headers({name: each for name, each in _PAYER.items() if os.environ.get(each)})
        # OpenAI's reasoning models reject the older name, and other servers may ignore the newer one.
        is_openai = route.base == OPENAI or (re.match(r"o\d|gpt-[5-9]", route.model) and not is_ollama(settings))
        self.limit_field = "max_completion_tokens" if is_openai else "max_tokens"

    async def prepare(self) -> None:
        import aiohttp  # noqa: F401

    async def send(self, request: Json, answer: type[Answer]) -> Answer:
        fields = {"model": self._model, **request}
        fields |= fields.pop("extra_body", None) or {}  # As OpenAI's SDK and LiteLLM read it.
        headers = self._headers | (fields.pop("extra_headers", None) or {})
        response = await self._web.request("POST", self._urls[answer], headers, msgspec.json.encode(fields))
        if response.status != 200:
            raise failure(self._name, response.status, response.headers, response.text)
        try:
            return msgspec.json.decode(response.body, type=answer)
        except (ValueError, RecursionError) as error:
            # A router that has already sent its 200 reports the provider's status in the body.
            if isinstance(status := error_in(response.body).get("code"), int) and status >= 400:
                raise failure(self._name, status, response.headers, response.text) from None
            raise _unreadable(self._name, f"{error}: {scrub(response.text, 200)}") from None


class LiteLLM:
    limit_field = "max_tokens"

    def __init__(self, settings: ModelSettings) -> None:
        from bakeoff_llm.variables import filled_url

        self._name = settings.model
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
            raise Fatal("MissingDependency", f"{self._name} {NEEDS_LITELLM}") from None

    async def send(self, request: Json, answer: type[Answer]) -> Answer:
        litellm = import_litellm()
        call = litellm.acompletion if answer is Completion else litellm.aembedding
        try:
            # LiteLLM edits the messages and schemas that it is given, so it gets a copy.
            response = await call(**msgspec.to_builtins(request) | self._fixed)
        except Exception as error:
            if finish := _malformed_finish(error):
                return msgspec.convert({"choices": [{"finish_reason": finish}]}, answer)
            raise self._meaning(error) from None
        said = response.model_dump(warnings=False)
        if answer is Completion:
            self._undo_defaults(said)
        try:
            return msgspec.convert(said, answer)
        except msgspec.ValidationError as error:
            raise _unreadable(self._name, str(error)) from None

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
                raise _unreadable(self._name, "it gave neither a message nor usage")

    def _meaning(self, error: Exception) -> Exception:
        said = f"{str(error).partition('Traceback (most recent call last)')[0]} {getattr(error, 'body', None) or ''}"
        status = getattr(error, "status_code", None)
        if "LLM Provider NOT provided" in said:
            return Fatal("UnknownModel", f"No provider is known for {self._name}. Write it as provider/model.")
        # LiteLLM reports some missing credentials and packages as a server's or a connection's fault.
        if re.search(r"Missing \w* ?(API Key|credentials)|api_key client option|locate credentials", said, re.I):
            return Fatal("MissingKey", scrub(f"{self._name} has no key. {said}"))
        if not isinstance(status, int) or "No module named" in said:
            return Fatal("ModelUnusable", scrub(f"{self._name}: {said}"))
        if "Cannot connect to host" in said:
            return Transient("NoConnection", said)
        if status < 300 or "Error converting to valid response" in said:
            return _unreadable(self._name, said)
        return failure(self._name, status, getattr(error, "litellm_response_headers", None) or {}, said)


def _malformed_finish(error: Exception) -> str | None:
    """LiteLLM turns a reply that the model got wrong into a server's error, for Gemini and for OpenRouter."""
    if getattr(error, "status_code", None) not in (500, 502):
        return None
    said = f"{error} {getattr(error, 'body', None)}"
    found = re.search(f"(?:Gemini finished with |'native_finish_reason': ')({MALFORMED.pattern})", said, re.I)
    return found[1] if found else None


def _unreadable(model: str, detail: str) -> Transient:
    return Transient("BadResponse", f"{model} did not answer in the protocol: {detail}", maybe_billed=True)


@cache
def import_litellm() -> Any:
    for variable in ("LITELLM_OFFLINE_MODE", "LITELLM_LOCAL_MODEL_COST_MAP"):
        os.environ.setdefault(variable, "True")  # Or it downloads prices, lists of headers and tokenizers.
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")  # Or it loads whichever .env it finds.
    litellm: Any = import_module("litellm")
    litellm.suppress_debug_info = True  # Or it prints on standard output.
    # Set by a variable, these outrank a call's own, and a dropped parameter would make two variants the same.
    litellm.drop_params = litellm.modify_params = False
    return litellm
