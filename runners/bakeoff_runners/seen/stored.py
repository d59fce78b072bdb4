"""Replies that an app has been given before, for the same request in the same case."""

from collections.abc import Awaitable, Callable
from time import perf_counter

from bakeoff_core.digests import digest
from bakeoff_core.reuse import needs_latency
from bakeoff_core.spec import Variant
from bakeoff_llm import Meter
from bakeoff_llm.faults import Fatal
from bakeoff_llm.keys import without_app_keys
from bakeoff_llm.retry import Transient
from bakeoff_runners.answer_cache import AnswerCache, AnswerSource
from bakeoff_runners.context import Context
from bakeoff_runners.seen.providers import SeenModel
from bakeoff_runners.seen.request import SeenRequest
from bakeoff_runners.seen.sending import Answered, Declined, read_reply


class _NotKept(Exception):
    """The reply is one that no later run should be given."""


class StoredReplies:
    """Of one variant. A reply is known by its request's address and model, and by a name that tells the rest."""

    def __init__(self, context: Context, variant: Variant) -> None:
        self._call_cache, self._variant, self._run = context.call_cache, variant, context.run
        self._cache = AnswerCache(context.call_cache, context.run, context.snapshot.redirected)
        self._takes_time = needs_latency(context.spec)  # A stored reply takes none.
        self._sources: dict[tuple[str, str], AnswerSource] = {}

    def may_have(self, request: SeenRequest, model: SeenModel) -> bool:
        is_vouched_for = model.is_hosted or self._variant.version is not None
        return is_vouched_for and not self._takes_time and not request.leans_on_state

    async def has_any(self, case: object, meter: Meter) -> bool:
        """Whether the app has run for this case before. If not, its calls need not be looked up one by one."""
        key = digest("seen calls", self._variant.name, self._variant.version, case)
        with meter.waiting():
            if await self._call_cache.recall(key):
                return True
        self._call_cache.keep(key, True)
        return False

    def forget(self, request: SeenRequest, name: object) -> None:
        self._call_cache.keep(self._source(request).cache_key(name), None)

    async def or_sent(
        self, request: SeenRequest, name: object, meter: Meter, send: Callable[[], Awaitable[Answered]], is_new: bool
    ) -> Answered:
        sent: Answered | None = None
        is_sending = False

        async def buy(bought: Meter) -> tuple[str, str, int]:
            nonlocal sent, is_sending
            is_sending = True
            meter.release()  # Only the look-up is a wait.
            try:
                sent = await send()
            finally:
                meter.hold(perf_counter())
            response = sent.response
            if response is None or response.error or (request.is_limited_by_us and sent.is_cut):
                raise _NotKept
            text = sent.body.decode(errors="replace")
            if without_app_keys(text) != text:
                raise _NotKept
            bought.models = {response.model} if isinstance(response.model, str) else set()
            return sent.content_type, text, self._run

        source = self._source(request)
        meter.hold(perf_counter())
        try:
            if is_new:
                await self._cache.anew(source, source.cache_key(name), buy)
            else:
                content_type, text, run = await self._cache.once(source, name, buy)
                if sent is None:
                    body = text.encode()
                    return Answered(content_type, body, read_reply(request, content_type, body), made_in=run)
        except _NotKept:
            pass
        except (Declined, Transient, Fatal):
            if is_sending:  # Or another Trial sent it, and this app has had no answer.
                raise
        finally:
            meter.release()
        return sent or await send()

    def _source(self, request: SeenRequest) -> AnswerSource:
        key, version = (request.url, request.model), self._variant.version
        if key not in self._sources:
            who = digest("seen reply", *key, self._variant.name, version)
            self._sources[key] = AnswerSource(who, "", version is not None)
        return self._sources[key]
