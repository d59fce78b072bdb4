"""Holds what user code spends past `bakeoff.chat` to the budget, and notes what each call spent and did."""

from typing import NamedTuple

from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Usage
from bakeoff_core.records.wire import Amount
from bakeoff_core.spec.reasons import Reason
from bakeoff_llm import Meter, Reply
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.faults import Fatal
from bakeoff_runners.usercode.causes import Cause
from bakeoff_runners.usercode.exchanges import CaseRelay
from bakeoff_runners.usercode.messages import Ask, Done, Traffic

_ADVICE = "Return `bakeoff.Result(output, usage={'input_tokens': ..., 'output_tokens': ..., 'usd': ...})`"
_MOST_OWED = 5


class Chat(NamedTuple):
    """One answered `bakeoff.chat`."""

    at: float
    ask: Ask
    reply: Reply


class Spending:
    """One function's share of the budget, under one config."""

    def __init__(self, function: str, allowance: Allowance) -> None:
        self.allowance = allowance
        self.dearest = Amount()  # The most that one attempt has spent.
        self.chats = False  # It uses `bakeoff.chat`.
        self.shown = False  # An attempt has shown how much of the budget it needs.
        self.uncountable: Fatal | None = None  # Calls that are waiting for their turn must not spend more.
        self._function = function
        self._reported: Amount | None = None  # The most that one has reported.
        self._owed = 0  # Attempts that failed after spending, before any had reported what one costs.

    def charge_reported(self, usage: Usage) -> None:
        self.allowance.charge(usage)
        self._reported = Amount.of(usage).at_least(self._reported or Amount())
        self._settle(self._reported)
        if usage.unpriced and "usd" in self.allowance.capped:
            self._stop(
                Reason.UNKNOWN_PRICE,
                f"reports usage with no price, so `budget.usd` cannot hold. {_ADVICE}, or call the model through "
                "`bakeoff.chat`, or cap `budget.tokens` instead.",
            )

    def charge_unreported(self, calls: int, failed: bool) -> None:
        """An attempt that failed could report nothing, so it counts as the dearest that did."""
        self.allowance.charge(Usage(calls=calls, unpriced=1))
        caps = [name for name in ("usd", "tokens") if name in self.allowance.capped]
        self._owed += bool(caps)
        self._settle(Amount(calls=calls))
        if caps and not failed:
            self._stop(
                Reason.UNKNOWN_SPEND,
                f"uses the network or another program, other than for calls to models that can be read, and reports "
                f"no usage, so `budget.{caps[0]}` cannot hold. {_ADVICE}, with `usage={{'usd': 0}}` if it is free, "
                "or remove that cap.",
            )
        if self._owed >= _MOST_OWED:
            self._stop(
                Reason.UNKNOWN_SPEND,
                f"failed {self._owed} times after using the network or another program, and has reported no usage, so "
                f"`budget.{caps[0]}` cannot hold. Mend the error, or remove that cap.",
            )

    def _settle(self, spent: Amount) -> None:
        self.dearest = self.dearest.at_least(spent)
        if self._owed and self._reported:
            owed, self._owed = self._reported * self._owed, 0
            self.allowance.charge(Usage(input_tokens=int(owed.tokens), usd=owed.usd))
        self.shown = not self._owed

    def _stop(self, reason: str, why: str) -> None:
        self.uncountable = Fatal(reason, f"{self._function} {why}")
        raise self.uncountable


class Account:
    """One call of a function, over all its attempts. It puts what they spent on the call's meter."""

    def __init__(self, spending: Spending, meter: Meter, is_variant: bool, calls: CaseRelay | None) -> None:
        self.calls = calls  # Those that it makes through an SDK. Only a variant's are seen.
        self.unseen = 0  # As in its last attempt's Traffic.
        self.called_model_unseen = False
        self.went_out = False  # It used the network or another program, past what was seen.
        self.chats: list[list[Chat]] = []  # Of each attempt.
        self.gap: str | None = None  # The note that says why something is missing from whatever it reports.
        self.all_seen = False  # All that its last attempt did with a model was seen, or went through `bakeoff.chat`.
        self._spending, self._meter, self._is_variant = spending, meter, is_variant
        self._reserved: Amount | None = None
        self._acted_unseen = self._is_running = False

    async def begin(self) -> None:
        if self._spending.uncountable:
            raise self._spending.uncountable
        if self._acted_unseen:
            self.leave_gap(notes.RETRIED)
        self.chats.append([])
        if self.calls:
            self.calls.begin()
        self._is_running = True
        if self._is_variant and not self._spending.shown and self._spending.allowance.quota_caps:
            with self._meter.waiting():
                await self._spending.allowance.require_room()
        await self.reserve()

    async def reserve(self) -> None:
        """Waits until the budget has room for as much as an attempt has spent so far."""
        spending = self._spending
        if spending.allowance.capped and (dearest := spending.dearest) != Amount():
            with self._meter.waiting():
                await spending.allowance.reserve(dearest)
            self.release()
            self._reserved = dearest
            if not self._is_running:
                self.release()

    def release(self) -> bool:
        """Whether it held any room."""
        reserved, self._reserved = self._reserved, None
        if reserved:
            self._spending.allowance.settle(reserved, Usage())
        return reserved is not None

    def close(self) -> None:
        self._is_running = False
        self.release()

    def asked(self) -> None:
        self._spending.chats = True
        self.release()  # Or its request could wait for the very room that it holds.

    def ended(self, done: Done) -> None:
        spending, traffic, failed = self._spending, done.traffic or Traffic(), done.error is not None
        self.called_model_unseen |= traffic.called_model
        usage = None if failed else getattr(done.value, "usage", None)
        # A tool or a check that only starts a program, or asks a database, is taken to be free.
        went_out = done.traffic is not None if self._is_variant else traffic.requests > 0
        if self.calls and self.calls.any_seen:  # Its client is one that is watched, so a connection hides nothing.
            went_out, self.unseen = traffic.other or traffic.unseen > 0, traffic.unseen
            usage = self.calls.beyond(usage, went_out) if isinstance(usage, Usage) else None
        self.went_out |= went_out
        self.all_seen = (spending.chats or bool(self.calls and self.calls.any_seen)) and not went_out
        self._acted_unseen = went_out and failed and not _was_kept_out(traffic, done.cause)
        if isinstance(usage, Usage):
            self._meter.usage.add(usage)
            spending.charge_reported(usage)
        elif went_out and failed and not self._acted_unseen:
            if not (done.cause and done.cause.status == 429):  # Throttling is not billed.
                spending.allowance.charge(Usage(calls=max(traffic.requests, 1)))
        elif went_out or usage == notes.UNREADABLE:
            calls = max(traffic.requests, 1)
            self._meter.usage.calls += calls
            if usage != notes.UNREADABLE and self.calls and (self.calls.any_seen or self.calls.any_unread):
                usage = notes.UNREAD_TRAFFIC
            self.leave_cost_unknown(usage or notes.NOT_REPORTED)
            spending.charge_unreported(calls, failed)
        else:
            spending.shown = True

    def share(self) -> None:
        self.leave_gap(notes.OTHER_THREAD)
        self.chats[-1].clear()
        if self.calls:
            self.calls.share()

    def leave_gap(self, note: str) -> None:
        self.gap = note
        self.leave_cost_unknown(note)

    def leave_cost_unknown(self, note: str) -> None:
        self._meter.usage.unpriced += 1
        self._meter.unknown |= dict.fromkeys(("cost", "tokens"), self.gap or note)


def _was_kept_out(traffic: Traffic, cause: Cause | None) -> bool:
    """Whether an attempt that failed can have done nothing outside: no request of its own was served."""
    if traffic.other or traffic.requests > traffic.turned_away:
        return False
    return traffic.turned_away > 0 or (cause is not None and cause.kind in ("NoConnection", "Thread"))
