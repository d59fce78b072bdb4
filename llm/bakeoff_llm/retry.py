"""Sends one request until it is answered, paying for each attempt out of the allowance."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from time import perf_counter
from typing import NamedTuple, TypeVar

from bakeoff_core.records.evidence import Usage
from bakeoff_core.records.wire import Amount
from bakeoff_llm.allowance import Allowance, Turns
from bakeoff_llm.faults import TIMEOUT, Outage, Unavailable, VariantError
from bakeoff_llm.keys import scrub
from bakeoff_llm.meter import Meter

# Seconds before each retry. A throttled request gets ten times as many retries, within THROTTLED_PATIENCE.
RETRY_DELAYS: tuple[float, ...] = (0.5, 1, 2, 4, 8)
THROTTLED_PATIENCE = 900.0
_MOST_SILENCES = 3
# The failures that say nothing about the request: the server is down, or turns everyone away.
_OUTAGES = ("NoConnection", "ToolUnavailable", "RateLimited", "HTTP 502", "HTTP 503", "HTTP 504", "HTTP 529")

T = TypeVar("T")
_A_CALL = Usage(calls=1)
_NOTHING = Usage()
_ONE_CALL = Amount(calls=1)


class Transient(Exception):
    """An attempt failed in a way that another may not."""

    def __init__(self, kind: str, detail: str, *, maybe_billed: bool = False, retry_after: float | None = None) -> None:
        super().__init__(f"{kind}: {scrub(detail)}")
        self.kind = kind
        self.maybe_billed = maybe_billed
        self.retry_after = retry_after


class Attempt(NamedTuple):
    """How one attempt ended."""

    target: str  # A model's name, or a service's.
    outcome: str  # ok, or the kind of failure.
    seconds: float
    usage: Usage


def observe(attempt: Attempt) -> None:
    """Every attempt passes here, however it ended."""
    for observer in observers:
        observer(attempt)


observers: list[Callable[[Attempt], None]] = []


async def send_with_retries(
    send: Callable[[], Awaitable[tuple[T, Usage | None]]],
    target: str,
    allowance: Allowance,
    meter: Meter,
    *,
    worst: Usage | None = None,
    own_silence: bool = False,
    turns: Sequence[Turns] = (),
    charge: Callable[[T], Usage | None] | None = None,
) -> T:
    """`send` makes one attempt, and gives its answer with its usage, if it learnt that.

    `worst` is reserved for each attempt, and is charged for one that may have been billed unseen. With `own_silence`,
    the target is the variant itself, so running out of time is its fault. `turns` are those of the ClusterModels at
    its address, and `charge` may give what an answer is charged in place of its usage.
    """
    reserved = Amount.of(worst) if worst else _ONE_CALL
    backoff: Backoff | None = None
    while True:
        with meter.waiting():
            await allowance.reserve(reserved)
            if turns:
                await _take(turns, allowance, reserved)
        # A lost attempt is no part of what the variant costs, though the budget must allow for it.
        outcome, metered, charged = "Cancelled", _A_CALL, None
        started = perf_counter()
        try:
            async with asyncio.timeout(allowance.case_timeout):
                answer, used = await send()
            outcome, metered = "ok", used or Usage(calls=1, unpriced=1)
            charged = (charge and charge(answer)) or used
            return answer
        except TimeoutError:
            outcome, detail = TIMEOUT, f"{target} gave no answer in {allowance.case_timeout:g} s"
            if own_silence:
                raise VariantError(f"{outcome}: {detail}") from None
            failure = Transient(outcome, f"{detail} (limits.caseTimeout)")
        except Transient as error:
            outcome, failure = error.kind, error
            if not error.maybe_billed:
                charged = _NOTHING if error.kind == "RateLimited" else _A_CALL
        except Exception as error:
            outcome, charged = type(error).__name__, _A_CALL
            raise
        finally:
            allowance.settle(reserved, charged or _maybe_billed(metered, worst), target)
            for each in turns:
                each.give_back()
            meter.usage.add(metered)
            observe(Attempt(target, outcome, perf_counter() - started, metered))
        backoff = backoff or Backoff()
        meter.hold(started)
        try:
            delay = backoff.after(failure)
            if failure.kind == "RateLimited":
                allowance.throttle(delay)
            await asyncio.sleep(delay * random.uniform(1, 1.25))  # So that they do not all retry at once.
        finally:
            meter.release()


def _maybe_billed(known: Usage, worst: Usage | None) -> Usage:
    charged = Usage.only_reserved(0, worst.tokens, worst.usd) if worst else Usage()
    charged.add(known)
    return charged


async def _take(turns: Sequence[Turns], allowance: Allowance, reserved: Amount) -> None:
    """It comes after the reservation, as requests that then waited for room would all leave at once."""
    taken: list[Turns] = []
    try:
        for each in turns:
            await each.take()
            taken.append(each)
    except BaseException:
        allowance.settle(reserved, _NOTHING)
        for each in taken:
            each.give_back()
        raise


class Backoff:
    def __init__(self) -> None:
        self._failures = self._throttles = self._silences = 0
        self._waited = 0.0

    def after(self, failure: Transient) -> float:
        """Seconds to wait before the next attempt. Raises Unavailable if there is to be none."""
        if failure.kind == "RateLimited":
            self._throttles += 1
            count, spent = self._throttles, self._throttles > 10 * len(RETRY_DELAYS)
        else:
            self._failures += 1
            self._silences += failure.kind == TIMEOUT
            count, spent = self._failures, self._failures > len(RETRY_DELAYS) or self._silences >= _MOST_SILENCES
        if not spent:
            delay = failure.retry_after or RETRY_DELAYS[min(count, len(RETRY_DELAYS)) - 1]
            self._waited += delay
            if self._waited <= THROTTLED_PATIENCE:
                return delay
        raise (Outage if failure.kind in _OUTAGES else Unavailable)(str(failure)) from None
