"""A decorated generator. Its caller gets each item as it comes, and all else gets the items as one output."""

from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager, aclosing, closing
from time import perf_counter
from typing import Any

from bakeoff.decorator.copies import IMMUTABLE, Arguments, copier

MOST_ITEMS = 100_000
MOST_CHARACTERS = 16 * 2**20


class StreamTooLong(Exception):
    """It may never end, so it is not held in memory."""


class Stream:
    """What one run of a generator has given so far, and the time spent inside it."""

    def __init__(self, *, keeps: bool = True) -> None:
        self.seconds = 0.0
        self.is_steered = False  # Its caller sent or threw something into it, which no shadow would be given.
        self.too_long = False
        self._items: list[Any] | None = [] if keeps else None
        self._characters = 0

    def add(self, item: Any) -> None:
        if self._items is None:
            return
        self._items.append(item if type(item) in IMMUTABLE else _as_it_is_now(item))
        self._characters += len(item) if isinstance(item, str | bytes) else 0
        if len(self._items) > MOST_ITEMS or self._characters > MOST_CHARACTERS:
            self._items, self.too_long = None, True

    @property
    def output(self) -> Any:
        """Pieces of text are joined. Other items are a list."""
        items = self._items or []
        return "".join(items) if all(isinstance(item, str) for item in items) else items

    def add_within_limits(self, item: Any) -> None:
        self.add(item)
        if self.too_long:
            raise StreamTooLong(f"it gave over {MOST_ITEMS:,} items or {MOST_CHARACTERS:,} characters")


def _as_it_is_now(item: Any) -> Any:
    """The generator or its caller may change an item later."""
    try:
        return copier(item)()
    except Exception:
        return item


def whole(start: Callable[[Arguments], Any], *, is_async: bool) -> Callable[[Arguments], Any]:
    """Turns a call that gives a generator into one that runs it to its end, and gives its output."""

    def read(arguments: Arguments) -> Any:
        stream = Stream()
        with closing(start(arguments)) as items:
            for item in items:
                stream.add_within_limits(item)
        return stream.output

    async def aread(arguments: Arguments) -> Any:
        stream = Stream()
        async with aclosing(start(arguments)) as items:
            async for item in items:
                stream.add_within_limits(item)
        return stream.output

    return aread if is_async else read


# Given a call's arguments, it gives the generator that answers and the Stream to fill, and concludes the call at exit.
Opener = Callable[[tuple[Any, ...], dict[str, Any]], AbstractContextManager[tuple[Any, Stream]]]


def passing_on(opened: Opener, *, is_async: bool) -> Callable[..., Any]:
    """The generator function that callers see. What they send or throw reaches the user's generator."""

    def call(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with opened(args, kwargs) as (items, stream), closing(items):
            resume, given = items.send, None
            while True:
                start = perf_counter()
                try:
                    item = resume(given)
                except StopIteration as end:
                    return end.value
                finally:
                    stream.seconds += perf_counter() - start
                stream.add(item)
                try:
                    resume, given = items.send, (yield item)
                except GeneratorExit:
                    raise
                except BaseException as thrown:
                    resume, given = items.throw, thrown
                stream.is_steered |= given is not None

    async def acall(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with opened(args, kwargs) as (items, stream):
            async with aclosing(items):
                resume, given = items.asend, None
                while True:
                    start = perf_counter()
                    try:
                        item = await resume(given)
                    except StopAsyncIteration:
                        return
                    finally:
                        stream.seconds += perf_counter() - start
                    stream.add(item)
                    try:
                        resume, given = items.asend, (yield item)
                    except GeneratorExit:
                        raise
                    except BaseException as thrown:
                        resume, given = items.athrow, thrown
                    stream.is_steered |= given is not None

    return acall if is_async else call
