"""Pays for each verdict or embedding once."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any, TypeVar

from bakeoff_core.digests import digest
from bakeoff_core.resources.variants import ModelSettings
from bakeoff_core.reuse import model_can_change_unseen
from bakeoff_runners.context import Memos
from bakeoff_runners.faults import Fatal

T = TypeVar("T")


class Answers:
    """Memos, with equal requests that are in flight together sharing one call. A failure is never kept."""

    def __init__(self, memos: Memos, run: int | str, redirected: Collection[str]) -> None:
        self._memos, self._run, self._redirected = memos, run, redirected
        self._in_flight: dict[str, asyncio.Future[tuple[Any, Exception | None]]] = {}

    def source(self, model: ModelSettings, version: str | None, tools: Collection[Any] = ()) -> str:
        """A digest of who answers, for keys. What can change unseen is trusted for one run."""
        unseen = version is None and (bool(tools) or model_can_change_unseen(model, self._redirected))
        settings = model.settings().filled() | {"price": None, "apiKeyEnv": None}
        return digest(settings, version, list(tools), list(self._redirected), self._run if unseen else None)

    async def once(self, key: str, buy: Callable[[], Awaitable[Any]]) -> Any:
        while shared := self._in_flight.get(key):
            await asyncio.wait([shared])
            if not shared.cancelled():  # If its buyer's Trial was stopped, another takes over.
                answer, failure = shared.result()
                if failure:
                    raise failure
                return answer
        shared = self._in_flight[key] = asyncio.get_running_loop().create_future()
        try:
            if (answer := await self._memos.recall(key)) is None:
                answer = await buy()
                self._memos.keep(key, answer)
            shared.set_result((answer, None))
        except Exception as error:
            shared.set_result((None, error))
            raise
        finally:
            shared.cancel()
            del self._in_flight[key]
        return answer


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """Runs these together. When one fails the others finish, since what they ask for is being paid for already."""
    results: list[Any] = await asyncio.gather(*work, return_exceptions=True)
    if failures := [each for each in results if isinstance(each, BaseException)]:
        raise next((each for each in failures if isinstance(each, Fatal)), failures[0])
    return results
