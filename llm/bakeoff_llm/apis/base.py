"""What the module of a model API provides."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.protocol import ChatRequest, ModelResponse, Reply, T
from bakeoff_llm.routes import Route, direct_route

Request = TypeVar("Request")

_TEMPLATE_TOKENS = 64  # The most that a provider adds to what it is sent.


class Api(ABC, Generic[Request, T]):
    """An instance writes the requests of one model. `extra` is that of its settings, with the secrets filled in."""

    path: ClassVar[str]  # Below the base URL.
    operation: ClassVar[str]  # As OpenTelemetry names it.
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
    """The methods here read other clients' traffic, for the gateway."""

    operation = "chat"

    @classmethod
    @abstractmethod
    def read_stream(cls, stream: bytes) -> ModelResponse[Reply] | None:
        """None if the stream stops before the reply does."""

    @staticmethod
    @abstractmethod
    def read_request(body: bytes) -> tuple[ChatRequest, Json]:
        """With its other fields, less those that say who asked. Raises ValueError if it could not be sent again."""

    @staticmethod
    @abstractmethod
    def opening(body: bytes) -> tuple[Any, ...]:
        """What every request of a conversation repeats: who asks, and their first message. Empty if there is none."""
