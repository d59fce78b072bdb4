"""Tells whether async code needs its event loop, and whether it holds that loop up."""

import dis
import types
from collections.abc import Callable, Coroutine, Generator
from time import perf_counter
from typing import Any, TypeVar

T = TypeVar("T")


def never_awaits(function: Callable[..., Any]) -> bool:
    """Such a function uses no async client, and holds a loop for as long as it runs."""
    return isinstance(function, types.FunctionType) and all(
        each.opname != "YIELD_VALUE" for each in dis.get_instructions(function)
    )


@types.coroutine
def timing_steps(coroutine: Coroutine[Any, Any, T], took: Callable[[float], None]) -> Generator[Any, Any, T]:
    """Awaits it, and tells `took` the seconds from each of its awaits to the next."""
    resume: Callable[[Any], Any] = coroutine.send
    value: Any = None
    while True:
        start = perf_counter()
        try:
            awaited = resume(value)
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            took(perf_counter() - start)
        try:
            resume, value = coroutine.send, (yield awaited)
        except BaseException as error:
            resume, value = coroutine.throw, error
