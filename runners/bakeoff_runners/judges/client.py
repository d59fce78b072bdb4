"""Puts a question to a Judge."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from fractions import Fraction
from typing import NamedTuple

from bakeoff_core.records import notes
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.judge import JudgeSpec, Question
from bakeoff_llm import Meter, ModelClient, Reply
from bakeoff_llm.faults import Fatal, Unavailable, VariantError
from bakeoff_runners.answer_cache import AnswerCache, all_of
from bakeoff_runners.judges import claims, prompts
from bakeoff_runners.judges.prompts import Exhibit, Material
from bakeoff_runners.judges.verdicts import JudgeReply, Unreadable, choices, object_schema, parse_verdict, worth
from bakeoff_runners.spans import traced_judge
from bakeoff_runners.text.values import as_text, quoted
from bakeoff_runners.tools import Toolbox, converse
from bakeoff_runners.usercode.supervisor import UserCode

ATTEMPTS = 3
MAX_TOOL_STEPS = 8
_OUTPUT_FIRST = {"A": "output", "B": "other", "tie": "tie"}
_OTHER_FIRST = {"A": "other", "B": "output", "tie": "tie"}


class JudgeVerdict(NamedTuple):
    outcome: str  # One of the question's `scale`.
    value: float
    reason: str
    by_order: tuple[str, ...] = ()  # Pairwise: the outcome with the output shown first, and shown second.
    note: str = ""  # Pairwise: notes.SAME_ANSWER, or notes.ORDER_DECIDED if one position won both times.


class JudgeClient(AbstractAsyncContextManager["JudgeClient"]):
    """One Judge, with its tools connected while it is entered."""

    def __init__(self, judge: JudgeSpec, models: ModelClient, answers: AnswerCache, code: UserCode) -> None:
        self.judge = judge
        self.meter = Meter()  # The usage of all its verdicts.
        self._models, self._answers = models, answers
        self._source = answers.source(judge)
        self._toolbox = Toolbox(judge.tools, code)
        self._takes_schemas = True
        self.ask = traced_judge(models.spans, self._ask_question, judge)

    async def __aexit__(self, *_: object) -> None:
        await self._toolbox.__aexit__()

    async def _ask_question(
        self, question: Question, ask: str, exhibit: Exhibit, examples: Sequence[Json]
    ) -> JudgeVerdict:
        """`ask` is the question as rendered for this case. Raises Unavailable if there is no verdict."""
        if why := prompts.fails_unasked(question, exhibit):
            return JudgeVerdict("no", 0.0, why)
        orders = prompts.in_each_order(self.judge, exhibit)
        if not question.pairwise:
            answer, reason = await self._verdict(question, ask, orders[0], examples)
            if question.counts_claims:
                share = float(Fraction(answer))
                return JudgeVerdict("yes" if share == 1 else "no", share, reason)
            return JudgeVerdict(answer, worth(question, answer), f"{answer}: {reason}")
        if prompts.are_the_same(orders):
            return JudgeVerdict("tie", 0.5, "the two answers are the same", ("tie", "tie"), notes.SAME_ANSWER)
        first, second = await all_of(self._verdict(question, ask, each, examples) for each in orders)
        by_order = _OUTPUT_FIRST[first.answer], _OTHER_FIRST[second.answer]
        value = sum(worth(question, outcome) for outcome in by_order) / 2
        reason = (
            f"Shown as A, verdict {first.answer}: {first.reason}\nShown as B, verdict {second.answer}: {second.reason}"
        )
        winner = "output" if value > 0.5 else "other"
        outcome = "tie" if value == 0.5 else winner
        contradicted = first.answer == second.answer != "tie"
        return JudgeVerdict(outcome, value, reason, by_order, notes.ORDER_DECIDED if contradicted else "")

    async def _verdict(self, question: Question, ask: str, shown: Material, examples: Sequence[Json]) -> JudgeReply:
        messages = prompts.messages(self.judge, question, ask, shown, examples)

        async def buy(meter: Meter) -> list[str]:
            try:
                return list(await self._obtain(question, messages, shown.text, meter))
            except VariantError as error:  # The model client takes every caller for a variant.
                raise Unavailable(f"The judge could not answer. {error}") from None
            finally:
                self.meter.usage.add(meter.usage)

        return JudgeReply(*await self._answers.once(self._source, messages, buy))

    async def _obtain(self, question: Question, messages: list[Json], judged: str, meter: Meter) -> JudgeReply:
        if self.judge.tools:
            # Some servers cannot call a tool while they keep to a schema, so that is left for a second try.
            work: list[Json] = []
            reply = await converse(
                self._models,
                self.judge,
                messages,
                self._toolbox,
                meter=meter,
                max_steps=MAX_TOOL_STEPS,
                record=work.append,
            )
            with suppress(Unreadable):
                return _read(question, reply.text, judged)
            so_far = prompts.framed({"notes": as_text(work)})
            messages = prompts.follow_up(messages, question, "(used the tools)", f"Your work so far:\n{so_far}")
        for _ in range(ATTEMPTS):
            reply = await self._chat(messages, _schema(question), meter)
            try:
                return _read(question, reply.text, judged)
            except Unreadable as error:
                fault = "stopped at its token limit" if reply.finish_reason == "length" else str(error)
            # At temperature 0 the same request would fail again. The reply is not repeated: it may quote judged text.
            messages = prompts.follow_up(messages, question, "(an unreadable reply)", f"That reply {fault}. Be brief.")
        fix = " Raise the Judge's `maxTokens`." if reply.finish_reason == "length" else ""
        raise Unavailable(f"No verdict in {ATTEMPTS} tries: the judge's reply {fault}: {quoted(reply.text)}.{fix}")

    async def _chat(self, messages: list[Json], schema: Json, meter: Meter) -> Reply:
        """Some servers, such as DeepSeek's, have no JSON Schema mode. The messages describe the reply too."""
        if self._takes_schemas:
            try:
                return await self._models.chat(self.judge, messages, meter=meter, response_schema=schema)
            except Fatal as fault:
                if fault.reason != "RequestRejected":
                    raise
        reply = await self._models.chat(self.judge, messages, meter=meter)
        self._takes_schemas = False
        return reply


def _schema(question: Question) -> Json:
    if question.counts_claims:
        return claims.SCHEMA
    # The reason comes first, so that the verdict follows from it.
    return object_schema(reason={"type": "string"}, verdict={"type": "string", "enum": list(choices(question))})


def _read(question: Question, reply: str, judged: str) -> JudgeReply:
    if question.counts_claims:
        return claims.parse_claims(reply, judged)
    return parse_verdict(reply, choices(question), judged)
