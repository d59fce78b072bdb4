"""Which configs answer a call, and what is kept of it."""

import itertools
import logging
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bakeoff.decorator.branches import Branch, ConfiguredFunction, arun_all, run_all, span_of
from bakeoff.decorator.copies import Arguments
from bakeoff.decorator.injection import Injector
from bakeoff.decorator.recording import CallRecord, Recording
from bakeoff.decorator.shadows import Shadows
from bakeoff.decorator.streams import Stream
from bakeoff_core import tracing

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
    tracer: tracing.Tracer | None = field(default_factory=tracing.tracer)
    _turns: "itertools.count[int]" = field(default_factory=itertools.count)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments = self.injector.bind(args, kwargs)
        record, copy = self._before(arguments)
        if self.strategy == "multiBranch":
            return self._after_all(run_all(self.functions, arguments, self.shared), record)
        return self._conclude(self._answering().run(arguments), record, copy).result()

    async def acall(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments = self.injector.bind(args, kwargs)
        record, copy = self._before(arguments)
        if self.strategy == "multiBranch":
            return self._after_all(await arun_all(self.functions, arguments, self.shared), record)
        return self._conclude(await self._answering().arun(arguments), record, copy).result()

    @contextmanager
    def streaming(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[Any, Stream]]:
        """Around a call of a generator. One that is not simply read to its end is neither recorded nor shadowed."""
        arguments, function = self.injector.bind(args, kwargs), self._answering()
        record, copy = self._before(arguments)
        stream, error = Stream(keeps=record is not None or copy is not None), None
        span = self.tracer and self.tracer.start(*span_of(self.name, self.strategy, function.id))
        try:
            yield function.start(arguments), stream
        except BaseException as raised:
            error = raised
            if self.tracer and span and isinstance(error, Exception):
                self.tracer.fail(span, type(error).__name__)
            raise
        finally:
            if span:
                span.end()
            if not (stream.too_long or stream.is_steered):
                self._conclude(function.branch(stream.output, stream.seconds, error), record, copy)
            elif self.shadows and copy is not None:
                self.shadows.release("unshadowed.too_long" if stream.too_long else "unshadowed.steered")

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

    def _conclude(self, primary: Branch[Any], record: CallRecord | None, copy: Arguments | None) -> Branch[Any]:
        if primary.exception is not None and not isinstance(primary.exception, Exception):  # Cancelled or interrupted.
            if self.shadows and copy is not None:
                self.shadows.release("unshadowed.cancelled")
            return primary
        if record:
            record.note(primary)
        if self.shadows and copy is not None:
            self.shadows.start(copy, partial(self._report, primary, record))
        else:
            self._record(record)
        return primary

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
