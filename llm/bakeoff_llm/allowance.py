"""A runner's share of the budget and of the rate limit. Every model or HTTP request passes through it."""

import asyncio
import time
from collections import deque

from bakeoff_core.records.evidence import Usage
from bakeoff_core.records.wire import Amount, Funds, Grant
from bakeoff_llm.faults import OutOfBudget


class Allowance:
    """Call `reserve` before each request, retries included, and `settle` after it however it ended.

    It is unlimited until it is given a Grant.
    """

    def __init__(self) -> None:
        self.spent = Usage()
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

    def settle(self, worst: Amount, used: Usage) -> None:
        self._in_flight -= 1
        self._reserved = self._reserved - worst if self._in_flight else Amount()
        self.spent.add(used)
        if self._waiting:
            self._admit()

    def charge(self, used: Usage) -> None:
        """Counts what user code says that it spent past the model client."""
        self.spent.add(used)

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
        if grant.pause:
            self._pause(grant.pause)
        self._admit()
        while grant.exhausted and self._waiting:
            _, admitted = self._waiting.popleft()
            if not admitted.done():
                admitted.set_exception(OutOfBudget("The budget has no room for another call."))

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
