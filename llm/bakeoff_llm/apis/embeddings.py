"""OpenAI's embeddings API."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from bakeoff_core.spec.base import Json
from bakeoff_llm.apis.base import Api
from bakeoff_llm.apis.chat_completions import tokens_in
from bakeoff_llm.protocol import ModelResponse


class _Vector(Struct):
    embedding: list[float]
    index: int = 0


class _Vectors(Struct):
    data: list[_Vector]
    usage: Json | None = None
    model: Any = None

    def read(self) -> ModelResponse[list[list[float]]]:
        vectors = [vector.embedding for vector in sorted(self.data, key=lambda vector: vector.index)]
        return ModelResponse(vectors, tokens_in(self.usage), self.model)


class Embeddings(Api[Sequence[str], list[list[float]]]):
    path = operation = "embeddings"
    response_type = _Vectors

    def body(self, request: Sequence[str]) -> Json:
        return {"input": request, **self.parameters}

    def case_text(self, body: Json) -> Any:
        return body["input"]
