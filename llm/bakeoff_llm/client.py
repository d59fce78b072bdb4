"""The model client."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

import msgspec

from bakeoff_core import tracing
from bakeoff_core.completions import BROKEN_OFF, Tokens
from bakeoff_core.errors import InvalidInput
from bakeoff_core.prices import tariff_of
from bakeoff_core.records.evidence import Usage
from bakeoff_core.redact_messages import unquoted
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.faults import Fatal, Unavailable, VariantError
from bakeoff_llm.meter import Meter
from bakeoff_llm.protocol import (
    REPLAYED,
    Completion,
    Embeddings,
    Rejected,
    Reply,
    context_length,
    response_format,
    text_of,
)
from bakeoff_llm.rejections import Rejections
from bakeoff_llm.retry import Transient, send_with_retries
from bakeoff_llm.routes import direct_route
from bakeoff_llm.transports import Answer, Direct, LiteLLM, Transport
from bakeoff_llm.validation import check_cappable, check_extra
from bakeoff_llm.web import Web

if TYPE_CHECKING:
    from bakeoff_runners.spans import Spans

# A token is at least a byte. These bound what a provider adds to the bytes that it is sent.
_TEMPLATE_TOKENS = 64
_TOOL_PREAMBLE_TOKENS = 1024
_IMAGE_TOKENS = 50_000  # gpt-4o-mini bills 48,169 for the largest image.
_REMEMBERED_SETTINGS = 4096


class _Model:
    """All that is worked out once for some settings."""

    def __init__(self, settings: ModelSettings, web: Web) -> None:
        from bakeoff_llm.variables import filled_secrets

        check_extra(settings, settings.model)
        self.settings = settings
        route = direct_route(settings)
        self.transport: Transport = Direct(settings, route, web) if route else LiteLLM(settings)
        self.tariff = tariff_of(settings)
        # What may have come from a captured request must not be able to ask for a secret.
        self.extra = settings.extra | filled_secrets({k: v for k, v in settings.extra.items() if k not in REPLAYED})
        chosen = {"temperature": settings.temperature, self.transport.limit_field: settings.max_tokens}
        self.parameters = {key: value for key, value in chosen.items() if value is not None} | self.extra
        self.rejections = Rejections()

    def usage(self, tokens: Tokens | None) -> Usage | None:
        # LiteLLM and some servers turn an absent count into 0.
        if tokens is None or not tokens.prompt_tokens:
            return None
        read, written, *cached = tokens.counts()
        served = tokens.terms()
        tariff = tariff_of(self.settings, served) if served else self.tariff
        if tariff is None:
            return Usage(1, read, written, unpriced=1)
        return Usage(1, read, written, tariff.cost(read, written, *cached))

    def worst(self, request: Json, capped: Sequence[str]) -> Usage | None:
        if "usd" not in capped and "tokens" not in capped:
            return None
        embedding = "messages" not in request
        # User code and optimizers name models that nobody could check before the run.
        check_cappable(self.settings, self.tariff, capped, self.settings.model, embedding=embedding)
        read, written = most_input_tokens(request), 0 if embedding else self.settings.max_tokens or 0
        if self.tariff is None:
            return Usage(1, read, written, unpriced=1)
        return Usage(1, read, written, self.tariff.worst(read, written))


def most_input_tokens(request: Json) -> int:
    tokens = len(msgspec.json.encode(request)) + _TEMPLATE_TOKENS
    if "tools" in request or "response_format" in request:
        tokens += _TOOL_PREAMBLE_TOKENS
    for message in request.get("messages", ()):
        for part in content if isinstance(content := message.get("content"), list) else ():
            if isinstance(part, dict) and part.get("type") == "image_url":
                tokens += _IMAGE_TOKENS - len(msgspec.json.encode(part))
    return tokens


def _check_read_whole(model: str, request: Json, completion: Completion) -> None:
    """Ollama cuts an input down to its context length, and says nothing. A word is at least a token."""
    if completion.system_fingerprint == "fp_ollama" and completion.usage and (read := completion.usage.prompt_tokens):
        # A chat template may leave out a part of the model's own turns.
        sent = (text_of(each.get("content")) for each in request["messages"] if each.get("role") != "assistant")
        if read < (words := sum(len(text.split()) for text in sent)):
            raise VariantError(
                f"InputTooLong: {model} read only {read:,} tokens of {words:,} words. "
                "Raise OLLAMA_CONTEXT_LENGTH for `ollama serve`."
            )


def _newer_limit(fields: Json) -> Json:
    return {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in fields.items()}


def _shown(error: Exception, request: Json) -> str:
    """What stops a run reaches its status, and a provider's error can quote the request."""
    said = [[message.get("content"), message.get("tool_calls")] for message in request.get("messages", ())]
    return unquoted(str(error), said or request.get("input"))


def _spans() -> "Spans | None":
    if (tracer := tracing.tracer()) is None:
        return None
    from bakeoff_runners.spans import Spans

    return Spans(tracer)


class ModelClient:
    """Calls raise VariantError, Unavailable, Fatal or OutOfBudget, and nothing else."""

    def __init__(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self.web = Web()
        self._models: dict[int, _Model] = {}
        self._preparing = asyncio.Lock()
        self.spans = _spans()
        self._ask: Callable[..., Awaitable[Any]] = self.spans.model_calls(self._send) if self.spans else self._send

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.web.close()
        if self.spans:  # Ray ends an actor with no time for exit handlers.
            await asyncio.to_thread(self.spans.tracer.flush)

    async def chat(
        self,
        settings: ModelSettings,
        messages: Sequence[Json],
        *,
        meter: Meter,
        tools: Sequence[Json] | None = None,
        response_schema: Json | None = None,
    ) -> Reply:
        """Pass the same `settings` object each time: the work of reading it is then done once."""
        model = self._models.get(id(settings)) or await self._prepare(settings, meter)
        request = {"messages": messages, **model.parameters}
        if tools:
            request["tools"] = tools
        if response_schema is not None:
            request["response_format"] = response_format(response_schema)
        completion: Completion = await self._ask(model, request, Completion, meter)
        _check_read_whole(settings.model, request, completion)
        reply = completion.reply()
        if reply.thinking:
            meter.thinking.append(reply.thinking)
        if reply.finish_reason == "length":
            meter.truncated = True
        elif fault := completion.choices[0].fault():
            raise VariantError(f"{fault}, from {settings.model}")
        return reply

    async def embed(self, settings: ModelSettings, texts: Sequence[str], *, meter: Meter) -> list[list[float]]:
        model = self._models.get(id(settings)) or await self._prepare(settings, meter)
        data = (await self._ask(model, {"input": texts, **model.extra}, Embeddings, meter)).data
        if len(data) != len(texts):
            raise Unavailable(f"BadResponse: {settings.model} gave {len(data)} embeddings for {len(texts)} texts")
        return [vector.embedding for vector in sorted(data, key=lambda vector: vector.index)]

    async def _prepare(self, settings: ModelSettings, meter: Meter) -> _Model:
        meter.hold(perf_counter())  # Imports are no part of a model's latency.
        try:
            async with self._preparing:
                # A _Model holds its settings, so their id is not given to others while it is here.
                if id(settings) not in self._models:
                    model = _Model(settings, self.web)
                    await model.transport.prepare()
                    if len(self._models) >= _REMEMBERED_SETTINGS:
                        del self._models[next(iter(self._models))]
                    self._models[id(settings)] = model
                return self._models[id(settings)]
        except InvalidInput as error:
            raise Fatal("InvalidModel", str(error)) from None
        finally:
            meter.release()

    async def _send(self, model: _Model, request: Json, kind: type[Answer], meter: Meter) -> Answer:
        try:
            answer = await self._persist(model, request, kind, meter)
        except Rejected as error:
            if "max_tokens" in request and "'max_completion_tokens' instead" in str(error):
                # A reasoning model behind a name of the user's own, as on Azure.
                model.parameters = _newer_limit(model.parameters)
                return await self._send(model, _newer_limit(request), kind, meter)
            raise await self._blame(model, request, kind, meter, error) from None
        except InvalidInput as error:
            raise Fatal("InvalidModel", str(error)) from None
        except VariantError as error:
            if (model.settings.max_tokens or 0) >= context_length(str(error)):  # No input at all would fit.
                raise Fatal("RequestRejected", f"Lower `maxTokens`. {_shown(error, request)}") from None
            raise
        model.rejections.note_answer(request)
        if answer.model and isinstance(answer.model, str):
            meter.models.add(answer.model)
        return answer

    async def _persist(self, model: _Model, request: Json, kind: type[Answer], meter: Meter) -> Answer:
        name = model.settings.model

        async def send() -> tuple[Answer, Usage | None]:
            answer = await model.transport.send(request, kind)
            if isinstance(answer, Completion):
                choice = answer.choices[0]
                if choice.finish_reason in BROKEN_OFF and not choice.fault():
                    detail = f"{name} broke off its reply ({choice.finish_reason})"
                    raise Transient("BadResponse", detail, maybe_billed=True)
            if used := model.usage(answer.usage):
                meter.by_model.setdefault(name, Usage()).add(used)
            return answer, used

        try:
            return await send_with_retries(
                send, name, self.allowance, meter, worst=model.worst(request, self.allowance.capped)
            )
        except Fatal as fault:
            raise Fatal(fault.reason, _shown(fault, request)) from None

    async def _blame(
        self, model: _Model, request: Json, kind: type[Answer], meter: Meter, error: Rejected
    ) -> Exception:
        """A rejection is this input's fault only if the model still takes others."""
        shown = _shown(error, request)
        if (control := model.rejections.answered_like(request)) is None:
            return Fatal("RequestRejected", f"Check the model's settings. {shown}")
        if model.rejections.note_rejection(request, str(error)):
            return Fatal("RepeatedRejection", f"Many different inputs were rejected in the same words. {shown}")
        meter.hold(perf_counter())
        try:
            await self._persist(model, control, kind, Meter())
        except Rejected:
            return Fatal("RepeatedRejection", f"The model now rejects a request that it answered before. {shown}")
        finally:
            meter.release()
        return VariantError(f"RequestRejected: {error}")
