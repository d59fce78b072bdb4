"""The `python` variant."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any

from bakeoff_core.digests import digest
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, Usage
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.variants import Python
from bakeoff_llm import Meter, Reply
from bakeoff_llm.faults import Fatal, VariantError
from bakeoff_runners.context import Context
from bakeoff_runners.tools import read_call
from bakeoff_runners.usercode.messages import Ask
from bakeoff_runners.usercode.sources import importable_name, registered
from bakeoff_runners.usercode.spending import Account
from bakeoff_runners.usercode.supervisor import Target
from bakeoff_runners.usercode.trajectories import calls_in
from bakeoff_runners.usercode.values import Returned
from bakeoff_runners.variants.base import KindRunner
from bakeoff_runners.variants.turn import Answerer, without_images


class PythonRunner(KindRunner[Python]):
    def open(self, python: Python, context: Context, stack: AsyncExitStack, examples: Sequence[Case]) -> Answerer:
        return PythonVariant(python, context)


class PythonVariant:
    def __init__(self, python: Python, context: Context) -> None:
        function = _function(python, context)
        self._target = Target(function, digest(function, python.config))
        self._config, self._code = python.config, context.code
        self._after_case: tuple[Json, ...] | None = None

    async def __call__(self, case: Case, meter: Meter, trajectory: list[Json]) -> Any:
        if self._after_case is None:
            self._after_case = await self._arguments_after_case(meter)
        account, timeout = self._code.account(self._target, meter), self._code.models.allowance.case_timeout
        arguments = (case.inputs, *self._after_case)
        try:
            answer: Returned = await self._code.run(self._target, arguments, {}, meter, timeout, account)
        except VariantError:
            self._conclude(Returned(None, notes.NOT_REPORTED, notes.NOT_REPORTED), account, meter, trajectory)
            raise
        self._conclude(answer, account, meter, trajectory)
        return answer.output

    def _conclude(self, answer: Returned, account: Account, meter: Meter, trajectory: list[Json]) -> None:
        if isinstance(answer.usage, Usage):
            if not answer.usage.tokens and answer.usage != Usage():
                meter.unknown["tokens"] = notes.NOT_REPORTED
        elif not account.all_seen and "cost" not in meter.unknown:
            account.leave_cost_unknown(answer.usage)
            self._code.models.allowance.charge(Usage(unpriced=1))
        turns: list[Json] = []
        for chats in account.chats:  # What an abandoned attempt did has been done.
            trajectory += turns
            turns = _turns(chats)
        if isinstance(answer.trajectory, list):
            trajectory += [*_calls_left_out(turns, answer.trajectory), *answer.trajectory]
        else:
            trajectory += turns
            if answer.trajectory == notes.UNREADABLE or not (turns and account.all_seen):
                meter.unknown["trajectory"] = answer.trajectory
        if account.gap:
            meter.unknown["trajectory"] = account.gap

    async def _arguments_after_case(self, meter: Meter) -> tuple[Json, ...]:
        function, group = self._target
        positional = (await self._code.describe(function, meter=meter, group=group)).positional
        if 2 in positional:
            return (self._config,)
        if 1 in positional and not self._config:
            return ()
        raise Fatal(Reason.INVALID_SPEC, f"{function} must take (case, config), or just (case) if it has no config.")


def _function(python: Python, context: Context) -> str:
    """A function that was given as an object leaves this process if it can, when configs would share its module."""
    assert python.function
    spec = context.spec
    has_rivals = len(spec.variants) > 1 or spec.search or spec.variants[0].matrix
    if python.function in registered and python.config and has_rivals:
        return importable_name(registered[python.function], context.folder) or python.function
    return python.function


def _turns(chats: list[tuple[Ask, Reply]]) -> list[Json]:
    turns: list[Json] = []
    for ask, reply in chats:
        said = ask.messages
        if turns:  # A request repeats the conversation so far.
            replies = [at for at, each in enumerate(said) if each.get("role") == "assistant"]
            said = said[replies[-1] + 1 :] if replies else said
        else:  # The calls in a worked example are not the variant's.
            said = [each for each in said if each.get("role") != "tool" and not each.get("tool_calls")]
        turns += [*map(without_images, said), reply.message]
    return turns


def _calls_left_out(turns: list[Json], reported: list[Json]) -> list[Json]:
    """The tool calls that came through `bakeoff.chat`, and that the variant's own trajectory lacks."""
    known, left_out = [read_call(call) for call in calls_in(reported)], []
    for call in calls_in(turns):
        if read_call(call) in known:
            known.remove(read_call(call))
        else:
            left_out.append(call)
    return [{"role": "assistant", "content": None, "tool_calls": left_out}] if left_out else []
