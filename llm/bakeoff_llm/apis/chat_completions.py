"""OpenAI's chat completions API, which most other servers and LiteLLM also speak."""

import re
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct

from bakeoff_core.prices import PRICE_TERMS
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.apis.base import MOST_TOKENS, PERSONAL, ChatApi, failed
from bakeoff_llm.apis.conversion import parts_of, picked, well_formed
from bakeoff_llm.apis.strict_schemas import can_be_strict
from bakeoff_llm.events import DONE, events_in
from bakeoff_llm.protocol import ChatRequest, ModelResponse, Reply, Tokens, text_of
from bakeoff_llm.routes import OPENAI, is_ollama
from bakeoff_llm.thinking import FIELDS, joined, split_thinking, thinking_in

# Finish reasons, under a 200, for a reply that its server gave up on: vLLM's, DeepSeek's, Cohere's and routers'.
BROKEN_OFF = ("error", "ERROR", "abort", "aborted", "network_error", "insufficient_system_resource")
# Those for a reply that a filter stopped. Any text that comes with it is a fragment, or the filter's own notice.
_FILTERED = re.compile(
    "content_filter|guardrail_intervened|refusal|sensitive|safety|recitation|prohibited_content|blocklist|spii", re.I
)
# Those for a reply that the model itself got wrong: Gemini's, Bedrock's and Anthropic's.
MALFORMED = re.compile("malformed_[a-z_]+|unexpected_tool_call|too_many_tool_calls|schema_enforcement_failed", re.I)
# What is kept of a stream's chunks, and of their deltas.
_OF_A_COMPLETION = ("usage", "service_tier", "model", "system_fingerprint")
_ADDED_UP = ("content", "refusal", *FIELDS)

_Count = Annotated[int, Meta(ge=0, le=MOST_TOKENS)] | None


def fault_of(finish_reason: str) -> str | None:
    """The kind of error that a reply with this finish reason is, if it is one."""
    if MALFORMED.search(finish_reason):
        return "MalformedReply"
    return "ContentFiltered" if _FILTERED.search(finish_reason) else None


class _CacheWrites(Struct):
    ephemeral_1h_input_tokens: _Count = None


class _Cached(Struct):
    cached_tokens: _Count = None
    cache_write_tokens: _Count = None
    cache_creation_token_details: _CacheWrites | None = None  # LiteLLM's name for `cache_creation`.


class _Usage(Struct):
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    total_tokens: _Count = None
    prompt_tokens_details: _Cached | None = None
    cache_creation_input_tokens: _Count = None  # LiteLLM's name for `cache_write_tokens`.
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    cache_creation: _CacheWrites | None = None


def tokens_in(usage: Json | None, service_tier: str | None = None) -> Tokens | None:
    counts = msgspec.convert(usage or {}, _Usage)
    if counts.prompt_tokens is None:
        return None
    counts.service_tier = service_tier or counts.service_tier
    cached = counts.prompt_tokens_details or _Cached()
    writes = counts.cache_creation or cached.cache_creation_token_details or _CacheWrites()
    return Tokens(
        input=counts.prompt_tokens,
        # Some providers count reasoning in the total alone.
        output=max(counts.completion_tokens or 0, (counts.total_tokens or 0) - counts.prompt_tokens),
        cache_read=cached.cached_tokens or 0,
        cache_write=cached.cache_write_tokens or counts.cache_creation_input_tokens or 0,
        for_an_hour=writes.ephemeral_1h_input_tokens or 0,
        price_terms={name: getattr(counts, name) for name in PRICE_TERMS if getattr(counts, name)},
        output_counted=counts.completion_tokens is not None,
    )


class _Said(Struct):
    content: str | list[Json] | None = None
    refusal: str | None = None
    tool_calls: list[Json] | None = None
    function_call: Json | None = None  # The answer to a request with `functions`, the older form of `tools`.
    # Some providers require a model's reasoning back with its tool results, each under its own name.
    reasoning: Any = None
    reasoning_content: str | None = None
    reasoning_details: Any = None
    thinking: Any = None
    thinking_blocks: list[Json] | None = None

    def __post_init__(self) -> None:
        if self.function_call:
            self.tool_calls = self.tool_calls or [{"id": "call", "type": "function", "function": self.function_call}]
            self.function_call = None


class _Choice(Struct):
    message: _Said = msgspec.field(default_factory=_Said)
    finish_reason: str | None = None
    native_finish_reason: Any = None  # The provider's own, where a router or LiteLLM has translated it.

    def fault(self) -> tuple[str, str] | None:
        for reason in (self.native_finish_reason, self.finish_reason):
            if reason and reason != "stop" and (kind := fault_of(str(reason))):
                return kind, str(reason)
        return None

    def reply(self) -> Reply:
        said = self.message
        given = {key: value for key, value in msgspec.structs.asdict(said).items() if value and key != "refusal"}
        text, thinking = split_thinking(text_of(said.content) or said.refusal or "")
        if len(given) > 1 or not isinstance(given.get("content"), str):
            thinking = joined([thinking_in(given), thinking])
        message: Json = {"role": "assistant", "content": text}
        if said.tool_calls:  # The model goes on from its thinking, so that goes back as it came.
            message |= {"content": None} | given
        return Reply(text, message, said.tool_calls or [], self.finish_reason, thinking)


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: Json | None = None
    model: Any = None
    service_tier: str | None = None
    system_fingerprint: Any = None
    error: Any = None

    def read(self) -> ModelResponse[Reply]:
        choice = self.choices[0]
        said, fault = choice.message, choice.fault()
        optional = {"refusal": said.refusal, "tool_calls": said.tool_calls}
        return ModelResponse(
            choice.reply(),
            tokens_in(self.usage, self.service_tier),
            self.model,
            fault,
            broken_off=bool(self.error or choice.finish_reason in BROKEN_OFF) and not fault,
            may_cut_input=self.system_fingerprint == "fp_ollama",
            raw_message={"role": "assistant", "content": said.content} | {k: v for k, v in optional.items() if v},
            raw_usage=self.usage,
        )


class _Conversation(Struct):
    messages: list[msgspec.Raw]  # Only those up to the user's first are parsed.
    user: Any = None
    safety_identifier: Any = None


class _Sent(Struct):
    role: str
    content: Any = None


class ChatCompletions(ChatApi):
    name, path = "chat", "chat/completions"
    streaming: ClassVar[Json] = {"stream": True, "stream_options": {"include_usage": True}}
    response_type = _Completion

    def __init__(self, settings: ModelSettings, extra: Json) -> None:
        # OpenAI's reasoning models reject the older name of the limit, and other servers may ignore the newer one.
        limit = "max_tokens"
        if route := self.route(settings):
            is_reasoning_model = re.match(r"o\d|gpt-[5-9]", route.model) and not is_ollama(settings)
            limit = "max_completion_tokens" if route.base == OPENAI or is_reasoning_model else limit
        chosen = {"temperature": settings.temperature, limit: settings.max_tokens}
        self.parameters = {name: value for name, value in chosen.items() if value is not None} | extra

    def body(self, request: ChatRequest) -> Json:
        body = {"messages": request.messages, **self.parameters}
        if request.tools:
            body["tools"] = request.tools
        if request.response_schema is not None:
            body["response_format"] = response_format(request.response_schema)
        return body

    def case_text(self, body: Json) -> Any:
        return [[message.get("content"), message.get("tool_calls")] for message in body["messages"]]

    def adapt(self, body: Json, rejection: str) -> bool:
        """For a reasoning model behind a name of the user's own, as on Azure."""
        if "max_tokens" not in body or "'max_completion_tokens' instead" not in rejection:
            return False
        renamed = {"max_tokens": "max_completion_tokens"}
        self.parameters = {renamed.get(name, name): value for name, value in self.parameters.items()}
        return True

    @staticmethod
    def answer_in(event: bytes) -> str:
        choices = msgspec.json.decode(event).get("choices") or [{}]
        delta = choices[0].get("delta") or {}
        return text_of(delta.get("content")) or delta.get("refusal") or str(delta.get("tool_calls") or "")

    @classmethod
    def read_stream(cls, stream: bytes) -> ModelResponse[Reply] | None:
        """It adds up the deltas of the first choice."""
        pieces: dict[str, list[Any]] = {}
        calls: dict[Any, Json] = {}
        completion: Json = {}
        ending: Json = {}
        with well_formed():
            for _, data in events_in(stream):
                if data.startswith(DONE):
                    ending.setdefault("finish_reason", "stop")
                    break
                chunk = msgspec.json.decode(data)
                if chunk.get("error"):
                    return failed(chunk["error"])
                completion |= {name: chunk[name] for name in _OF_A_COMPLETION if chunk.get(name)}
                for choice in chunk.get("choices") or ():
                    if choice.get("index"):
                        continue
                    if choice.get("finish_reason") and not ending:
                        ending = picked(choice, "finish_reason", "native_finish_reason")
                    for name, piece in (choice.get("delta") or {}).items():
                        if piece and name in _ADDED_UP:
                            pieces.setdefault(name, []).append(piece)
                        elif piece and name == "tool_calls":
                            _extend(calls, piece)
            if not ending:
                return None
            for call in calls.values():
                call["function"]["arguments"] = "".join(call["function"]["arguments"])
            message = {name: _added_up(each) for name, each in pieces.items()} | {"tool_calls": list(calls.values())}
        return cls.read(completion | {"choices": [{"message": message, **ending}]})

    @staticmethod
    def read_request(body: bytes) -> tuple[ChatRequest, Json]:
        fields = msgspec.json.decode(body, type=Json)
        request = ChatRequest(msgspec.convert(fields.pop("messages"), list[Json]), fields.pop("tools", None))
        if not request.messages or fields.get("functions"):  # The older form of `tools`, whose calls would be lost.
            raise ValueError("it has no messages, or has `functions`")
        return request, {name: value for name, value in fields.items() if name not in PERSONAL}

    @staticmethod
    def opening(body: bytes) -> tuple[Any, ...]:
        """The system prompt is left out, as it often holds the time."""
        request = msgspec.json.decode(body, type=_Conversation)
        for raw in request.messages:
            message = msgspec.json.decode(raw, type=_Sent)
            if message.role == "user":
                return request.safety_identifier or request.user, message.content
        return ()


def response_format(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": can_be_strict(schema)}}


def _added_up(pieces: list[Any]) -> Any:
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    return [part for piece in pieces for part in parts_of(piece)]


def _extend(calls: dict[Any, Json], pieces: list[Json]) -> None:
    """The pieces of one call share an index. A server that sends each call whole may give only an id."""
    for piece in pieces:
        blank = {"id": None, "type": "function", "function": {"name": "", "arguments": []}}
        index, function = piece.get("index"), piece.get("function") or {}
        call = calls.setdefault(piece.get("id") if index is None else index, blank)
        call |= picked(piece, "extra_content")  # Gemini's signature of its thinking, which must go back.
        call["id"] = piece.get("id") or call["id"]
        call["function"]["name"] = function.get("name") or call["function"]["name"]
        call["function"]["arguments"].append(function.get("arguments") or "")
