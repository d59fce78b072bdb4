"""Lets calls overlap only as far as they will not slow each other down, going by how their earlier calls went."""

import asyncio
import os
from collections import deque
from collections.abc import Hashable

from msgspec import Struct, field

from bakeoff_runners.usercode.hosting.timing import BRIEF
from bakeoff_runners.usercode.messages import Timing

_TOLERATED = 0.05  # Of a call's time, spent waiting for others.
_NO_LOAD, _MOST_LOAD = 0.0001, 0.8


class CallPattern(Struct, eq=False):
    """How one function behaves under one config. Until a call has shown otherwise, it is taken to compute."""

    process: Hashable
    patience: float  # For how long its first call is waited for, at least.
    alone: bool = False  # Its own calls wait for each other, however long that takes.
    seconds: float = 0.05
    load: float = 1.0  # The share of that time for which it holds the interpreter or the event loop.
    measured: bool = False
    is_async: bool = False
    one_at_a_time: bool = False  # And on one thread, as it is tied to that.
    thread_faults: int = 0
    running: int = 0
    most_running: int = 0
    waiting: deque[asyncio.Future[None]] = field(default_factory=deque)

    def learn(self, timing: Timing) -> None:
        seconds = max(timing.seconds - timing.contention, timing.busy)
        load = timing.busy / seconds if timing.busy > BRIEF else 0.0
        if self.measured:
            seconds, load = (self.seconds + seconds) / 2, (self.load + load) / 2
        self.seconds, self.load, self.measured = seconds, load if load > _NO_LOAD else 0.0, True
        self.is_async = timing.on_loop

    @property
    def computes(self) -> bool:
        return self.load > 0.5


class Pacer:
    def __init__(self) -> None:
        self._cores = max((os.cpu_count() or 1) - 1, 1)  # One is left for bakeoff itself.
        self._running: set[CallPattern] = set()
        self._queued: dict[CallPattern, None] = {}  # In order of turn.

    def enter_now(self, pattern: CallPattern) -> bool:
        if fits := not pattern.waiting and self._fits(pattern):
            self._start(pattern)
        return fits

    async def wait_for_turn(self, pattern: CallPattern) -> None:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        pattern.waiting.append(turn)
        self._queued[pattern] = None
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave(pattern, None)
            raise

    def leave(self, pattern: CallPattern, timing: Timing | None) -> None:
        pattern.running -= 1
        if not pattern.running:
            self._running.remove(pattern)
        if timing:
            pattern.learn(timing)
        self._admit()

    def _start(self, pattern: CallPattern) -> None:
        pattern.running += 1
        pattern.most_running = max(pattern.most_running, pattern.running)
        self._running.add(pattern)

    def presume_waiting(self, pattern: CallPattern) -> None:
        """Its first call is long and has stopped computing, so it is most likely waiting for a model."""
        if not pattern.measured:
            pattern.seconds, pattern.load = 1.0, 0.0
            self._admit()

    def _admit(self) -> None:
        for pattern in list(self._queued):
            while pattern.waiting and (pattern.waiting[0].done() or self._fits(pattern)):
                if not (turn := pattern.waiting.popleft()).done():
                    self._start(pattern)
                    turn.set_result(None)
                    self._queued[pattern] = self._queued.pop(pattern)
            if not pattern.waiting:
                del self._queued[pattern]

    def _fits(self, new: CallPattern) -> bool:
        alone = new.one_at_a_time or new.alone
        if new.running and (alone or (new.running + 1) * new.load > _MOST_LOAD):
            return False
        if not (new.load or alone or any(each.load for each in self._running)):
            return True
        if new.computes and sum(each.running for each in self._running if each.computes) >= self._cores:
            return False
        calls = {each: each.running for each in self._running if each.process == new.process}
        if new.one_at_a_time and any(each.one_at_a_time for each in calls):
            return False
        calls[new] = new.running + 1
        return all(_expected_wait(each, calls) <= max(each.seconds * _TOLERATED, BRIEF) for each in calls)


def _expected_wait(call: CallPattern, calls: dict[CallPattern, int]) -> float:
    """Each other call slows its work, and may be in the middle of its own when this one wakes."""
    work = call.load * call.seconds
    return sum(
        (count - (other is call)) * other.load * (work + other.load * other.seconds) for other, count in calls.items()
    )
