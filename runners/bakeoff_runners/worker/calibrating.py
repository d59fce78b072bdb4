"""Calibrates a Judge outside any run, in a pod or on a laptop, within a budget."""

import asyncio
import contextlib
import math
import secrets
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bakeoff_core.calibration import Checkpoint, Room, Spend
from bakeoff_core.coordinator.shares import allot, capped
from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Calibration, Usage
from bakeoff_core.records.wire import Amount, Funds, Grant, Report
from bakeoff_core.reuse import addresses_here, addresses_of
from bakeoff_core.spec import JudgeSpec
from bakeoff_core.spec.experiment import Budget, Limits
from bakeoff_llm import ModelClient, totals
from bakeoff_llm.allowance import Allowance
from bakeoff_runners.judges.calibrate import calibrate
from bakeoff_runners.usercode.sources import source_digest
from bakeoff_runners.usercode.supervisor import UserCode

Save = Callable[[Checkpoint], Awaitable[Room]]

_POLL_SECONDS = 0.2
_LONGEST_SILENCE = 1.0


def surroundings(judge: JudgeSpec, folder: Path) -> list[str]:
    """Digests of what decides its verdicts and is not in its spec: the address that answers, and its tools' code."""
    addresses = addresses_of([judge], addresses_here())
    code = (source_digest(tool.python, folder) for tool in judge.tools if tool.python)
    return [*(addresses[name] for name in sorted(addresses)), *filter(None, code)]


class _VerdictCache:
    """It keeps only what this calibration asks for, so that verdicts on labels that have gone do not pile up."""

    def __init__(self, earlier: dict[str, Any], scope: list[str], news: asyncio.Event) -> None:
        self.used: dict[str, Any] = {}
        self.unsaved: dict[str, Any] = {}
        self._earlier, self._scope, self._news = earlier, scope, news

    def _scoped(self, key: str) -> str:
        return digest(self._scope, key) if self._scope else key

    async def recall(self, key: str) -> Any:
        if (key := self._scoped(key)) in self._earlier:
            self.used[key] = self._earlier[key]
        return self.used.get(key)

    def keep(self, key: str, value: Any) -> None:
        key = self._scoped(key)
        self.used[key] = self.unsaved[key] = value
        self._news.set()


class _Supply:
    """Under a cap, a call's worst case is saved before the call is made, so that even a kill hides no spend."""

    def __init__(self, allowance: Allowance, call_cache: _VerdictCache, save: Save, limits: Limits) -> None:
        self._allowance, self._call_cache, self._save, self._limits = allowance, call_cache, save, limits
        self._attempt, self._started = secrets.token_hex(8), time.monotonic()
        self._saved = Spend(seconds=-math.inf)
        self._shared = Grant()  # What quotas and ClusterModels allow.
        self.room = Room("")

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    async def renew(self) -> None:
        room = self.room
        in_time = room.seconds is None or self.seconds < room.seconds
        budget = Budget(usd=room.usd, calls=room.calls, tokens=room.tokens) if in_time else Budget(calls=0)
        funds = self._allowance.funds(0)
        ceiling, exhausted = allot(budget, funds, ())
        await self.checkpoint(ceiling, funds)
        if self.room != room:  # Another process has spent too, or the budget was edited.
            await self.renew()
            return
        pace, timeout = self._limits.requests_per_minute, self._limits.case_timeout
        shared, own = self._shared, capped(budget)
        ceilings = [(ceiling, own), (shared.ceiling, shared.capped)]
        least = {
            name: min(getattr(each, name) for each, names in ceilings if name in names) for name in own + shared.capped
        }
        self._shared = replace(shared, models=None, shares={})
        self._allowance.accept(
            replace(
                shared,
                capped=list(least),
                ceiling=Amount(**least),
                exhausted=exhausted,
                requests_per_minute=pace,
                case_timeout=timeout,
            )
        )

    async def checkpoint(self, ceiling: Amount | None = None, funds: Funds | None = None) -> None:
        """With no ceiling, it is the last."""
        spent = Amount.of(self._allowance.spent)
        unsettled = spent.at_least(ceiling or spent) - spent
        usage = Usage(calls=round(unsettled.calls), output_tokens=round(unsettled.tokens), usd=unsettled.usd)
        usage.add(self._allowance.spent)
        spend, verdicts = Spend(usage, self.seconds), dict(self._call_cache.unsaved)
        is_due = ceiling is None or spend.seconds - self._saved.seconds > _LONGEST_SILENCE
        is_stale = funds is not None and funds.need is not None and bool(self._shared.capped)
        if is_due or is_stale or verdicts or usage != self._saved.usage:
            room = await self._save(Checkpoint(self._attempt, spend, verdicts, self._report(funds)))
            self.room, self._shared = replace(room, grant=None), room.grant or Grant()
            self._saved = spend
            for key in verdicts:
                del self._call_cache.unsaved[key]

    def _report(self, funds: Funds | None) -> Report:
        allowance = self._allowance
        return Report(
            self._attempt,
            sequence=0,
            funds=funds or allowance.funds(0),
            leaving=funds is None,
            spent_on=totals.labelled(allowance.spent_on),
            models_version=allowance.shared.version,
            demands=allowance.demands(),
        )


async def calibrate_alone(
    judge: JudgeSpec, folder: Path, earlier_verdicts: dict[str, Any], save: Save, limits: Limits | None = None
) -> Calibration:
    """Raises OutOfBudget. However it ends, `save` has been given all its verdicts and what they cost."""
    allowance = Allowance()
    call_cache = _VerdictCache(earlier_verdicts, surroundings(judge, folder), allowance.news)
    supply = _Supply(allowance, call_cache, save, limits or Limits())
    await supply.renew()
    async with ModelClient(allowance) as models, UserCode(folder, models) as code:
        work = asyncio.create_task(calibrate(judge, folder, models, call_cache, code, supply.room.key))
        work.add_done_callback(lambda _: allowance.news.set())
        try:
            while not work.done():
                allowance.news.clear()
                await supply.renew()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(allowance.news.wait(), _POLL_SECONDS)
        finally:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)
            await supply.checkpoint()
    measured = work.result()
    measured.usage, measured.seconds, measured.verdicts = allowance.spent, supply.seconds, call_cache.used
    return measured
