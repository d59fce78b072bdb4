"""The calls under way on one host: their deadlines, the models that they ask, and what becomes of them if it dies."""

import asyncio
import contextvars
import itertools
import math
from collections import deque
from collections.abc import Callable, Coroutine
from time import perf_counter
from typing import Any

from msgspec import Struct, field

from bakeoff_core.records import notes
from bakeoff_llm import Meter, ModelClient
from bakeoff_llm.faults import Fatal, OutOfBudget, Unavailable, VariantError
from bakeoff_llm.keys import note_app_keys
from bakeoff_runners.usercode.channels import Channel
from bakeoff_runners.usercode.chat import answer
from bakeoff_runners.usercode.exchanges import Ending, Received, Relay, Send, Substitute, refusal
from bakeoff_runners.usercode.messages import (
    AppKeys,
    Ask,
    Attempted,
    Call,
    Done,
    Load,
    Loaded,
    Lost,
    ModelRequest,
    Probe,
    ReachedOut,
    Stop,
    Told,
    Touched,
)
from bakeoff_runners.usercode.reads import Reads
from bakeoff_runners.usercode.spending import Account, Chat

_SECONDS_TO_STOP = 0.25
_STOPPED = "This case has been stopped."
_IDLE_WINDOW, _IDLE_SHARE = 0.1, 0.03


class _Pending(Struct, eq=False):
    message: Load | Call
    meter: Meter
    timeout: float
    deadline: float  # On the meter's clock, which stands still during waits for limits and retries.
    future: asyncio.Future[Done]
    alone: bool
    account: Account | None
    timer: asyncio.TimerHandle | None = None
    overdue: bool = False
    fault: Exception | None = None  # From `bakeoff.chat`. It stands even if the function catches it.
    asks: set[asyncio.Task[None]] = field(default_factory=set)
    context: contextvars.Context = field(default_factory=contextvars.copy_context)  # It holds the case's span.


class _Relayed(Struct):
    """A request to a model that user code's own client holds."""

    task: asyncio.Task[None] | None = None
    attempt: asyncio.Future[Received] | None = None
    is_over: bool = False  # For the app, which waits for no more.


class Connection:
    def __init__(
        self, open_channel: Callable[[Callable[[Any], None]], Channel], models: ModelClient, reads: Reads
    ) -> None:
        self.reads = reads
        self.asked = False  # Its code uses `bakeoff.chat`.
        self.shares_a_thread = False  # A `bakeoff.chat` came from a thread that belongs to no call.
        self.reached_out: set[str] = set()  # The functions that have used the network or another program.
        self.loaded: dict[tuple[str, bool], Loaded] = {}
        self.loading = asyncio.Lock()
        self.retired = False  # It takes no new call, and is killed once those under way have ended.
        self.untied: Relay | None = None  # For a variant's requests to models that belong to no call.
        self._relayed: dict[int, _Relayed] = {}
        self._models = models
        self._loop = asyncio.get_running_loop()
        self._pending: dict[int, _Pending] = {}
        self._asks: set[asyncio.Task[None]] = set()
        self._probes: deque[asyncio.Future[float]] = deque()
        self._ids = itertools.count()
        self._last: _Pending | None = None
        self._channel = open_channel(self._receive)
        self.ended = asyncio.create_task(self._outlive())

    async def request(self, message: Load | Call, meter: Meter, timeout: float, account: Account | None = None) -> Done:
        message.id = next(self._ids)
        alone = not self._pending
        if self._last and not alone:
            self._last.alone = False
        pending = _Pending(message, meter, timeout, meter.latency + timeout, self._loop.create_future(), alone, account)
        self._channel.send(message)
        self._last = self._pending[message.id] = pending
        pending.timer = self._loop.call_later(timeout, self._check, pending)
        try:
            return await pending.future
        except asyncio.CancelledError:
            if isinstance(message, Call):
                self._stop(pending)  # A function that does not stop still has until its deadline.
            raise

    async def until_idle(self) -> None:
        """Returns once the process has stopped computing."""
        before, after = -math.inf, await self._cpu_seconds()
        while after - before > _IDLE_WINDOW * _IDLE_SHARE:
            await asyncio.sleep(_IDLE_WINDOW)
            before, after = after, await self._cpu_seconds()

    def _cpu_seconds(self) -> asyncio.Future[float]:
        self._probes.append(probe := self._loop.create_future())
        self._channel.send(Probe())
        return probe

    def close(self) -> None:
        self.retired = True
        self._channel.close(force=bool(self._pending))

    async def _outlive(self) -> None:
        how = await self._channel.run()
        self.retired = True
        for pending in list(self._pending.values()):
            self._end(pending, Lost(f"Crash: the process running {pending.message.function} {how}", pending.alone))
        for task in self._asks:
            task.cancel()
        await asyncio.gather(*self._asks, return_exceptions=True)

    def _receive(self, message: Done | Ask | ModelRequest | Attempted | AppKeys | Probe | ReachedOut | Touched) -> None:
        if isinstance(message, Done):
            if pending := self._pending.get(message.id):
                if message.shared_a_thread and pending.account and not pending.alone:
                    pending.account.share()
                self._end(pending, message)
        elif isinstance(message, ModelRequest):
            self._start_relay(message)
        elif isinstance(message, Attempted):
            self._note_attempt(message)
        elif isinstance(message, Ask):
            self._start_answer(message)
        elif isinstance(message, AppKeys):
            note_app_keys(message.keys)
        elif isinstance(message, Touched):
            self.reads.note(message)
        elif isinstance(message, ReachedOut):
            self.reached_out.add(message.function)
        elif not (probe := self._probes.popleft()).done():
            probe.set_result(message.cpu_seconds)

    def _only_call(self) -> _Pending | None:
        """Whom a thread that belongs to no call is working for, if that can be told."""
        calls = list(self._pending.values())
        accounts = [each.account for each in calls if each.account]  # An import has none.
        self.shares_a_thread |= bool(accounts)
        if accounts and len(calls) == 1:
            return calls[0]
        for account in accounts:
            account.leave_gap(notes.OTHER_THREAD)
        return None

    def _start_answer(self, message: Ask) -> None:
        pending = self._only_call() if message.call is None else self._pending.get(message.call)
        stopped = (pending.overdue or pending.future.done()) if pending else message.call is not None
        if stopped:
            self._channel.send(Told(message.id, Unavailable(_STOPPED)))
            return
        self.asked = True
        if pending and pending.account:
            pending.account.asked()
        self._start(self._answer(message, pending), pending)

    def _start(self, work: Coroutine[Any, Any, None], pending: _Pending | None) -> asyncio.Task[None]:
        task = asyncio.create_task(work, context=pending.context.copy() if pending else contextvars.Context())
        for tasks in (self._asks, pending.asks) if pending else (self._asks,):
            tasks.add(task)
            task.add_done_callback(tasks.discard)
        return task

    def _start_relay(self, request: ModelRequest) -> None:
        pending = None if request.call is None else self._pending.get(request.call)
        account = pending.account if pending else None
        if (relay := account.calls if account else self.untied) is None:
            self._channel.send(Told(request.id, Ending.UNREAD))
        elif pending and (pending.overdue or pending.future.done()):
            self._channel.send(Told(request.id, refusal(_STOPPED)))
        else:
            if account is None:  # Functions that are given as objects share a host, whatever their Trial.
                for each in self._pending.values():
                    if each.account and each.account.calls:
                        each.account.leave_gap(notes.OTHER_THREAD)
            self._relayed[request.id] = relayed = _Relayed()
            relayed.task = self._start(self._relay(relay, request, relayed, pending), pending)

    async def _relay(self, relay: Relay, request: ModelRequest, relayed: _Relayed, pending: _Pending | None) -> None:
        def send(step: Send) -> asyncio.Future[Received]:
            step.waits = held_room
            relayed.attempt = self._loop.create_future()
            self._channel.send(Told(request.id, step))
            return relayed.attempt

        ending: Substitute | Ending | None = None
        account = pending.account if pending else None
        try:
            # Its request could wait for the very room that it holds for what it spends unseen.
            held_room = bool(account and account.calls and account.calls.any_seen and account.release())
            relayed_as = await relay.relay(request.url, request.body, send, request.unseen)
            if held_room and account:
                await account.reserve()
            ending = relayed_as
        except OutOfBudget as fault:
            assert pending
            pending.fault = fault
        finally:
            del self._relayed[request.id]
            if not relayed.is_over:
                self._channel.send(Told(request.id, ending or refusal(_STOPPED)))
            if pending:
                pending.asks.discard(asyncio.current_task())
                if pending.deadline <= pending.meter.latency:
                    self._check(pending, answered=True)

    def _note_attempt(self, message: Attempted) -> None:
        if (relayed := self._relayed.get(message.id)) is None:  # The attempt had been given up.
            self._channel.send(Told(message.id, Ending.AS_RECEIVED))
        elif relayed.attempt and not relayed.attempt.done():
            relayed.is_over = message.received.passed_on or message.received.timed_out
            relayed.attempt.set_result(message.received)
        elif message.received.abandoned and relayed.task:
            self._loop.call_soon(relayed.task.cancel)  # After its first step, so that it always ends in order.

    async def _answer(self, ask: Ask, pending: _Pending | None) -> None:
        told: Any = Unavailable(_STOPPED)
        try:
            told = await answer(self._models, ask, pending.meter if pending else Meter())
            if pending and pending.account:
                pending.account.chats[-1].append(Chat(perf_counter(), ask, told))
        except (Unavailable, Fatal, OutOfBudget) as fault:
            told = fault
            for each in [pending] if pending else self._pending.values():
                each.fault = each.fault if isinstance(each.fault, Fatal) else fault
        except Exception as error:
            told = error if isinstance(error, VariantError) else VariantError(f"{type(error).__name__}: {error}")
        finally:
            if pending:
                pending.asks.discard(asyncio.current_task())
                self._check(pending, answered=True)
            self._channel.send(Told(ask.id, told))

    def _check(self, pending: _Pending, answered: bool = False) -> None:
        if pending.overdue or pending.message.id not in self._pending:
            return
        assert pending.timer
        pending.timer.cancel()
        left = pending.deadline - pending.meter.latency
        # A model that is silent is not the function's fault, so a request under way is seen to its end.
        if left > 0 or (pending.asks and not answered):
            if left <= 0:
                self._cpu_seconds()  # Its answer brings along what an event loop that is stuck has yet to send.
            pending.timer = self._loop.call_later(max(left, 0.05), self._check, pending)
            return
        pending.overdue = True
        self._stop(pending)
        pending.timer = self._loop.call_later(_SECONDS_TO_STOP, self._abandon, pending)

    def _stop(self, pending: _Pending) -> None:
        self._channel.send(Stop(pending.message.id))
        for task in pending.asks:
            task.cancel()

    def _abandon(self, pending: _Pending) -> None:
        self.retired = True
        self._end(pending, Done(pending.message.id))

    def _end(self, pending: _Pending, outcome: Done | Lost) -> None:
        del self._pending[pending.message.id]
        assert pending.timer
        pending.timer.cancel()
        if pending.overdue:
            late = f"Timeout: {pending.message.function} did not finish in {pending.timeout:g} s"
            outcome = Lost(late, pending.alone)
        if not pending.future.done():
            if isinstance(result := pending.fault or outcome, Exception):
                pending.future.set_exception(result)
            else:
                pending.future.set_result(result)
        if self.retired and not self._pending:
            self._channel.close(force=True)
