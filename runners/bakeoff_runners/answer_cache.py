"""Pays for each verdict or embedding once."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any, TypeVar

from msgspec import Struct, field

from bakeoff_core.digests import digest
from bakeoff_core.reuse import TRUSTED_SECONDS, addresses_here, addresses_of, model_can_change_unseen
from bakeoff_core.spec import JudgeSpec
from bakeoff_core.spec.metrics import ModelCheckSettings
from bakeoff_llm import Meter
from bakeoff_llm.faults import Fatal
from bakeoff_runners.context import CallCache

T = TypeVar("T")
Buy = Callable[[Meter], Awaitable[Any]]


class AnswerSource(Struct):
    """Who answers: a model, with its settings and tools."""

    key: str
    address: str  # A digest of where the environment sends its requests.
    trusted: bool  # It has a `version`, or its answers last for one run anyway.
    models: list[str] | None = None  # The ids that answered under its name within a day, once that is known.
    confirming: asyncio.Lock = field(default_factory=asyncio.Lock)

    def cache_key(self, request: Any) -> str:
        return digest(self.key, request)


def answer_source(model: ModelCheckSettings | JudgeSpec, run: int | str, redirected: Collection[str]) -> AnswerSource:
    """What can change unseen is trusted for one run."""
    tools = [tool.filled() for tool in model.tools] if isinstance(model, JudgeSpec) else []
    has_version = model.version is not None
    unseen = not has_version and (bool(tools) or model_can_change_unseen(model, redirected))
    settings = model.settings().filled() | {"price": None, "apiKeyEnv": None}
    key = digest(settings, model.version, tools, list(redirected), run if unseen else None)
    return AnswerSource(key, digest(addresses_of([model], addresses_here())), trusted=has_version or unseen)


class AnswerCache:
    """The call cache, with equal requests that are in flight together sharing one call. A failure is never kept."""

    def __init__(self, call_cache: CallCache, run: int | str, redirected: Collection[str]) -> None:
        self._call_cache, self._run, self._redirected = call_cache, run, redirected
        self._in_flight: dict[str, asyncio.Future[tuple[Any, Exception | None]]] = {}

    def source(self, model: ModelCheckSettings | JudgeSpec) -> AnswerSource:
        return answer_source(model, self._run, self._redirected)

    async def once(self, source: AnswerSource, request: Any, buy: Buy) -> Any:
        key = source.cache_key(request)
        while shared := self._in_flight.get(key):
            await asyncio.wait([shared])
            if not shared.cancelled():  # If its buyer's Trial was stopped, another takes over.
                answer, failure = shared.result()
                if failure:
                    raise failure
                return answer
        shared = self._in_flight[key] = asyncio.get_running_loop().create_future()
        try:
            answer = await self._recall_or_buy(source, key, buy)
            shared.set_result((answer, None))
        except Exception as error:
            shared.set_result((None, error))
            raise
        finally:
            shared.cancel()
            del self._in_flight[key]
        return answer

    async def _recall_or_buy(self, source: AnswerSource, key: str, buy: Buy) -> Any:
        entry = await self._call_cache.recall(key)
        if entry is not None and not isinstance(entry, dict):  # Format 0001 kept the answer alone.
            return entry
        if entry is None or entry["address"] != source.address:
            return await self.anew(source, key, buy)
        if source.trusted or not entry["models"]:
            return entry["answer"]
        async with source.confirming:
            if source.models is None:
                last = await self._call_cache.recall(digest(source.key))
                if last is None or time.time() - last["at"] >= TRUSTED_SECONDS:
                    return await self.anew(source, key, buy)
                source.models = last["models"]
        return entry["answer"] if entry["models"] == source.models else await self.anew(source, key, buy)

    async def anew(self, source: AnswerSource, key: str, buy: Buy) -> Any:
        meter = Meter()
        answer, models = await buy(meter), sorted(meter.models)
        self._call_cache.keep(key, {"answer": answer, "models": models, "address": source.address})
        if not source.trusted and models != source.models:
            source.models = models
            self._call_cache.keep(digest(source.key), {"models": models, "at": time.time()})
        return answer


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """Runs these together. When one fails the others finish, since what they ask for is being paid for already."""
    jobs = list(work)
    if len(jobs) == 1:  # As most often, and it needs no task of its own.
        return [await jobs[0]]
    results: list[Any] = await asyncio.gather(*jobs, return_exceptions=True)
    if failures := [each for each in results if isinstance(each, BaseException)]:
        raise next((each for each in failures if isinstance(each, Fatal)), failures[0])
    return results
