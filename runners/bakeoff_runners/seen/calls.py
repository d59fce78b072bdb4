"""The seen calls of one Trial, and of each of its cases."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from itertools import count
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from msgspec.json import encode

from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, ModelCall, Usage
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_llm import Meter, Reply
from bakeoff_llm.apis.base import LINKED_FILE_TOKENS
from bakeoff_llm.faults import Fatal, OutOfBudget, Unavailable, VariantError
from bakeoff_llm.keys import scrub
from bakeoff_llm.protocol import ChatRequest
from bakeoff_llm.retry import Backoff, Transient
from bakeoff_runners.context import Context
from bakeoff_runners.seen.providers import SeenModel
from bakeoff_runners.seen.request import SeenRequest
from bakeoff_runners.seen.sending import (
    ONE_MODELS_FAULTS,
    Answered,
    Declined,
    TimedOut,
    send_request,
    usage_of,
    worst_case,
)
from bakeoff_runners.seen.stored import StoredReplies
from bakeoff_runners.seen.turns import new_turns
from bakeoff_runners.usercode.exchanges import Ending, Sender, StreamCopy, Substitute, refusal

T = TypeVar("T")

_SECONDS_TO_SETTLE = 1.0  # For a request that the app has left behind.
_NOTICEABLE_WAIT = 0.25
_CASES_TO_REWRITE = 50
_NO_USAGE = (notes.UNREADABLE_CALL, notes.ABANDONED_STREAM)  # Gaps that the app's own report fills.


class SeenCalls:
    """Of one Trial. Its own `relay` is for a request that belongs to no case."""

    def __init__(self, context: Context) -> None:
        assert context.variant
        self.context, self.variant = context, context.variant
        self.any_seen = self.any_rewritten = False
        self.rewrite_answered = False
        self.rewrite_declined: str | None = None  # What the provider last said, when it turned down a changed request.
        self.under_way: set[CaseCalls] = set()
        self.last_fault: tuple[float, Exception] | None = None  # That any case's request met, and when.
        self.longest = 0  # The most tokens in one call, which is what the provider's state may add to the next.
        self.stored = StoredReplies(context, self.variant)
        self._cases_left, self._busy_cases_left = context.snapshot.size, _CASES_TO_REWRITE
        self._models: dict[tuple[str, str], SeenModel] = {}

    def of_case(self, case: Case, meter: Meter) -> "CaseCalls":
        return CaseCalls(self, case, meter)

    def check_rewrite(self, was_busy: bool) -> None:
        """After each case. A `rewrite` that has no effect would pass the app off as another.

        A case that sent nothing shows nothing, as the app may need a model only for a few.
        """
        self._cases_left -= 1
        self._busy_cases_left -= was_busy
        if not self.variant.rewrite or self.rewrite_answered or min(self._cases_left, self._busy_cases_left) > 0:
            return
        if self.rewrite_declined is not None:
            raise Fatal(
                Reason.REQUEST_REJECTED,
                f"No request that the `rewrite` of {self.variant.name} changed has been answered. Check its `model` "
                f"and `extra`. The provider said: {scrub(self.rewrite_declined, 500)}",
            )
        if not self.any_rewritten:
            called = ", ".join(sorted({model for _, model in self._models}))
            why = f"The app calls {called}; check `only`." if called else "None of the app's calls to models are seen."
            raise Fatal(Reason.INVALID_SPEC, f"The `rewrite` of {self.variant.name} has changed no request. {why}")

    def model_of(self, request: SeenRequest) -> SeenModel:
        if (key := (request.url, request.model)) not in self._models:
            self._models[key] = SeenModel(*key, request.api.provider, self.context.spec.prices.get(request.model))
        return self._models[key]

    async def relay(self, url: str, body: bytes, send: Sender, unseen: int = 0) -> Substitute | Ending:
        """It may be for any case that is under way, so they share its faults, and their measures are unknown."""
        untied, affected = CaseCalls(self, None, Meter()), list(self.under_way)
        for each in affected:
            each.leave_unknown(notes.OTHER_THREAD, "cost", "tokens", "trajectory", "latency")
        ending = await untied.relay(url, body, send)
        for each in affected:
            each.fault = each.fault or untied.fault
        return ending


class _Made(NamedTuple):
    call: ModelCall
    turns: list[Json]
    answered: Answered
    request: SeenRequest
    at: float  # When the app got the reply.


class CaseCalls:
    """Of one case, over every time that the app is run for it."""

    def __init__(self, trial: SeenCalls, case: Case | None, meter: Meter) -> None:
        self.fault: Exception | None = None  # It stands even if the app catches the error that it is given.
        self.unseen_in_tools = 0  # How much of the case's unseen traffic was the work of tools that a model called.
        self.any_unread = False  # It sent a POST to a model's path that could not be read.
        self._trial, self._case, self._meter = trial, case, meter
        self._began, self._own_calls = 0.0, 0  # When this run of the app began, and how many the meter then had.
        self._is_shared = self._has_asked = False
        self._rewrite_failed = self._fell_back = False  # Its last changed request got no answer; another stood in.
        self._refused_rewrites: set[str] = set()  # Those of `_broken` that `rewrite` changed.
        self._made: dict[tuple[str, int], _Made] = {}  # By a digest of the request, and its number among equal ones.
        self._taken: set[tuple[str, int]] = set()  # The same, for this run of the app.
        self._broken: dict[str, Exception] = {}  # By request. The app may yet mend these, by asking again.
        self._open: set[asyncio.Task[Any]] = set()
        self._unknown: dict[str, str] = {}
        self._unseen = 0
        self._is_new: bool | None = None  # Whether none of its calls are stored.

    @cached_property
    def _looking_up(self) -> asyncio.Lock:
        return asyncio.Lock()

    @property
    def any_seen(self) -> bool:
        return self._trial.any_seen

    @property
    def turns(self) -> list[tuple[float, list[Json]]]:
        """What each call adds to the trajectory, with the time of its reply."""
        return [] if self._is_shared else [(made.at, made.turns) for made in self._made.values()]

    async def run(self, attempt: Callable[[], Awaitable[T]], went_out: Callable[[], bool] = lambda: True) -> T:
        """Runs the app, and again if it was given a reply that broke off. The calls before that are not sent again."""
        backoff, before = None, self._meter.latency
        self._trial.under_way.add(self)
        try:
            while True:
                self.begin()
                try:
                    result = await attempt()
                    if (fault := self._outcome()) is None:
                        self._trial.check_rewrite(self._has_asked or went_out())
                        return result
                except (VariantError, Unavailable):
                    if (fault := self._outcome()) is None:
                        raise
                if not isinstance(fault, Transient):
                    raise fault
                self._meter.rewind(before)
                backoff = backoff or Backoff()
                with self._meter.waiting():
                    await asyncio.sleep(backoff.after(fault))
        finally:
            self._trial.under_way.discard(self)

    def begin(self) -> None:
        self._began, self._own_calls = perf_counter(), len(self._meter.own_calls)
        self._taken.clear()
        self._broken.clear()
        self._rewrite_failed = self._fell_back = False
        self._unseen = self.unseen_in_tools = 0
        if isinstance(self.fault, Transient):
            self.fault = None

    def share(self) -> None:
        """Its calls may be other cases', and theirs its own. So are their faults."""
        self._is_shared = True
        if self.any_seen:
            self.leave_unknown(notes.OTHER_THREAD, "cost", "tokens", "trajectory", "latency")
        if (last := self._trial.last_fault) and last[0] > self._began:
            self.fault = self.fault or last[1]

    async def settle(self) -> None:
        """The app has ended. What it left under way is not waited for long."""
        if not self._open:
            return
        with self._meter.waiting():
            _, left = await asyncio.wait(self._open, timeout=_SECONDS_TO_SETTLE)
            for task in left:
                task.cancel()
                self.leave_unknown(notes.UNFINISHED_CALL, "cost", "tokens", "trajectory")
            await asyncio.gather(*left, return_exceptions=True)

    def leave_unknown(self, note: str, *measures: str) -> None:
        self._unknown |= dict.fromkeys(measures, note)

    def beyond(self, reported: Usage, went_out: bool) -> Usage:
        """What the app's own report adds. It covers the seen calls too, as the app cannot tell which those are."""
        if not self._made:
            return reported
        seen = Usage()
        for made in self._made.values():
            seen.add(made.call.usage)
        read, written = reported.input_tokens - seen.input_tokens, reported.output_tokens - seen.output_tokens
        more = Usage(max(reported.calls - seen.calls, 0), max(read, 0), max(written, 0))
        if reported.tokens and self._unknown.get("tokens") in _NO_USAGE:
            del self._unknown["tokens"]
        if reported.unpriced:
            more.unpriced = int(bool(more.tokens or (went_out and not reported.tokens)))
        elif went_out or more.tokens or seen.unpriced:
            more.usd = max(reported.usd - seen.usd, 0.0)
            self._meter.usage.unpriced -= seen.unpriced
            if self._unknown.get("cost") in _NO_USAGE:
                del self._unknown["cost"]
        return more

    def conclude(self, trajectory: list[Json]) -> None:
        """For an app whose other traffic cannot be watched."""
        trajectory += [turn for _, turns in self.turns for turn in turns]
        if not self.any_seen:
            self.leave_unknown(notes.NOT_REPORTED, "cost", "tokens", "trajectory")
        self.record()

    def record(self) -> None:
        meter = self._meter
        meter.calls = [] if self._is_shared else [made.call for made in self._made.values()]
        meter.unknown |= self._unknown
        if self._has_asked or meter.own_calls:
            meter.notes[notes.ASKED] = notes.YES
        elif not self._is_shared and notes.OTHER_THREAD not in meter.unknown.values():
            meter.notes[notes.ASKED] = notes.NO
        if self._trial.variant.rewrite:
            meter.notes[notes.REWRITTEN] = notes.YES if self._trial.rewrite_answered else notes.NO
        if self._fell_back:
            meter.notes[notes.FELL_BACK] = notes.YES
        if "cost" in self._unknown:
            meter.usage.unpriced += 1

    async def relay(self, url: str, body: bytes, send: Sender, unseen: int = 0) -> Substitute | Ending:
        if (request := SeenRequest.read(url, body)) is None:
            self.any_unread = True
            return Ending.UNREAD
        self._trial.any_seen = True
        self._has_asked |= not request.is_embedding
        if self.fault:
            return refusal(str(self.fault))
        if (rewrite := self._trial.variant.rewrite) and request.rewrite(rewrite):
            self._trial.any_rewritten = True
        asked = hashlib.blake2b(request.url.encode() + request.body, digest_size=16).hexdigest()
        key = next((asked, number) for number in count() if (asked, number) not in self._taken)
        turns = [] if request.is_embedding else new_turns(request, is_first=not self._has_talked())
        if any(turn["role"] == "tool" for turn in turns or ()):
            self.unseen_in_tools += unseen - self._unseen
        self._unseen = unseen
        task, waited, sent = asyncio.current_task(), self._meter.waited, self._meter.usage.calls
        assert task
        self._taken.add(key)
        self._open.add(task)
        try:
            answered = await self._answer(request, key, turns, send)
        except asyncio.CancelledError:
            self._taken.discard(key)
            if self._meter.waited - waited > _NOTICEABLE_WAIT:
                self._broken[asked] = Transient("Timeout", f"the app stopped waiting while {request.model} was busy")
            elif self._meter.usage.calls > sent:  # A program that times out just closes its connection.
                self._note_timeout(request)
                self._trial.context.models.allowance.charge(Usage(unpriced=1))
            raise
        except TimedOut as timeout:
            self._taken.discard(key)
            self._note_timeout(request)
            if timeout.has_a_part:
                self.leave_unknown(notes.TIMED_OUT_CALL, "trajectory")
            return Ending.AS_RECEIVED
        except (Declined, Transient, Fatal, Unavailable, OutOfBudget) as fault:
            self._taken.discard(key)
            return self._failed(request, asked, fault)
        except Exception as error:  # Our own fault must not become the app's score.
            self.fault = Unavailable(scrub(f"{type(error).__name__}: a call could not be relayed: {error}"))
            return refusal(str(self.fault))
        finally:
            self._open.discard(task)
        # Going on to another model, as after a 404, is the app's right. After a passing fault it would be a score.
        # Nor may it go on from the model that `rewrite` is there to try.
        standing = () if request.is_rewritten else self._refused_rewrites
        self._broken = {
            k: v for k, v in self._broken.items() if k != asked and (k in standing or not isinstance(v, Fatal))
        }
        self._trial.rewrite_answered |= request.is_rewritten
        if self._rewrite_failed and not request.is_embedding:
            self._fell_back |= not request.is_rewritten
            self._rewrite_failed = False
        if answered.seconds is not None:
            return Ending.AS_RECEIVED
        self.leave_unknown(notes.REUSED_CALL, "latency")
        copy = StreamCopy(request.hides_usage)
        return Substitute(200, {"content-type": answered.content_type}, copy.add(answered.body) + copy.held)

    def _note_timeout(self, request: SeenRequest) -> None:
        self._rewrite_failed |= request.is_rewritten
        self._unknown = dict.fromkeys(("cost", "tokens"), notes.TIMED_OUT_CALL) | self._unknown

    def _has_talked(self) -> bool:
        asked = len(self._meter.own_calls) > self._own_calls  # Through `bakeoff.chat`.
        return asked or any(made.turns for key, made in self._made.items() if key in self._taken)

    def _outcome(self) -> Exception | None:
        return self.fault or (next(iter(self._broken.values())) if self._broken else None)

    def _failed(self, request: SeenRequest, asked: str, fault: Exception) -> Substitute | Ending:
        if not isinstance(fault, Declined):
            self._trial.last_fault = perf_counter(), fault
        elif request.is_rewritten:
            self._trial.rewrite_declined, self._rewrite_failed = str(fault), True
        if isinstance(fault, Declined | Fatal) and request.leans_on_state and self._forget_reused():
            self.fault = Transient("StaleReply", "the provider no longer has a reply that was reused")
        elif isinstance(fault, Transient) or (isinstance(fault, Fatal) and fault.reason in ONE_MODELS_FAULTS):
            self._broken[asked] = fault
            if request.is_rewritten:
                self._refused_rewrites.add(asked)
        elif not isinstance(fault, Declined):
            self.fault = fault
            return refusal(str(fault))
        if self._case is None:
            self.fault = self._outcome()
        return Ending.AS_RECEIVED

    def _forget_reused(self) -> bool:
        reused = [key for key, made in self._made.items() if made.call.reused]
        for key in reused:
            made = self._made.pop(key)
            self._meter.usage.add(-made.call.usage)
            self._trial.stored.forget(made.request, self._stored_name(key))
        return bool(reused)

    async def _answer(
        self, request: SeenRequest, key: tuple[str, int], turns: list[Json] | None, send: Sender
    ) -> Answered:
        earlier = self._made.get(key)
        if earlier and earlier.answered.response and not request.leans_on_state:  # The app is being run again.
            self._made[key] = earlier._replace(at=perf_counter())
            return Answered(earlier.answered.content_type, earlier.answered.body, earlier.answered.response)
        model, stored = self._trial.model_of(request), self._trial.stored
        send_anew = partial(self._send, request, model, send)
        if self._case and stored.may_have(request, model):
            if self._is_new is None:
                async with self._looking_up:
                    if self._is_new is None:
                        self._is_new = not await stored.has_any((self._case.key, self._meter.repeat), self._meter)
            answered = await stored.or_sent(request, self._stored_name(key), self._meter, send_anew, self._is_new)
        else:
            answered = await send_anew()
        call, replied = self._count(request, model, answered)
        if turns is None:
            self.leave_unknown(notes.UNREADABLE_CALL, "trajectory")
        self._made[key] = _Made(call, [*(turns or ()), *replied], answered, request, perf_counter())
        return answered

    def _stored_name(self, key: tuple[str, int]) -> object:
        return self._case and self._case.key, self._meter.repeat, *key

    async def _send(self, request: SeenRequest, model: SeenModel, send: Sender) -> Answered:
        context = self._trial.context
        allowance, spans = context.models.allowance, context.models.spans
        kept = self._tokens_kept(request) if allowance.capped else 0
        worst = worst_case(request, model, allowance, context.spec.limits.max_tokens, kept)
        if spans is None:
            return await send_request(request, model, send, allowance, self._meter, worst)
        said = None if request.is_embedding else ChatRequest(new_turns(request, is_first=False) or [])
        with spans.model_call(model.settings, "chat" if said else "embeddings", said) as span:
            answered = await send_request(request, model, send, allowance, self._meter, worst)
            if response := answered.response:
                spans.note_response(span, response.value, answered.usage)
            return answered

    def _tokens_kept(self, request: SeenRequest) -> int:
        """The most that the provider's state may add. Nothing is known of state that no call of this case has met."""
        met = [body for made in self._made.values() for body in (made.request.body, made.answered.body)]
        is_known = all(any(encode(name) in body for body in met) for name in request.state_ids)
        return self._trial.longest if is_known else LINKED_FILE_TOKENS

    def _count(self, request: SeenRequest, model: SeenModel, answered: Answered) -> tuple[ModelCall, list[Json]]:
        meter, response = self._meter, answered.response
        usage = answered.usage or usage_of(request, model, response)
        call = ModelCall(request.model, usage or Usage(1, unpriced=1), answered.seconds, answered.seconds is None)
        if request.asked_for != request.model:
            call.asked_for = request.asked_for
        if call.reused:  # It counts in the variant's cost, and not in the budget.
            meter.usage.add(call.usage)
        if usage:
            meter.by_model.setdefault(request.model, Usage()).add(usage)
            self._trial.longest = max(self._trial.longest, usage.tokens)
        else:
            why = notes.ABANDONED_STREAM if answered.abandoned else notes.UNREADABLE_CALL
            self._unknown.setdefault("tokens", why)
            if answered.abandoned or response is None:  # Or the reply has no usage, which has a finding of its own.
                self._unknown.setdefault("cost", why)
        if response is None or request.other_tools or request.billed_apart:
            self.leave_unknown(notes.UNREADABLE_CALL, "trajectory")
        if response and response.model and isinstance(response.model, str):
            meter.models.add(response.model)
            meter.answered_as[request.model] = response.model, answered.made_in
        if response is None or not isinstance(reply := response.value, Reply):
            return call, []
        meter.truncated |= answered.is_cut
        if reply.thinking:
            meter.thinking.append(reply.thinking)
        call.tools = reply.tool_names
        message = {name: reply.message[name] for name in ("role", "tool_calls") if name in reply.message}
        return call, [message | {"content": reply.text or (None if reply.tool_calls else "")}]
