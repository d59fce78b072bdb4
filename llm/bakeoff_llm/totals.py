"""Adds up attempts, for the operator's /metrics."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice

from bakeoff_core.records.evidence import Usage
from bakeoff_core.records.wire import LATENCY_BOUNDS, MOST_TARGETS, Amount, CallOutcome, Calls, calls_to
from bakeoff_llm.faults import TIMEOUT
from bakeoff_llm.keys import scrub
from bakeoff_llm.retry import Attempt

# Any other failure is `unavailable`.
_OUTCOMES: dict[str, CallOutcome] = {
    "ok": "ok",
    "RateLimited": "throttled",
    TIMEOUT: "timeout",
    "Cancelled": "cancelled",
    "Fatal": "rejected",
    "Rejected": "rejected",
    "VariantError": "rejected",
}


def count(totals: dict[str, Calls], attempt: Attempt) -> None:
    calls, outcome = calls_to(totals, _label(attempt.target)), _OUTCOMES.get(attempt.outcome, "unavailable")
    calls.outcomes[outcome] = calls.outcomes.get(outcome, 0) + 1
    if outcome == "ok":
        calls.latencies[bisect_left(LATENCY_BOUNDS, attempt.seconds)] += 1
        calls.seconds += attempt.seconds


def labelled(spent_on: Mapping[str, Usage]) -> dict[str, Amount]:
    amounts: dict[str, Amount] = {}
    for target, usage in islice(spent_on.items(), MOST_TARGETS):
        amounts[_label(target)] = amounts.get(_label(target), Amount()) + Amount.of(usage)
    return amounts


@lru_cache(1024)
def _label(target: str) -> str:
    """Of an address it keeps the host, since some servers take a key in the path."""
    address = re.search(r"://(?:[^/@]*@)?([^/?#]*)", target)
    return scrub(address[1] if address else target)
