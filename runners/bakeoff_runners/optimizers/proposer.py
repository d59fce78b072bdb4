"""The optimizer's own model. Its replies are stored, so a restart replays them at no cost."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

from bakeoff_core.digests import digest
from bakeoff_core.records.wire import Link, Recall
from bakeoff_core.redact_messages import unquoted
from bakeoff_core.reuse import model_can_change_unseen
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_llm import Meter
from bakeoff_llm.faults import Fatal, Unavailable, VariantError
from bakeoff_runners.context import Context
from bakeoff_runners.optimizers.api import pauses

_REFUSALS_IN_A_ROW = 3


class Propose(Protocol):
    async def __call__(self, messages: Sequence[Json], tools: Sequence[Json] | None = None) -> Json:
        """The assistant's message. It is empty if the model withheld it, or was cut short."""


async def store(link: Link, context: Context, key: str, value: Any) -> None:
    """Caches a value, and waits until the store has it. No Trial may come of something that a crash could lose."""
    context.call_cache.keep(key, value)
    for pause in pauses():
        await asyncio.sleep(pause)
        if await link.send(Recall([key])):
            return


class ProposerClient:
    def __init__(self, link: Link, context: Context) -> None:
        assert context.spec.search
        assert context.spec.search.proposer
        self._link, self._context, self._settings = link, context, context.spec.search.proposer.settings()
        unseen = model_can_change_unseen(self._settings, context.snapshot.redirected)
        settings = self._settings.filled() | {"price": None}  # A price changes no reply.
        self._scope = digest("proposal", settings, context.spec.seed, context.run if unseen else None)
        self._asked = Counter[str]()
        self._refusals = 0

    async def __call__(self, messages: Sequence[Json], tools: Sequence[Json] | None = None) -> Json:
        question = digest(self._scope, messages, tools)
        self._asked[question] += 1  # Asking again is asking for another sample.
        key = digest(question, self._asked[question])
        if (said := await self._context.call_cache.recall(key)) is None:
            said = await self._ask(messages, tools)
            await store(self._link, self._context, key, said)
        return dict(said)

    async def _ask(self, messages: Sequence[Json], tools: Sequence[Json] | None) -> Json:
        try:
            reply = await self._context.models.chat(self._settings, messages, meter=Meter(), tools=tools)
            if reply.finish_reason == "length":
                raise VariantError("Its reply was cut short. Raise `search.proposer.maxTokens`.")
        except Unavailable as fault:
            cause = unquoted(str(fault), list(messages))
            raise Fatal(
                Reason.PROPOSER_UNAVAILABLE, f"The proposer gave no answer, also when asked again. {cause}"
            ) from None
        except VariantError as fault:
            self._refusals += 1
            if self._refusals >= _REFUSALS_IN_A_ROW:
                cause = unquoted(str(fault), list(messages))
                raise Fatal(
                    Reason.PROPOSER_FAILED, f"The proposer failed {self._refusals} times in a row. {cause}"
                ) from None
            return {"role": "assistant", "content": ""}
        self._refusals = 0
        return reply.message
