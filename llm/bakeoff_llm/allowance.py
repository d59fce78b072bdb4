"""A runner's share of the budget and of the rate limit. Every model or HTTP request passes through it."""

import asyncio
import contextlib
import math
import time
from collections import defaultdict, deque
from collections.abc import Mapping

from bakeoff_core.prices import Tariff, tariff_under_quota
from bakeoff_core.records.evidence import Usage
from bakeoff_core.records.wire import (
    SHARE_SECONDS,
    Amount,
    Demand,
    Funds,
    Grant,
    Share,
    SharedModel,
    SharedModels,
    address_of,
)
from bakeoff_core.spec.variants import ModelSettings
from bakeoff_llm.faults import OutOfBudget
from bakeoff_llm.protocol import Tokens

_RECENT = 1.0  # Seconds. What a runner did within them says what it wants.
_CATCH_UP = 0.1  # Seconds of unused rate that are kept, so that a busy process loses none.


class Turns:
    """A runner's share of one ClusterModel. Call `take` before each request, and `give_back` after it."""

    def __init__(self, model: SharedModel, news: asyncio.Event) -> None:
        self.model = model
        self._news = news
        self._share, self._ends = Share(), 0.0
        self._asked_at = self._used_at = self._short_at = -math.inf
        self._credit, self._credited_at = 0.0, 0.0  # It starts with none, or each new pod would add a request.
        self._open = self._in_flight = 0
        self._sent: deque[tuple[float, int]] = deque()  # When, and how many calls were open.
        self._queue, self._changed = asyncio.Lock(), asyncio.Event()

    async def take(self) -> None:
        if not self._open and time.monotonic() >= self._ends:
            self._news.set()
        self._open += 1
        try:
            async with self._queue:
                while (wait := self._wait()) > 0:
                    self._changed.clear()
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(min(wait, _RECENT / 2)):
                            await self._changed.wait()
        except BaseException:
            self._open -= 1
            raise
        self._credit -= 1 if self.model.rate else 0
        self._in_flight += 1
        self._sent.append((time.monotonic(), self._open))

    def give_back(self) -> None:
        self._open -= 1
        self._in_flight -= 1
        self._used_at = time.monotonic()
        self._changed.set()

    def demand(self) -> Demand | None:
        """None if it has no use for the model."""
        now = self._asked_at = time.monotonic()
        while self._sent and self._sent[0][0] < now - _RECENT:
            self._sent.popleft()
        if not self._open and self._used_at < now - SHARE_SECONDS:
            self._ends = 0.0
            return None
        concurrency = max([self._open, *(calls for _, calls in self._sent)])
        rate = self.model.rate if self._short_at > now - _RECENT else 1.25 * len(self._sent) / _RECENT
        share = self._share if now < self._ends else Share()
        return Demand(Share(concurrency, rate), Share(max(share.concurrency, self._in_flight), share.rate))

    def accept(self, share: Share) -> None:
        self._add_credit()
        if share.concurrency < self._share.concurrency or share.rate < 0.9 * self._share.rate:
            self._news.set()  # Others get what it gave up only when it has said so.
        self._share, self._ends = share, self._asked_at + SHARE_SECONDS
        self._changed.set()

    def _wait(self) -> float:
        """Seconds until a request may go."""
        now, model, share = self._add_credit(), self.model, self._share
        if not (model.concurrency or model.rate):  # Its limits were removed.
            return 0
        if model.concurrency and (now >= self._ends or self._in_flight >= share.concurrency):
            return math.inf
        if not model.rate or (self._credit >= 1 and now < self._ends):
            return 0
        self._short_at = now
        return (1 - self._credit) / share.rate if share.rate and now < self._ends else math.inf

    def _add_credit(self) -> float:
        now, rate = time.monotonic(), self._share.rate
        earned = rate * max(min(now, self._ends) - self._credited_at, 0)
        self._credit, self._credited_at = min(self._credit + earned, 1 + rate * _CATCH_UP), now
        return now


class Allowance:
    """Call `reserve` before each request, retries included, and `settle` after it however it ended.

    It is unlimited until it is given a Grant.
    """

    def __init__(self) -> None:
        self.spent = Usage()
        self.spent_on: dict[str, Usage] = defaultdict(Usage)  # By model or service, as far as that is known.
        self.capped: list[str] = []
        self.case_timeout = 120.0
        self.news = asyncio.Event()  # Set when the coordinator should hear from this runner soon.
        self._ceiling: Amount | None = None
        self._reserved = Amount()
        self._in_flight = 0
        self._dearest = Amount()
        self._waiting: deque[tuple[Amount, asyncio.Future[None]]] = deque()
        self._interval = 0.0
        self._next_turn = 0.0
        self._paused_until = 0.0
        self._throttled = 0.0
        self.quota_caps: list[str] = []
        self.shared = SharedModels()
        self._turns: dict[str, Turns] = {}  # By ClusterModel, for those with limits.

    async def reserve(self, worst: Amount) -> None:
        """Waits for a turn, and for room for the request's worst case. Raises OutOfBudget if none will come."""
        if self._interval or self._paused_until:
            await self._take_turn()
        if not self._waiting and self._fits(worst):
            self._hold(worst)
            return
        admitted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append((worst, admitted))
        self.news.set()
        try:
            await admitted
        except asyncio.CancelledError:
            if admitted.done() and not admitted.cancelled() and admitted.exception() is None:
                self.settle(worst, Usage())
            raise

    def settle(self, worst: Amount, used: Usage, target: str = "") -> None:
        self._in_flight -= 1
        self._reserved = self._reserved - worst if self._in_flight else Amount()
        self.spent.add(used)
        if target:
            self.spent_on[target].add(used)
        if self._waiting:
            self._admit()

    async def require_room(self) -> None:
        """Before code that may spend unseen. Otherwise each new run would get one try past a cap that is used up."""
        await self.reserve(Amount(calls=1))
        self.settle(Amount(calls=1), Usage())

    def charge(self, used: Usage) -> None:
        """Counts what user code says that it spent past the model client."""
        self.spent.add(used)

    def turns_at(self, settings: ModelSettings) -> list[Turns]:
        """Those of each ClusterModel at this model's address."""
        if not self._turns:
            return []
        address = address_of(settings.model, settings.base_url)
        return [turns for turns in self._turns.values() if turns.model.address == address]

    def quota_tariff(self, settings: ModelSettings, served: Mapping[str, str] | None = None) -> Tariff | None:
        return tariff_under_quota(settings, self.shared.models, served, caps_usd="usd" in self.quota_caps)

    def quota_charge(self, settings: ModelSettings, tokens: Tokens | None) -> Usage | None:
        """What a reply is charged under a quota. The variant's own cost stays as its manifest prices it."""
        if not (self.quota_caps and tokens and tokens.input):
            return None
        tariff = self.quota_tariff(settings, tokens.price_terms)
        return Usage(1, tokens.input, tokens.output, tokens.cost(tariff)) if tariff else None

    def demands(self) -> dict[str, Demand]:
        return {name: demand for name, turns in self._turns.items() if (demand := turns.demand())}

    def throttle(self, seconds: float) -> None:
        """After a 429: no runner of this Experiment sends a request for this long."""
        self._throttled = max(self._throttled, seconds)
        self._pause(seconds)
        self.news.set()

    @property
    def starved(self) -> bool:
        return bool(self._waiting)

    def take_throttled(self) -> float:
        throttled, self._throttled = self._throttled, 0.0
        return throttled

    def funds(self, upcoming: int) -> Funds:
        """What to report, with `upcoming` tasks still to start. Allowance that it has no use for is given back."""
        self._admit()
        committed = Amount.of(self.spent) + self._reserved
        wanted = sum((worst for worst, _ in self._waiting), committed + self._dearest * upcoming)
        need = self._waiting[0][0] if self._waiting else None
        if self._ceiling is not None:
            # Also return an amount that is too small for the next call, or two runners could each hold half of it.
            self._ceiling = self._ceiling.capped_by(committed if need else wanted)
        spent = Usage()
        spent.add(self.spent)
        return Funds(spent, committed, self._ceiling or committed, wanted, need)

    def accept(self, grant: Grant) -> None:
        self.capped, self._ceiling, self.case_timeout = grant.capped, grant.ceiling, grant.case_timeout
        self._interval = 60 / grant.requests_per_minute if grant.requests_per_minute else 0.0
        self.quota_caps = grant.quota_caps
        if grant.models:
            self._learn(grant.models)
        for name in grant.shares.keys() & self._turns.keys():
            self._turns[name].accept(grant.shares[name])
        if grant.pause:
            self._pause(grant.pause)
        self._admit()
        while grant.exhausted and self._waiting:
            _, admitted = self._waiting.popleft()
            if not admitted.done():
                admitted.set_exception(OutOfBudget("The budget has no room for another call."))

    def _learn(self, shared: SharedModels) -> None:
        self.shared, before = shared, self._turns
        limited = [model for model in shared.models if model.concurrency or model.rate]
        self._turns = {model.name: before.pop(model.name, Turns(model, self.news)) for model in limited}
        for model in limited:
            self._turns[model.name].model = model
        for name, turns in before.items():  # Calls may still be waiting there.
            turns.model = SharedModel(name, turns.model.address)

    def _fits(self, worst: Amount) -> bool:
        if self._ceiling is None or not self.capped:
            return True
        return (Amount.of(self.spent) + self._reserved + worst).within(self._ceiling, self.capped)

    def _hold(self, worst: Amount) -> None:
        self._in_flight += 1
        self._reserved += worst
        if self._ceiling is not None:
            self._dearest = self._dearest.at_least(worst)

    def _admit(self) -> None:
        while self._waiting and (self._waiting[0][1].done() or self._fits(self._waiting[0][0])):
            worst, admitted = self._waiting.popleft()
            if not admitted.done():
                self._hold(worst)
                admitted.set_result(None)

    def _pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    async def _take_turn(self) -> None:
        while True:
            now = time.monotonic()
            turn = max(now, self._next_turn, self._paused_until)
            self._next_turn = turn + self._interval
            await asyncio.sleep(turn - now)
            if time.monotonic() >= self._paused_until:
                self._paused_until = 0.0
                return
