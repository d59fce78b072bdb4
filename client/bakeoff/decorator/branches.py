"""Runs the decorated function with one config, or with several at once."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Generic, Literal, TypeVar

from bakeoff.decorator.copies import Arguments, copier, own_copy
from bakeoff.decorator.threads import Fork
from bakeoff_core import tracing

T = TypeVar("T")
Call = Callable[[Arguments], Any]


@dataclass
class Branch(Generic[T]):
    """The outcome of one call with one config."""

    id: str
    config: dict[str, Any] = field(repr=False)  # It may hold a key.
    status: Literal["Succeeded", "Failed"] = "Succeeded"
    output: T | None = None
    duration: float = 0.0  # Seconds.
    exception: BaseException | None = None

    def result(self) -> T:
        """Returns the output, or raises the exception."""
        if self.exception is not None:
            raise self.exception
        return self.output  # type: ignore[return-value]


class ConfiguredFunction:
    """The decorated function with one config. `run` and `arun` raise nothing: an error is returned in the Branch."""

    def __init__(
        self, id_: str, config: dict[str, Any], start: Call, call: Call, in_span: Call, *, handed_out: bool
    ) -> None:
        """`start` differs from `call` only for a generator, which it gives unread.

        If its Branches are `handed_out` to user code, which may change them, each gets a copy of the config.
        """
        self.id, self.start, self.call, self._in_span = id_, start, call, in_span
        self._config = copier(config) if handed_out else lambda: config

    def branch(self, output: Any, seconds: float, error: BaseException | None) -> Branch[Any]:
        if error is None:
            return Branch(self.id, self._config(), "Succeeded", output, seconds)
        return Branch(self.id, self._config(), "Failed", None, seconds, error)

    def run(self, arguments: Arguments) -> Branch[Any]:
        config, start = self._config(), perf_counter()
        try:
            return Branch(self.id, config, "Succeeded", self._in_span(arguments), perf_counter() - start)
        except BaseException as error:
            return Branch(self.id, config, "Failed", None, perf_counter() - start, error)

    async def arun(self, arguments: Arguments) -> Branch[Any]:
        config, start = self._config(), perf_counter()
        try:
            return Branch(self.id, config, "Succeeded", await self._in_span(arguments), perf_counter() - start)
        except BaseException as error:
            return Branch(self.id, config, "Failed", None, perf_counter() - start, error)


def run_all(
    functions: Sequence[ConfiguredFunction], arguments: Arguments, shared: Collection[str]
) -> list[Branch[Any]]:
    """Runs them at once: the first on this thread, and each other on another thread with a copy of the arguments."""
    copies = [(function, own_copy(arguments, shared)) for function in functions[1:]]
    forks = [Fork(function.run, copy) for function, copy in copies]
    branches = [_uninterrupted(functions[0].run(arguments))]
    return branches + [_uninterrupted(fork.join()) for fork in forks]


def _uninterrupted(branch: Branch[Any]) -> Branch[Any]:
    if isinstance(branch.exception, KeyboardInterrupt):
        raise branch.exception
    return branch


async def arun_all(
    functions: Sequence[ConfiguredFunction],
    arguments: Arguments,
    shared: Collection[str],
    run: Callable[[ConfiguredFunction, Arguments], Awaitable[Branch[Any]]] = ConfiguredFunction.arun,
) -> list[Branch[Any]]:
    """As `run_all`. Each has a task of its own, so that none can swallow the caller's cancellation."""
    copies = [own_copy(arguments, shared) for _ in functions[1:]]
    return await asyncio.gather(*map(run, functions, [arguments, *copies]))


def span_of(experiment: str, strategy: str, branch: str) -> tuple[str, dict[str, str]]:
    """Its name and its attributes."""
    attributes = {"bakeoff.experiment": experiment, "bakeoff.strategy": strategy, "bakeoff.branch": branch}
    return f"{experiment} {branch}", attributes


def traced(call: Call, experiment: str, strategy: str, branch: str, *, is_async: bool) -> Call:
    """A span for each branch, with no argument, output or message in it."""
    if (tracer := tracing.tracer()) is None:
        return call
    name, attributes = span_of(experiment, strategy, branch)

    def in_span(arguments: Arguments) -> Any:
        with tracer.span(name, attributes):
            return call(arguments)

    async def in_span_async(arguments: Arguments) -> Any:
        with tracer.span(name, attributes):
            return await call(arguments)

    return in_span_async if is_async else in_span
