"""Running a function with one config."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Generic, Literal, TypeVar

from bakeoff.decorator.configs import copied
from bakeoff.decorator.injection import Injector

T = TypeVar("T")


@dataclass
class Branch(Generic[T]):
    """What one config did with one call."""

    id: str
    config: dict[str, Any] = field(repr=False)  # It may hold a key.
    status: Literal["Succeeded", "Failed"] = "Succeeded"
    output: T | None = None
    duration: float = 0.0  # Seconds.
    exception: BaseException | None = None

    def result(self) -> T:
        """Its output, or else raises its exception."""
        if self.exception is not None:
            raise self.exception
        return self.output  # type: ignore[return-value]


class Arm:
    """The function with one config. `run` and `arun` raise nothing: what went wrong is in the Branch."""

    def __init__(
        self, id_: str, config: dict[str, Any], injector: Injector, span: Callable[[str], AbstractContextManager[Any]]
    ) -> None:
        self.id, self._config, self._injector, self._span = id_, config, injector, span
        self._values = injector.values(id_, config)

    def call(self, arguments: dict[str, Any]) -> Any:
        return self._injector.call(arguments, self._values)

    def run(self, arguments: dict[str, Any]) -> Branch[Any]:
        branch: Branch[Any] = Branch(self.id, self._config)
        start = perf_counter()
        try:
            with self._span(self.id):
                branch.output = self.call(arguments)
        except BaseException as error:
            branch.exception = error
        return _ended(branch, start)

    async def arun(self, arguments: dict[str, Any]) -> Branch[Any]:
        branch: Branch[Any] = Branch(self.id, self._config)
        start = perf_counter()
        try:
            with self._span(self.id):
                branch.output = await self.call(arguments)
        except BaseException as error:
            branch.exception = error
        return _ended(branch, start)


def _ended(branch: Branch[Any], start: float) -> Branch[Any]:
    branch.duration = perf_counter() - start
    branch.status = "Succeeded" if branch.exception is None else "Failed"
    return branch


def handed_out(branches: list[Branch[T]]) -> list[Branch[T]]:
    """With configs that are safe to change."""
    for branch in branches:
        branch.config = copied(branch.config)
    return branches
