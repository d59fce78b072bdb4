"""The checks that call something: an embedding model, a user's function or a Judge."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from bakeoff_core.digests import digest
from bakeoff_core.errors import suggest
from bakeoff_core.evidence import Output, Score
from bakeoff_core.resources.base import Json
from bakeoff_core.resources.judge import Question
from bakeoff_core.resources.metrics import Similarity
from bakeoff_runners.context import Context
from bakeoff_runners.metrics.checks import as_score, fail, graded
from bakeoff_runners.metrics.selection import NothingExtracted, Selection, Subject
from bakeoff_runners.metrics.spending import Answers
from bakeoff_runners.metrics.values import as_text
from bakeoff_runners.models import Meter
from bakeoff_runners.templates import Template
from bakeoff_runners.usercode import types as user

if TYPE_CHECKING:
    from bakeoff_runners.judges.bench import Bench

PLUGIN_GROUP = "bakeoff.checks"


class Rival(NamedTuple):
    """The baseline's side of a case."""

    output: Output | None
    is_self: bool


CallingCheck = Callable[[Subject, Rival], Awaitable[Score]]


def similarity(given: Similarity, context: Context, answers: Answers) -> CallingCheck:
    settings, source = given.settings(), answers.source(given, given.version)

    async def cosine(texts: list[str]) -> float:
        left, right = await context.models.embed(settings, texts, meter=Meter())
        value = sum(a * b for a, b in zip(left, right, strict=True)) / (math.hypot(*left) * math.hypot(*right))
        if not math.isfinite(value):
            raise ValueError("the embedding holds values that are not numbers")
        return value

    async def check(subject: Subject, _: Rival) -> Score:
        texts = [as_text(subject.value), subject.expected]
        if not texts[0].strip():
            return fail("the output is empty")
        # The cosine is kept, not the vectors, which would be most of the store.
        value = 1.0 if texts[0] == texts[1] else await answers.once(digest(source, texts), lambda: cosine(texts))
        return graded(max(value, 0.0), given.at_least, "similarity")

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
        )
        timeout = context.spec.limits.case_timeout
        given = await context.code.apply(function, (sample,), config, meter=Meter(), timeout=timeout)
        return as_score(given.value, given.reason) if isinstance(given, user.Score) else as_score(given)

    return check


def judge(bench: "Bench", question: Question, selection: Selection, examples: list[Json]) -> CallingCheck:
    from bakeoff_runners.judges.prompts import Answer, Exhibit

    ask = Template(question.ask)

    async def check(subject: Subject, rival: Rival) -> Score:
        other = None
        if question.pairwise:
            if rival.is_self:
                return Score(0.5)
            if rival.output is None:
                return Score(None, "The baseline has no output to compare with.")
            with suppress(NothingExtracted):
                if rival.output.error is None:
                    other = Answer.of(rival.output, selection.part(rival.output.value))
            if other is None:
                return Score(1.0, "the baseline failed on this case")
        exhibit = Exhibit(subject.case.inputs, subject.expected, Answer.of(subject.output, subject.value), other)
        ruling = await bench.rule(question, ask.render(subject.case.columns), exhibit, examples)
        return Score(ruling.value, ruling.reason)

    return check
