"""What the module of a model API provides."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.protocol import ChatRequest, ModelResponse, Reply, T, Tokens
from bakeoff_llm.provider_errors import input_fault
from bakeoff_llm.routes import Route, direct_route

Request = TypeVar("Request")

# The fields of a request that say who asked, and nothing about the answer.
PERSONAL = ("user", "safety_identifier", "metadata", "prompt_cache_key", "user_profile_id")

LINKED_FILE_TOKENS = 1_050_000  # A file that is only named can fill the model's context.
MOST_TOKENS = 10**9  # A greater count is no count.

_TEMPLATE_TOKENS = 64  # The most that a provider adds to what it is sent.
_TOOL_PREAMBLE_TOKENS = 1024
_ADD_A_PREAMBLE = frozenset(("tools", "response_format", "text", "output_config"))
_IMAGE_TOKENS = 50_000  # gpt-4o-mini bills 48,169 for the largest image.


class Api(ABC, Generic[Request, T]):
    """An instance writes the requests of one model. `extra` is that of its settings, with the secrets filled in."""

    path: ClassVar[str]  # Below the base URL.
    operation: ClassVar[str]  # As OpenTelemetry names it.
    may_hide_cuts: ClassVar[bool] = False  # Some of its servers do not say that a reply stopped at the token limit.
    response_type: ClassVar[type[Any]]  # A Struct for the response's body, whose `read()` gives a ModelResponse.

    def __init__(self, settings: ModelSettings, extra: Json) -> None:
        self.parameters = extra

    @staticmethod
    def route(settings: ModelSettings) -> Route | None:
        """None if the model cannot be called directly through this API."""
        return direct_route(settings)

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def body(self, request: Request) -> Json:
        """All of it but the model's name."""

    @abstractmethod
    def case_text(self, body: Json) -> Any:
        """The parts of a body that come from a case, and so must be kept out of errors."""

    def adapt(self, body: Json, rejection: str) -> bool:
        """Changes `parameters` as a rejection asks, if it can, and says whether to send the request again."""
        return False

    @classmethod
    def most_input_tokens(cls, body: Json) -> int:
        return len(msgspec.json.encode(body)) + _TEMPLATE_TOKENS  # A token is at least a byte.

    @classmethod
    def read(cls, body: bytes | Json) -> ModelResponse[T]:
        """Raises ValueError for a body that is no response of this API."""
        if isinstance(body, bytes):
            parsed = msgspec.json.decode(body, type=cls.response_type)
        else:
            parsed = msgspec.convert(body, cls.response_type)
        response: ModelResponse[T] = parsed.read()
        return response


class ChatApi(Api[ChatRequest, Reply]):
    """`read_request` and `opening` read other clients' traffic."""

    name: ClassVar[str] = ""  # As the field `api` gives it.
    operation = "chat"
    streaming: ClassVar[Json] = {"stream": True}  # The fields that ask for a stream, with its usage.
    lacks: ClassVar[tuple[str, ...]] = ()  # The REPLAYED parameters that it has no form for.

    @classmethod
    def is_default(cls, settings: ModelSettings, tools: bool) -> bool:
        """Whether it is used, for a request with `tools` or without, when the settings name no `api`."""
        return cls.route(settings) is not None

    @classmethod
    def most_input_tokens(cls, body: Json) -> int:
        tokens = super().most_input_tokens(body) + _image_margin(body.get("messages") or body.get("input"))
        return tokens if _ADD_A_PREAMBLE.isdisjoint(body) else tokens + _TOOL_PREAMBLE_TOKENS

    @staticmethod
    def answer_in(event: bytes) -> str:
        """What the data of one event of a stream adds to the reply's text or to its tool calls."""
        return ""

    @classmethod
    @abstractmethod
    def read_stream(cls, stream: bytes) -> ModelResponse[Reply] | None:
        """None if the stream stops before the reply does."""

    @staticmethod
    @abstractmethod
    def read_request(body: bytes) -> tuple[ChatRequest, Json]:
        """With its other fields, less those that say who asked. Raises ValueError if it could not be sent again.

        The token limit and the REPLAYED parameters are given in the form of chat completions.
        """

    @staticmethod
    @abstractmethod
    def opening(body: bytes) -> tuple[Any, ...]:
        """What every request of a conversation repeats: who asks, and their first message. Empty if there is none."""


def failed(error: Any, tokens: Tokens | None = None) -> ModelResponse[Reply]:
    """For an error that came under a 200, in the body or in a stream."""
    error = error if isinstance(error, dict) else {"message": error}
    reply, fault = Reply("", {"role": "assistant", "content": ""}, [], "error"), input_fault(error)
    return ModelResponse(reply, tokens, fault=fault, broken_off=not fault, error=error, raw_message=reply.message)


def _is_linked_file(part: Json) -> bool:
    if part.get("type") not in ("input_file", "file", "document"):
        return False
    file = part.get("source") or part.get("file") or part
    return isinstance(file, dict) and any(map(file.get, ("file_id", "file_url", "url")))


def _image_margin(parts: Any) -> int:
    """What the images and linked files in these messages or parts may count for, beyond their bytes."""
    margin = 0
    for part in parts if isinstance(parts, list) else ():
        if not isinstance(part, dict):
            continue
        if part.get("type") in ("image_url", "input_image", "image"):
            margin += _IMAGE_TOKENS - len(msgspec.json.encode(part))
        elif _is_linked_file(part):
            margin += LINKED_FILE_TOKENS
        else:
            margin += _image_margin(part.get("content") or part.get("output"))
    return margin
