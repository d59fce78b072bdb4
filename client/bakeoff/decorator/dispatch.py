"""Which configs answer a call, and what is kept of it."""

import itertools
import logging
import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bakeoff.decorator.branches import Branch, ConfiguredFunction, arun_all, run_all
from bakeoff.decorator.copies import Arguments
from bakeoff.decorator.injection import Injector
from bakeoff.decorator.recording import CallRecord, Recording
from bakeoff.decorator.shadows import Shadows

_log = logging.getLogger("bakeoff")
_random = random.SystemRandom()  # This leaves the application's seeded sequence alone.


@dataclass
class Dispatcher:
    name: str
    strategy: str
    injector: Injector
    functions: Sequence[ConfiguredFunction]
    shared: Collection[str]
    sample: float
    shadows: Shadows | None
    recording: Recording | None
    observe: Callable[[list[Branch[Any]]], object] | None
    _turns: "itertools.count[int]" = field(default_factory=itertools.count)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments = self.injector.bind(args, kwargs)
        record, copy = self._before(arguments)
        if self.strategy == "multiBranch":
            return self._after_all(run_all(self.functions, arguments, self.shared), record)
        return self._after(self._answering().run(arguments), record, copy)

    async def acall(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments = self.injector.bind(args, kwargs)
        record, copy = self._before(arguments)
        if self.strategy == "multiBranch":
            return self._after_all(await arun_all(self.functions, arguments, self.shared), record)
        return self._after(await self._answering().arun(arguments), record, copy)

    def _answering(self) -> ConfiguredFunction:
        return self.functions[next(self._turns) % len(self.functions) if self.strategy == "roundRobin" else 0]

    def _before(self, arguments: Arguments) -> tuple[CallRecord | None, Arguments | None]:
        """The call's record, and a copy of the arguments for shadows. If its shadows cannot run, it is not recorded."""
        if self.sample < 1 and _random.random() >= self.sample:
            return None, None
        copy = self.shadows.reserve(arguments) if self.shadows else None
        if self.recording is None or (self.shadows and copy is None):
            return None, copy
        try:
            return self.recording.begin(arguments), copy
        except Exception as error:
            self._unrecorded(error)
            return None, copy

    def _after(self, primary: Branch[Any], record: CallRecord | None, copy: Arguments | None) -> Any:
        if primary.exception is not None and not isinstance(primary.exception, Exception):  # Cancelled or interrupted.
            if self.shadows and copy is not None:
                self.shadows.release("unshadowed.cancelled")
            return primary.result()
        if record:
            record.note(primary)
        if self.shadows and copy is not None:
            self.shadows.start(copy, partial(self._report, primary, record))
        else:
            self._record(record)
        return primary.result()

    def _after_all(self, branches: list[Branch[Any]], record: CallRecord | None) -> list[Branch[Any]]:
        self._record(record, branches)
        return branches

    def _report(self, primary: Branch[Any], record: CallRecord | None, shadows: list[Branch[Any]]) -> None:
        self._record(record, shadows)
        if self.observe:
            self.observe([primary, *shadows])

    def _record(self, record: CallRecord | None, others: Sequence[Branch[Any]] = ()) -> None:
        try:
            if record and self.recording:
                self.recording.finish(record, others)
        except Exception as error:
            self._unrecorded(error)

    def _unrecorded(self, error: Exception) -> None:
        _log.warning("%s: a call was not recorded (%s).", self.name, type(error).__name__)

    def flush(self, timeout: float = 30.0) -> bool:
        ended = self.shadows is None or self.shadows.wait(timeout)
        if self.recording:
            self.recording.flush(10.0)
        return ended

    def stats(self) -> dict[str, int]:
        return dict(self.shadows.counts if self.shadows else {}) | (self.recording.counts() if self.recording else {})

    def reset(self) -> None:
        """A forked process has none of its parent's threads."""
        for part in (self.shadows, self.recording):
            if part:
                part.reset()
