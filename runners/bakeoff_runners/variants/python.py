"""The `python` variant."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from bakeoff_core.digests import digest
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, Usage
from bakeoff_core.records.wire import Amount
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import Python
from bakeoff_llm import Meter, Reply
from bakeoff_llm.allowance import Allowance
from bakeoff_llm.faults import Fatal, VariantError
from bakeoff_runners.context import Context
from bakeoff_runners.tools import read_call
from bakeoff_runners.usercode.messages import Ask, Done
from bakeoff_runners.usercode.sources import importable_name, registered
from bakeoff_runners.usercode.spending import check_countable
from bakeoff_runners.usercode.supervisor import Target
from bakeoff_runners.usercode.trajectories import calls_in
from bakeoff_runners.usercode.values import Returned
from bakeoff_runners.variants.turn import without_images


@dataclass
class _History:
    """What a Trial's earlier cases have shown."""

    chats: bool = False  # It uses `bakeoff.chat`.
    dearest: Amount | None = None  # The most that a case has reported.
    uncountable: Fatal | None = None  # Cases that are waiting for their turn must not spend more.


class PythonVariant:
    def __init__(self, python: Python, context: Context) -> None:
        function = _function(python, context)
        self._target = Target(function, digest(function, python.config))
        self._config, self._code = python.config, context.code
        self._after_case: tuple[Json, ...] | None = None
        self._history = _History()

    async def __call__(self, case: Case, meter: Meter, trajectory: list[Json]) -> Any:
        if self._after_case is None:
            self._after_case = await self._arguments_after_case(meter)
        allowance = self._code.models.allowance
        account = _Account(self._target.function, self._history, allowance, meter)
        arguments = (case.inputs, *self._after_case)
        try:
            answer: Returned = await self._code.run(self._target, arguments, {}, meter, allowance.case_timeout, account)
        except VariantError:
            account.conclude(Returned(None, notes.NOT_REPORTED, notes.NOT_REPORTED), trajectory)
            raise
        account.conclude(answer, trajectory)
        return answer.output

    async def _arguments_after_case(self, meter: Meter) -> tuple[Json, ...]:
        function, group = self._target
        positional = (await self._code.describe(function, meter=meter, group=group)).positional
        if 2 in positional:
            return (self._config,)
        if 1 in positional and not self._config:
            return ()
        raise Fatal("InvalidSpec", f"{function} must take (case, config), or just (case) if it has no config.")


def _function(python: Python, context: Context) -> str:
    """A function that was given as an object leaves this process if it can, when configs would share its module."""
    assert python.function
    spec = context.spec
    has_rivals = len(spec.variants) > 1 or spec.search or spec.variants[0].matrix
    if python.function in registered and python.config and has_rivals:
        return importable_name(registered[python.function], context.folder) or python.function
    return python.function


class _Account:
    """What one case spent and did, as far as that was seen or reported."""

    def __init__(self, function: str, history: _History, allowance: Allowance, meter: Meter) -> None:
        self._function, self._history, self._allowance, self._meter = function, history, allowance, meter
        self._turns: list[Json] = []
        self._reserved: Amount | None = None
        self._all_seen = False  # All that it did with a model went through `bakeoff.chat`.
        self._ended = False

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        """Waits until the budget has room for as much as a case has reported so far."""
        self._turns, self._all_seen, self._ended = [], False, False
        if self._history.uncountable:
            raise self._history.uncountable
        if (dearest := self._history.dearest) and self._allowance.capped:
            with self._meter.waiting():
                await self._allowance.reserve(dearest)
            self._reserved = dearest
        try:
            yield
        except Exception:
            if not self._ended and not self._history.chats:  # It hung or crashed.
                self._allowance.charge(Usage(unpriced=1))
            raise
        finally:
            self._release()

    def _release(self) -> None:
        if self._reserved:
            self._allowance.settle(self._reserved, Usage())
            self._reserved = None

    def asked(self) -> None:
        self._history.chats = True
        self._release()  # Or its request could wait for the very room that it holds.

    def answered(self, ask: Ask, reply: Reply) -> None:
        """A request repeats the conversation so far. The calls in a worked example are not the variant's."""
        said = ask.messages
        if self._turns:
            said = said[max((at + 1 for at, each in enumerate(said) if each.get("role") == "assistant"), default=0) :]
        else:
            said = [each for each in said if each.get("role") != "tool" and not each.get("tool_calls")]
        self._turns += [*map(without_images, said), reply.message]

    def ended(self, done: Done, asked_unattributed: bool) -> None:
        self._ended = True
        self._all_seen = self._history.chats and not done.reached_out and not asked_unattributed
        usage = notes.NOT_REPORTED if done.error is not None else done.value.usage
        if isinstance(usage, Usage):
            self._allowance.charge(usage)
            if (spent := Amount.of(usage)) != Amount():
                self._history.dearest = spent.at_least(self._history.dearest or spent)
            self._check_countable(usage)
        elif usage == notes.UNREADABLE or not self._all_seen:
            self._allowance.charge(Usage(unpriced=1))
            if usage == notes.UNREADABLE or (done.reached_out and done.error is None):
                self._check_countable(None)

    def _check_countable(self, reported: Usage | None) -> None:
        try:
            check_countable(self._function, reported, self._allowance.capped)
        except Fatal as fault:
            self._history.uncountable = fault
            raise

    def conclude(self, answer: Returned, trajectory: list[Json]) -> None:
        meter, usage = self._meter, answer.usage
        if isinstance(usage, Usage):
            meter.usage.add(usage)
            if not usage.tokens and usage != Usage():
                meter.unknown["tokens"] = notes.NOT_REPORTED
        elif usage == notes.UNREADABLE or not self._all_seen:
            meter.usage.unpriced += 1
            meter.unknown |= {"cost": usage, "tokens": usage}
        if isinstance(answer.trajectory, list):
            trajectory += [*_calls_left_out(self._turns, answer.trajectory), *answer.trajectory]
            return
        trajectory += self._turns
        if answer.trajectory == notes.UNREADABLE or not (self._turns and self._all_seen):
            meter.unknown["trajectory"] = answer.trajectory


def _calls_left_out(turns: list[Json], reported: list[Json]) -> list[Json]:
    """The tool calls that came through `bakeoff.chat`, and that the variant's own trajectory lacks."""
    known, left_out = [read_call(call) for call in calls_in(reported)], []
    for call in calls_in(turns):
        if read_call(call) in known:
            known.remove(read_call(call))
        else:
            left_out.append(call)
    return [{"role": "assistant", "content": None, "tool_calls": left_out}] if left_out else []
