"""The checks that call something: an embedding model, math-verify, a user's function or a Judge."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from bakeoff_core.errors import suggest
from bakeoff_core.records.evidence import Output, Score
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.judge import Question
from bakeoff_core.spec.metrics import Similarity
from bakeoff_llm import Meter
from bakeoff_llm.faults import FailedAssertion
from bakeoff_runners.answer_cache import AnswerCache
from bakeoff_runners.checks.builtin import PASS, as_score, fail, graded
from bakeoff_runners.checks.outputs import require_trajectory
from bakeoff_runners.checks.selection import NothingExtracted, Selection, Subject
from bakeoff_runners.context import Context
from bakeoff_runners.templates import Template
from bakeoff_runners.text import numerals
from bakeoff_runners.text.values import as_text, folded, quoted
from bakeoff_runners.usercode import types as user
from bakeoff_runners.usercode.supervisor import UserCode

if TYPE_CHECKING:
    from bakeoff_runners.judges.client import JudgeClient

PLUGIN_GROUP = "bakeoff.checks"
MATH_SECONDS = 5.0


class Rival(NamedTuple):
    """The baseline's side of a case."""

    output: Output | None
    is_self: bool


CallingCheck = Callable[[Subject, Rival], Awaitable[Score]]


def similarity(given: Similarity, context: Context, answers: AnswerCache) -> CallingCheck:
    settings, source = given.settings(), answers.source(given, given.version)

    async def cosine(texts: list[str], meter: Meter) -> float:
        left, right = await context.models.embed(settings, texts, meter=meter)
        value = sum(a * b for a, b in zip(left, right, strict=True)) / (math.hypot(*left) * math.hypot(*right))
        if not math.isfinite(value):
            raise ValueError("the embedding holds values that are not numbers")
        return value

    async def check(subject: Subject, _: Rival) -> Score:
        texts = [as_text(subject.value), subject.expected]
        if not texts[0].strip():
            return fail("the output is empty")
        # The cosine is kept, not the vectors, which would be most of the store.
        value = 1.0 if texts[0] == texts[1] else await answers.once(source, texts, partial(cosine, texts))
        return graded(max(value, 0.0), given.at_least, "similarity")

    return check


def equivalence(process: UserCode) -> CallingCheck:
    one_at_a_time = asyncio.Lock()  # So that the time limit is each output's own.

    async def equal(output: str, expected: str) -> bool | None:
        got, wanted = folded(output), folded(expected)
        if (number := numerals.alone(wanted)) is not None and (given := numerals.alone(got)) is not None:
            return given == number
        async with one_at_a_time:
            function = "bakeoff_runners.checks.equivalence:equal"
            answer: bool | None = await process.call(function, output, expected, meter=Meter(), timeout=MATH_SECONDS)
            return answer

    async def check(subject: Subject, _: Rival) -> Score:
        output = as_text(subject.value)
        if output.strip() == subject.expected.strip():
            return PASS
        if (right := await equal(output, subject.expected)) is None:
            return Score(None, f"The expected value {quoted(subject.expected)} cannot be read as mathematics.")
        return PASS if right else fail(f"expected {quoted(subject.expected)}")

    return check


def plugin_function(name: str) -> str:
    """The module:name of an entry point. Raises ValueError if nothing offers it."""
    from importlib.metadata import entry_points

    offered = {each.name: f"{each.module}:{each.attr}" for each in entry_points(group=PLUGIN_GROUP)}
    if name not in offered:
        raise ValueError(f"no installed package offers {name!r} under {PLUGIN_GROUP}. {suggest(name, offered)}")
    return offered[name]


def python(function: str, config: Json, context: Context) -> CallingCheck:
    async def check(subject: Subject, _: Rival) -> Score:
        output = subject.output
        sample = user.Sample(
            case=subject.case.columns,
            expected=subject.expected,
            output=subject.value,
            trajectory=output.trajectory,
            usage=output.usage,
            unknown=frozenset(output.unknown),
        )
        meter, timeout = Meter(), context.spec.limits.case_timeout
        try:
            given = await context.code.apply(function, (sample,), config, meter=meter, timeout=timeout)
        except FailedAssertion as failed:
            return fail(str(failed))
        finally:
            context.scoring_reads.update(meter.reads)
        if given is None:
            return Score(None, "The check returned None. If it only asserts, end it with `return True`.")
        return as_score(given.value, given.reason) if isinstance(given, user.Score) else as_score(given)

    return check


def judge(
    bench: "JudgeClient", question: Question, selection: Selection, examples: list[Json], sees_trajectory: bool
) -> CallingCheck:
    from bakeoff_runners.judges.prompts import Answer, Exhibit

    ask = Template(question.ask)

    async def check(subject: Subject, rival: Rival) -> Score:
        if question.pairwise and rival.is_self:
            return Score(0.5)
        if sees_trajectory:
            require_trajectory(subject.output)
        other = None
        if question.pairwise:
            if rival.output is None:
                return Score(None, "The baseline has no output to compare with.")
            with suppress(NothingExtracted):
                if rival.output.error is None:
                    other = Answer.of(rival.output, selection.part(rival.output.value))
            if other is None:
                return Score(1.0, "the baseline failed on this case")
            if sees_trajectory:
                require_trajectory(rival.output)
        exhibit = Exhibit(subject.case.inputs, subject.expected, Answer.of(subject.output, subject.value), other)
        ruling = await bench.rule(question, ask.render(subject.case.columns), exhibit, examples)
        return Score(ruling.value, ruling.reason, ruling.note)

    return check
