"""Holds a lease: takes tasks, keeps them in flight, and posts results as they finish."""

import asyncio
import contextlib
import secrets
import time
from collections import deque
from collections.abc import Sequence
from functools import partial

from bakeoff_core.batches import batch
from bakeoff_core.records.evidence import Result
from bakeoff_core.records.wire import Calls, Fail, Grant, Link, Report, Task, TrialBrief
from bakeoff_llm import retry, totals
from bakeoff_llm.allowance import Allowance
from bakeoff_runners.worker.call_cache import RunCallCache
from bakeoff_runners.worker.evaluation import Evaluator

_HEARTBEAT = 1.0
# Results gather for this long while there is other work at hand, since a report costs as much as ten results.
_GATHER = 0.05
# It holds as many tasks as it finished in so many seconds, so that a quick variant never waits for a report's answer.
_LOOK_AHEAD = 0.4
_MOST_AHEAD = 1000
_IDLE_POLLS = (0.02, 0.25)


class Worker:
    def __init__(self, link: Link, outdated: Sequence[str] = ()) -> None:
        self.allowance = Allowance()
        self.scoring_reads: dict[str, str] = {}
        self._outdated = list(outdated)
        self.call_cache = RunCallCache(link, self.allowance.news)
        self._link = link
        self._name = secrets.token_hex(8)
        self._sequence = 0
        self._grant = Grant()
        self._briefs: dict[int, TrialBrief] = {}
        self._queue: deque[Task] = deque()
        self._running: dict[asyncio.Task[None], Task] = {}
        self._results: list[Result] = []
        self._failures: dict[int | None, Fail] = {}
        self._calls: dict[str, Calls] = {}
        self._crash: BaseException | None = None
        self._news = self.allowance.news
        self._finished: deque[float] = deque(maxlen=_MOST_AHEAD)

    async def run(self, evaluator: Evaluator, idle_seconds: float | None) -> None:
        """Works until its pool is done, or has been idle for this long. If cancelled, it first posts what it has."""
        self._evaluator = evaluator
        retry.observers.append(observer := partial(totals.count, self._calls))
        try:
            idle_since = busy_at = time.monotonic()
            while self._crash is None:
                if not await self.report():
                    continue
                if self._queue or self._running or self._results or self._failures:
                    idle_since = busy_at = time.monotonic()
                    await self._gather()
                    continue
                now = time.monotonic()
                # Replicas leave together, since a Job never brings back one that has left.
                busy_at = now if self._grant.busy else busy_at
                if self._grant.done or (idle_seconds is not None and now - busy_at > idle_seconds):
                    return
                await self._wait(min(max((now - idle_since) / 4, _IDLE_POLLS[0]), _IDLE_POLLS[1]))
            raise self._crash
        finally:
            self._queue.clear()
            for job in self._running:
                job.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)
            retry.observers.remove(observer)
            while not await self.report(leaving=True):
                pass

    async def report(self, leaving: bool = False) -> bool:
        """Whether all that it had to post fitted in the one message."""
        self._news.clear()
        for trial in list(self._failures):
            await self._link.send(self._failures[trial])
            del self._failures[trial]
        results, cached = batch(self._results), dict(batch(self.call_cache.unposted.items()))
        held: tuple[Task | Result, ...] = (*self._running.values(), *self._queue, *self._results[len(results) :])
        whole = len(results) == len(self._results) and len(cached) == len(self.call_cache.unposted)
        now = time.monotonic()
        self._finished.extend([now] * len(results))
        while self._finished and self._finished[0] < now - _LOOK_AHEAD:
            self._finished.popleft()
        self._sequence += 1
        report = Report(
            self._name,
            self._sequence,
            results,
            cached,
            holding=[(each.trial, each.slot) for each in held],
            running=len(self._running),
            prefetch=len(self._finished),
            funds=self.allowance.funds(upcoming=min(len(self._queue), 2 * self._grant.concurrency)),
            throttled=self.allowance.take_throttled(),
            calls=self._calls,
            outdated=self._outdated,
            scoring_reads=dict(self.scoring_reads),
            leaving=leaving and whole,
            spent_on=totals.labelled(self.allowance.spent_on),
            models_version=self.allowance.shared.version,
            demands=self.allowance.demands(),
        )
        grant = await self._link.send(report)
        # Only now are they safe. A report that was cut short is made again, and the first write wins.
        del self._results[: len(results)]
        self.call_cache.posted(cached)
        if not leaving:
            self._accept(grant)
        return whole

    def _accept(self, grant: Grant) -> None:
        self._grant = grant
        self._briefs |= grant.trials
        self.allowance.accept(grant)
        self._queue.extend(grant.tasks)
        for trial in (*grant.cancel, *self._failures):
            self._drop(trial)
        self._fill()

    def _drop(self, trial: int | None) -> None:
        self._queue = deque(task for task in self._queue if trial not in (None, task.trial))

    def _fill(self) -> None:
        while self._queue and len(self._running) < self._grant.concurrency:
            task = self._queue.popleft()
            self._running[asyncio.create_task(self._evaluate(task))] = task

    async def _evaluate(self, task: Task) -> None:
        result = Result(task.trial, task.slot, reused=task.reused)
        try:
            if failure := await self._evaluator.evaluate(task, self._briefs[task.trial], result):
                self._failures.setdefault(failure.trial, failure)
                self._drop(failure.trial)
        except Exception as crash:
            self._crash = crash
        finally:
            if result.output or result.missing:
                self._results.append(result)
            del self._running[asyncio.current_task()]  # type: ignore[arg-type]
            self._news.set()
            self._fill()

    async def _gather(self) -> None:
        await self._wait(_HEARTBEAT)
        deadline = time.monotonic() + _GATHER
        # A report takes time to answer, so it goes while half of the tasks at hand are left.
        enough = len(self._queue) // 2
        while len(self._queue) > enough and not self.allowance.starved and (left := deadline - time.monotonic()) > 0:
            self._news.clear()
            await self._wait(left)

    async def _wait(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, _GATHER) if self.allowance.starved else seconds):
                await self._news.wait()
