"""The `python` variant."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from bakeoff_core.digests import digest
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, Usage
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.variants import Python
from bakeoff_llm import Meter
from bakeoff_llm.faults import Fatal, VariantError
from bakeoff_runners.context import Context
from bakeoff_runners.forecasting import Span, Use
from bakeoff_runners.tools import read_call
from bakeoff_runners.usercode.sources import importable_name, registered
from bakeoff_runners.usercode.spending import Account, Chat
from bakeoff_runners.usercode.supervisor import Target
from bakeoff_runners.usercode.trajectories import calls_in
from bakeoff_runners.usercode.values import Returned
from bakeoff_runners.variants.base import KindRunner
from bakeoff_runners.variants.sizing import CaseSizer
from bakeoff_runners.variants.turn import Answerer, without_images

if TYPE_CHECKING:
    from bakeoff_runners.seen.calls import CaseCalls


class PythonRunner(KindRunner[Python]):
    def open(self, python: Python, context: Context, stack: AsyncExitStack, examples: Sequence[Case]) -> Answerer:
        return PythonVariant(python, context)

    async def forecast(self, python: Python, sizer: CaseSizer, examples: Sequence[Case]) -> Span:
        span = await super().forecast(python, sizer, examples)
        return Span(Use(), span.high, span.worst) if sizer.may_reuse_calls else span


class PythonVariant:
    def __init__(self, python: Python, context: Context) -> None:
        from bakeoff_runners.seen.calls import SeenCalls  # Most runs have no user code.

        function, self._seen = _function(python, context), SeenCalls(context)
        rewrite = self._seen.variant.rewrite
        self._target = Target(function, digest(function, python.config, rewrite and rewrite.filled()))
        context.code.untied[self._target.group] = self._seen
        self._config, self._code = python.config, context.code
        self._after_case: tuple[Json, ...] | None = None

    async def __call__(self, case: Case, meter: Meter, trajectory: list[Json]) -> Any:
        if self._after_case is None:
            self._after_case = await self._arguments_after_case(meter)
        calls, timeout = self._seen.of_case(case, meter), self._code.models.allowance.case_timeout
        account = self._code.account(self._target, meter, calls)
        attempt = partial(self._code.run, self._target, (case.inputs, *self._after_case), {}, meter, timeout, account)
        try:
            answer: Returned = await calls.run(attempt, lambda: account.went_out)
        except VariantError:
            self._conclude(Returned(None, notes.NOT_REPORTED, notes.NOT_REPORTED), account, calls, meter, trajectory)
            raise
        variant = self._seen.variant
        if account.called_model_unseen and variant.rewrite and not variant.rewrite.only:
            raise Fatal(
                Reason.INVALID_SPEC,
                f"The `rewrite` of {variant.name} cannot reach one of the app's calls to a model, as it is not sent "
                "through httpx, aiohttp or requests. Change the client, or name the model to replace in `only`.",
            )
        self._conclude(answer, account, calls, meter, trajectory)
        meter.measures |= answer.measures
        return answer.output

    def _conclude(
        self, answer: Returned, account: Account, calls: "CaseCalls", meter: Meter, trajectory: list[Json]
    ) -> None:
        calls.record()
        if isinstance(answer.usage, Usage):
            if not answer.usage.tokens and answer.usage != Usage() and not (meter.calls and account.all_seen):
                meter.unknown["tokens"] = notes.NOT_REPORTED
        elif not account.all_seen and "cost" not in meter.unknown:
            account.leave_cost_unknown(answer.usage)
            self._code.models.allowance.charge(Usage(unpriced=1))
        for chats in account.chats[:-1]:  # What an abandoned attempt did has been done.
            trajectory += _turns(chats, [])
        chats = account.chats[-1] if account.chats else []
        turns = _turns(chats, calls.turns) if chats or calls.any_seen else []
        if isinstance(answer.trajectory, list):
            trajectory += [*_calls_left_out(turns, answer.trajectory), *answer.trajectory]
            if meter.unknown.get("trajectory") == notes.UNREADABLE_CALL:
                del meter.unknown["trajectory"]
        else:
            trajectory += turns
            # What a tool does while a model waits for its result hides none of the app's own steps.
            all_steps_seen = account.all_seen or 0 < account.unseen == calls.unseen_in_tools
            has_seen_steps = calls.any_seen or (turns and answer.trajectory != notes.UNREADABLE)
            if not (has_seen_steps and all_steps_seen):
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


def _turns(chats: list[Chat], seen: list[tuple[float, list[Json]]]) -> list[Json]:
    """Of the calls through `bakeoff.chat` and of the seen ones, in the order of their replies."""
    turns: list[Json] = []
    calls: list[Chat | tuple[float, list[Json]]] = [*chats, *seen]
    for call in sorted(calls, key=itemgetter(0)):
        if not isinstance(call, Chat):
            turns += call[1]
            continue
        _, ask, reply = call
        said = ask.messages
        if turns:  # A request repeats the conversation so far.
            replies = [at for at, each in enumerate(said) if each.get("role") == "assistant"]
            said = said[replies[-1] + 1 :] if replies else said
        else:  # The calls in a worked example are not the variant's.
            said = [each for each in said if each.get("role") != "tool" and not each.get("tool_calls")]
        turns += [*map(without_images, said), reply.message]
    return turns


def _calls_left_out(turns: list[Json], reported: list[Json]) -> list[Json]:
    """The tool calls that models were seen to make, and that the variant's own trajectory lacks."""
    known, left_out = [read_call(call) for call in calls_in(reported)], []
    for call in calls_in(turns):
        if read_call(call) in known:
            known.remove(read_call(call))
        else:
            left_out.append(call)
    return [{"role": "assistant", "content": None, "tool_calls": left_out}] if left_out else []
