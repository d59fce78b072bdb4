"""Running a function with one config."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Generic, Literal, TypeVar

from bakeoff.decorator.copies import Arguments, copier
from bakeoff.decorator.tracing import Call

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

    def __init__(self, id_: str, config: dict[str, Any], call: Call, traced: Call) -> None:
        self.id, self.call, self._traced, self._config = id_, call, traced, copier(config)

    def run(self, arguments: Arguments) -> Branch[Any]:
        config, start = self._config(), perf_counter()
        try:
            return Branch(self.id, config, "Succeeded", self._traced(arguments), perf_counter() - start)
        except BaseException as error:
            return Branch(self.id, config, "Failed", None, perf_counter() - start, error)

    async def arun(self, arguments: Arguments) -> Branch[Any]:
        config, start = self._config(), perf_counter()
        try:
            return Branch(self.id, config, "Succeeded", await self._traced(arguments), perf_counter() - start)
        except BaseException as error:
            return Branch(self.id, config, "Failed", None, perf_counter() - start, error)
