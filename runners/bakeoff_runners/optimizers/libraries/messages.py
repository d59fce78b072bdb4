"""What a library's process and its driver say to each other, one line of JSON at a time."""

import os
from typing import Any, BinaryIO, TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")


class Brief(Struct):
    algorithm: str
    start: dict[str, str]
    cases: list[dict[str, Any]]  # As a proposer reads them.
    compared: int  # Candidates are compared on this many, from the first on.
    trials: int
    seed: int
    takes_examples: bool


class Try(Struct, tag=True):
    """Answered with Scores."""

    texts: dict[str, str]
    positions: list[int]
    examples: list[int] = []
    parent: dict[str, str] | None = None  # Default: the leader when the proposer was last asked.
    reason: str = ""


class Scores(Struct):
    values: list[float]
    outcomes: list[dict[str, Any]]


class ProposerRequest(Struct, tag=True):
    """Answered with the proposer's text."""

    messages: list[dict[str, Any]]


class End(Struct, tag=True):
    why: str
    crashed: bool = False


def line(message: Any) -> bytes:
    return msgspec.json.encode(message) + b"\n"


class Pipe:
    """The library's end."""

    def __init__(self, answers: BinaryIO, questions: BinaryIO) -> None:
        self._answers, self._questions = answers, questions

    def read(self, kind: type[T]) -> T:
        if not (answer := self._answers.readline()):
            os._exit(0)  # The driver has gone, and a library would swallow an exception.
        return msgspec.json.decode(answer, type=kind)

    def write(self, message: Try | ProposerRequest | End) -> None:
        try:
            self._questions.write(line(message))
            self._questions.flush()
        except BrokenPipeError:
            os._exit(0)

    def evaluate(self, request: Try) -> Scores:
        self.write(request)
        return self.read(Scores)

    def ask(self, messages: list[dict[str, Any]]) -> str:
        self.write(ProposerRequest(messages))
        return self.read(str)
