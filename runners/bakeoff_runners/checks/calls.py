"""What the checks that call something share."""

from abc import abstractmethod
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path
from typing import Any, Literal, TypeVar

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.records.evidence import Score
from bakeoff_core.reuse import redirected_here
from bakeoff_core.spec import JudgeSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import ModelCheckSettings
from bakeoff_llm import check_model
from bakeoff_runners.answer_cache import AnswerCache, Buy
from bakeoff_runners.checks.base import Check, Settings
from bakeoff_runners.checks.selection import Subject
from bakeoff_runners.context import Context
from bakeoff_runners.usercode.sources import check_function

T = TypeVar("T")
PLUGIN_GROUP = "bakeoff.checks"


class Connections:
    """The cache, processes and clients that a Scorer's checks share."""

    def __init__(self, context: Context, exits: AsyncExitStack) -> None:
        self.exits = exits
        # A variant's own variables also redirect the Judges that score it.
        self.answers = AnswerCache(context.call_cache, context.run, redirected_here())
        self._opened: dict[str, Any] = {}

    async def shared(self, name: str, build: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """Opens it for the first check that asks."""
        if name not in self._opened:
            self._opened[name] = await self.exits.enter_async_context(build())
        opened: T = self._opened[name]
        return opened


class CallingCheck(Check[Settings]):
    """A check that calls a function, a process or a model."""

    @property
    def pairwise(self) -> bool:
        """Whether it compares with `subject.baseline`."""
        return False

    def validate(self, columns: Collection[str], folder: Path) -> None:
        for function in self.settings.functions:
            check_function(function, f"{self.where}.function", folder)

    async def open(self, context: Context, connections: Connections) -> None:
        self.context, self.answers = context, connections.answers

    @abstractmethod
    async def score(self, subject: Subject) -> Score: ...


class ModelCheck(CallingCheck[Settings]):
    """A check that pays a model. `bakeoff estimate` reads its requests, so it sees what a run would send."""

    role: Literal["check", "judge", "embeddings"] = "check"
    example_model = "a model, such as openai/gpt-5.4-mini"
    reply_tokens = (1, 500)  # A low and a high guess.

    @property
    def model(self) -> ModelCheckSettings | JudgeSpec:
        assert isinstance(self.settings, ModelCheckSettings)
        return self.settings

    @property
    def label(self) -> str:
        """What a forecast says that the metric pays for."""
        return self.role

    def validate(self, columns: Collection[str], folder: Path) -> None:
        super().validate(columns, folder)
        if not self.model.model:
            raise InvalidInput(f"{self.where}.model: name {self.example_model}.")
        check_model(self.model, self.spec.budget, self.where, embedding=self.role == "embeddings")

    async def open(self, context: Context, connections: Connections) -> None:
        await super().open(context, connections)
        self._source = self.answers.source(self.model)

    @abstractmethod
    def requests(self, subject: Subject) -> list[Any]:
        """What it asks the model. Each answer is stored under its request."""

    def messages(self, request: Any) -> list[Json]:
        """A request as messages, to count its tokens."""
        return list(request)

    def needs_call(self, subject: Subject) -> bool:
        return True

    async def answer(self, request: Any, buy: Buy) -> Any:
        """The stored answer, or else the one that `buy` gets."""
        return await self.answers.once(self._source, request, buy)


def plugin_function(name: str) -> str:
    """The module:name of an entry point. Raises ValueError if nothing offers it."""
    from importlib.metadata import entry_points

    offered = {each.name: f"{each.module}:{each.attr}" for each in entry_points(group=PLUGIN_GROUP)}
    if name not in offered:
        raise ValueError(f"no installed package offers {name!r} under {PLUGIN_GROUP}. {suggest(name, offered)}")
    return offered[name]
