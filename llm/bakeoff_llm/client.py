"""The model client."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

from bakeoff_core import tracing
from bakeoff_core.errors import InvalidInput
from bakeoff_core.prices import tariff_of
from bakeoff_core.records.evidence import ModelCall, Usage
from bakeoff_core.redact_messages import unquoted
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.teams import ModelEndpoint, settings_at_endpoint
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.apis.base import Api
from bakeoff_llm.faults import Fatal, Rejected, Unavailable, VariantError
from bakeoff_llm.keys import scrub
from bakeoff_llm.litellm_adapter import LiteLLM
from bakeoff_llm.meter import Meter
from bakeoff_llm.protocol import PAUSED, REPLAYED, ChatRequest, ModelResponse, Reply, Tokens, text_of
from bakeoff_llm.provider_errors import context_length
from bakeoff_llm.rejections import Rejections
from bakeoff_llm.retry import Transient, send_with_retries
from bakeoff_llm.spans import Spans
from bakeoff_llm.thinking import starts_with_thinking
from bakeoff_llm.transports import Direct
from bakeoff_llm.validation import api_of, check_cappable, check_extra
from bakeoff_llm.variables import filled_secrets
from bakeoff_llm.web import Web

Request = ChatRequest | Sequence[str]  # The latter are texts to embed.

# A _Model holds its settings, so no other object gets their id meanwhile. Then come `embedding` and `tools`.
_Key = tuple[int, bool, bool]

_REMEMBERED_SETTINGS = 4096
_MOST_PAUSES = 10


class _Model:
    """All that is worked out once for some settings."""

    def __init__(
        self, named: ModelSettings, endpoints: Mapping[str, ModelEndpoint], web: Web, embedding: bool, tools: bool
    ) -> None:
        self._named, settings = named, settings_at_endpoint(named, endpoints)
        check_extra(settings, settings.model)
        self.settings, self.embedding = settings, embedding
        # What may have come from a captured request must not be able to ask for a secret.
        extra = settings.extra | filled_secrets({k: v for k, v in settings.extra.items() if k not in REPLAYED})
        self.api: Api[Any, Any] = api_of(settings, extra, settings.model, embedding=embedding, tools=tools)
        route = self.api.route(settings)
        self.transport = Direct(settings, self.api, route, web) if route else LiteLLM(settings, self.api)
        self.tariff = tariff_of(settings)
        self.rejections = Rejections()
        self._thinks_unmarked = False

    def reply(self, response: ModelResponse[Reply]) -> Reply:
        """Once a reply has begun with unmarked thinking, one that is cut off before any mark is all thinking."""
        reply, content = response.value, response.raw_message.get("content")
        if self.api.may_hide_cuts and response.tokens and response.tokens.output == self.settings.max_tokens:
            reply.finish_reason = "length"
        if reply.thinking and isinstance(content, str):
            self._thinks_unmarked = self._thinks_unmarked or starts_with_thinking(content)
        elif self._thinks_unmarked and reply.finish_reason == "length" and reply.text == content:
            return Reply("", {"role": "assistant", "content": ""}, [], "length", thinking=reply.text.strip())
        return reply

    def usage(self, tokens: Tokens | None) -> Usage | None:
        # LiteLLM and some servers turn an absent count into 0.
        if tokens is None or not tokens.input:
            return None
        tariff = tariff_of(self.settings, tokens.price_terms) if tokens.price_terms else self.tariff
        if tariff is None:
            return Usage(1, tokens.input, tokens.output, unpriced=1)
        return Usage(1, tokens.input, tokens.output, tokens.cost(tariff))

    def worst(self, body: Json, allowance: Allowance) -> Usage | None:
        capped = allowance.capped
        if "usd" not in capped and "tokens" not in capped:
            return None
        tariff = allowance.quota_tariff(self.settings) if allowance.quota_caps else self.tariff
        # User code and optimizers name models that nobody could check before the run.
        check_cappable(self.settings, tariff, capped, self.settings.model, embedding=self.embedding)
        read = self.api.most_input_tokens(body)
        written = 0 if self.embedding else self.settings.max_tokens or 0
        if tariff is None:
            return Usage(1, read, written, unpriced=1)
        return Usage(1, read, written, tariff.worst(read, written))


def _check_read_whole(model: str, messages: Sequence[Json], read: int) -> None:
    """Ollama cuts an input down to its context length, and says nothing. A word is at least a token."""
    # A chat template may leave out a part of the model's own turns.
    sent = (text_of(each.get("content")) for each in messages if each.get("role") != "assistant")
    if 0 < read < (words := sum(len(text.split()) for text in sent)):
        raise VariantError(
            f"InputTooLong: {model} read only {read:,} tokens of {words:,} words. "
            "Raise OLLAMA_CONTEXT_LENGTH for `ollama serve`."
        )


def _shown(error: Exception, model: _Model, body: Json) -> str:
    """The error without the request's text, which a provider may quote. It will reach the run's status."""
    return unquoted(str(error), model.api.case_text(body))


class ModelClient:
    """Calls raise VariantError, Unavailable, Fatal or OutOfBudget, and nothing else."""

    def __init__(self, allowance: Allowance, cluster_models: Mapping[str, ModelEndpoint] = {}) -> None:
        self.allowance = allowance
        self._cluster_models = cluster_models
        self.web = Web()
        self._models: dict[_Key, _Model] = {}
        self._preparing = asyncio.Lock()
        tracer = tracing.tracer()
        self.spans = Spans(tracer) if tracer else None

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
        request = ChatRequest(messages, tools, response_schema)
        response: ModelResponse[Reply] = await self._call(settings, request, meter)
        pauses = 0
        while response.value.finish_reason == PAUSED:
            if (pauses := pauses + 1) > _MOST_PAUSES:
                raise VariantError(f"StepLimit: {settings.model} paused its reply more than {_MOST_PAUSES} times")
            request.messages = [*request.messages, response.value.message]
            response = await self._call(settings, request, meter)
        if response.may_cut_input and response.tokens:
            _check_read_whole(settings.model, messages, response.tokens.input)
        reply = response.value
        if reply.thinking:
            meter.thinking.append(reply.thinking)
        if reply.finish_reason == "length":
            meter.truncated = True
        elif response.fault:
            kind, reason = response.fault
            raise VariantError(f"{kind}: the reply ended with {scrub(reason, 80)}, from {settings.model}")
        return reply

    async def embed(self, settings: ModelSettings, texts: Sequence[str], *, meter: Meter) -> list[list[float]]:
        vectors: list[list[float]] = (await self._call(settings, texts, meter)).value
        if len(vectors) != len(texts):
            raise Unavailable(f"BadResponse: {settings.model} gave {len(vectors)} embeddings for {len(texts)} texts")
        return vectors

    async def _call(self, settings: ModelSettings, request: Request, meter: Meter) -> ModelResponse[Any]:
        key = (
            (id(settings), False, bool(request.tools))
            if isinstance(request, ChatRequest)
            else (id(settings), True, False)
        )
        try:
            model = self._models.get(key) or await self._prepare(settings, key, meter)
            if self.spans is None:
                return await self._send(model, request, meter)
            with self.spans.model_call(settings, model.api.operation, request) as span:
                response = await self._send(model, request, meter)
                self.spans.note_response(span, response.value, model.usage(response.tokens))
                return response
        except InvalidInput as error:
            raise Fatal(Reason.INVALID_MODEL, str(error)) from None

    async def _prepare(self, settings: ModelSettings, key: _Key, meter: Meter) -> _Model:
        with meter.waiting():  # Imports are no part of a model's latency.
            async with self._preparing:
                if key not in self._models:
                    model = _Model(settings, self._cluster_models, self.web, *key[1:])
                    await model.transport.prepare()
                    if len(self._models) >= _REMEMBERED_SETTINGS:
                        del self._models[next(iter(self._models))]
                    self._models[key] = model
                return self._models[key]

    async def _send(self, model: _Model, request: Request, meter: Meter) -> ModelResponse[Any]:
        try:
            body = model.api.body(request)
        except (LookupError, TypeError, AttributeError):
            raise Unavailable("BadCase: a message or a tool is not in the form of chat completions") from None
        try:
            response = await self._with_retries(model, body, meter)
        except Rejected as error:
            if model.api.adapt(body, str(error)):
                return await self._send(model, request, meter)
            raise await self._blame(model, body, meter, error) from None
        except VariantError as error:
            if (model.settings.max_tokens or 0) >= context_length(str(error)):  # No input at all would fit.
                raise Fatal(Reason.REQUEST_REJECTED, f"Lower `maxTokens`. {_shown(error, model, body)}") from None
            raise
        model.rejections.note_answer(body)
        if not model.embedding:
            response.value = model.reply(response)
        if response.model and isinstance(response.model, str):
            meter.models.add(response.model)
            meter.answered_as[model.settings.model] = response.model, None
        return response

    async def _with_retries(self, model: _Model, body: Json, meter: Meter) -> ModelResponse[Any]:
        name, worst = model.settings.model, model.worst(body, self.allowance)

        async def send() -> tuple[ModelResponse[Any], Usage | None]:
            before = meter.latency
            response = await model.transport.send(body)
            if response.broken_off:
                detail = f"{name} broke off its reply ({response.value.finish_reason})"
                raise Transient("BadResponse", detail, maybe_billed=True)
            if response.first_token is not None:
                meter.measures["firstToken"] = min(
                    before + response.first_token, meter.measures.get("firstToken", math.inf)
                )
            if used := model.usage(response.tokens):
                meter.by_model.setdefault(name, Usage()).add(used)
            tools = [] if model.embedding else response.value.tool_names
            meter.own_calls.append(ModelCall(name, used or Usage(1, unpriced=1), meter.latency - before, tools=tools))
            return response, used

        try:
            return await send_with_retries(
                send,
                name,
                self.allowance,
                meter,
                worst=worst,
                turns=self.allowance.turns_at(model.settings),
                charge=lambda response: self.allowance.quota_charge(model.settings, response.tokens),
            )
        except Fatal as fault:
            raise Fatal(fault.reason, _shown(fault, model, body)) from None

    async def _blame(self, model: _Model, body: Json, meter: Meter, error: Rejected) -> Exception:
        """A rejection is this input's fault only if the model still takes others."""
        shown = _shown(error, model, body)
        if (answered := model.rejections.answered_like(body)) is None:
            return Fatal(Reason.REQUEST_REJECTED, f"Check the model's settings. {shown}")
        if model.rejections.note_rejection(body, str(error)):
            return Fatal(Reason.REPEATED_REJECTION, f"Many different inputs were rejected in the same words. {shown}")
        try:
            with meter.waiting():
                await self._with_retries(model, answered, Meter())
        except Rejected:
            return Fatal(Reason.REPEATED_REJECTION, f"The model now rejects a request that it answered before. {shown}")
        return VariantError(f"RequestRejected: {error}")
