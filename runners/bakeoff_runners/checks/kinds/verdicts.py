"""The check that asks a Judge, whether that is a resource of its own or is written in the metric."""

from collections.abc import Collection, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.records.evidence import Case, Score
from bakeoff_core.spec import JudgeSpec, Variant, metrics
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.judge import JudgeQuestion, questions_asked
from bakeoff_core.spec.resolve import possible_variants
from bakeoff_llm import check_model
from bakeoff_llm.faults import Unavailable
from bakeoff_runners.checks.calls import Connections, ModelCheck
from bakeoff_runners.checks.selection import ExpectedForm, Subject
from bakeoff_runners.context import Context
from bakeoff_runners.judges import prompts
from bakeoff_runners.judges.context import ContextSource, is_empty
from bakeoff_runners.judges.prompts import Answer, Exhibit
from bakeoff_runners.templates import Template, check_template
from bakeoff_runners.text.paths import compile_path
from bakeoff_runners.text.values import as_text
from bakeoff_runners.usercode.sources import check_function


class VerdictCheck(ModelCheck[metrics.JudgeCheck], kind="judge"):
    role = "judge"

    def prepare(self) -> None:
        if self.settings.name is None or self.settings.name in self.judges:
            question = self._asked.question
            self.reply_tokens = prompts.reply_tokens(question)
            self.expects = ExpectedForm(as_text) if question.preset == "correct" else None

    @cached_property
    def _asked(self) -> JudgeQuestion:
        return questions_asked([self.metric], self.judges)[self.metric.name]

    @cached_property
    def _ask(self) -> Template:
        return Template(self._asked.question.wording)

    @cached_property
    def _context(self) -> ContextSource | None:
        name = self._asked.question.context
        return ContextSource(name) if name else None

    @property
    def _examples(self) -> list[Json]:
        calibration = self.calibrations.get(self._asked.judge_name)
        return calibration.examples.get(self._asked.question.name, []) if calibration else []

    @property
    def model(self) -> JudgeSpec:
        return self._asked.judge

    @property
    def label(self) -> str:
        return f"Judge {self.settings.name or self.settings.model}"

    @cached_property
    def pairwise(self) -> bool:
        return self._asked.question.pairwise

    @cached_property
    def reads(self) -> Collection[metrics.Evidence]:
        return [each for each in ("output", "trajectory") if each in self.model.sees]

    @property
    def _where_asked(self) -> str:
        return f"{self.label}: spec.questions.{self._asked.question.name}" if self.settings.name else self.where

    def validate(self, columns: Collection[str], folder: Path) -> None:
        where = f"{self.label}: spec" if self.settings.name else self.where
        check_template(self._asked.question.wording, f"{self._where_asked}.ask", columns)
        check_model(self.model, self.spec.budget, where)
        for tool in self.model.tools:
            if tool.python:
                check_function(tool.python, f"{where}.tools", folder)
        if self._context and self._context.name not in columns:
            self._validate_path(self._context, columns)

    def _validate_path(self, context: ContextSource, columns: Collection[str]) -> None:
        no_column = f"{self._where_asked}.context: the dataset has no column {context.name!r}"
        hint = suggest(context.name, columns)
        try:
            compile_path(context.name)
        except ValueError:
            raise InvalidInput(f"{no_column}, and that is no JMESPath into an output. {hint}") from None
        if self.metric.extract and self.metric.extract.path:
            return
        if not context.fields:
            raise InvalidInput(
                f"{no_column}. With such a path, name the answer's part of the output in `extract.path`."
            )
        for variant in possible_variants(self.spec):
            if self.metric.measures(variant.name) and _gives_only_text(variant):
                raise InvalidInput(
                    f"{no_column}, and {variant.name} gives text, which has no such part. {hint} "
                    "If that text is JSON, name the answer's part of it in `extract.path`."
                )

    def validate_case(self, case: Case) -> None:
        self._ask.render(case.columns)

    def validate_cases(self, cases: Sequence[Case]) -> None:
        if (context := self._context) is None:
            return
        if context.name in cases[0].columns:
            if all(is_empty(case.columns[context.name]) for case in cases):
                raise InvalidInput(f"{self._where_asked}.context: {context.name!r} is empty in every case. Fill it in.")
            return
        for variant in self.spec.variants:
            column = variant.facts.output_columns.get("column") if self.metric.measures(variant.name) else None
            if column and all(context.find({}, case.columns.get(column)) is None for case in cases):
                raise InvalidInput(
                    f"{self._where_asked}.context: {context.name!r} is no column, and no part of any output of "
                    f"{variant.name}. {suggest(context.name, cases[0].columns)}"
                )

    async def open(self, context: Context, connections: Connections) -> None:
        from bakeoff_runners.judges.client import JudgeClient

        build = partial(JudgeClient, self.model, context.models, connections.answers, context.code)
        self._client = await connections.shared(f"Judge {self._asked.judge_name}", build)

    def requests(self, subject: Subject) -> list[list[Json]]:
        ask = self._ask.render(subject.case.columns)
        return prompts.requests(self.model, self._asked.question, ask, self.exhibit(subject), self._examples)

    def needs_call(self, subject: Subject) -> bool:
        exhibit = self.exhibit(subject)
        if prompts.fails_unasked(self._asked.question, exhibit) or (self._context and exhibit.context is None):
            return False
        return not prompts.are_the_same(prompts.in_each_order(self.model, exhibit))

    async def score(self, subject: Subject) -> Score:
        ask, exhibit = self._ask.render(subject.case.columns), self.exhibit(subject)
        if self._context and exhibit.context is None:
            raise Unavailable(f"`context`: {self._context.name!r} is no column, and no part of this output.")
        verdict = await self._client.ask(self._asked.question, ask, exhibit, self._examples)
        return Score(verdict.value, verdict.reason, verdict.note)

    def exhibit(self, subject: Subject) -> Exhibit:
        expected = subject.expected if self._asked.question.sees_expected else None
        other = self._answer(subject.baseline) if subject.baseline else None
        return Exhibit(subject.case.inputs, expected, self._answer(subject), other, self._context_of(subject))

    def _answer(self, subject: Subject) -> Answer:
        output, context = subject.output, self._context
        replies = self.selection.replies(subject)
        if context and context.name not in subject.case.columns:
            replies = list(map(context.answer_in, replies))
        if not output.conversation:
            shown = {"text": subject.words, "tool_calls": replies[0]} if subject.words else replies[0]
            return Answer.of(output, shown)
        parts = iter(replies)
        turns = [
            said | {"content": next(parts)} if said["role"] == "assistant" else said for said in output.conversation
        ]
        return Answer.of(output, turns)

    def _context_of(self, subject: Subject) -> Any:
        """In a conversation, any of the replies may bring some."""
        if (context := self._context) is None:
            return None
        found: list[Any] = []
        for reply in subject.output.replies:
            if (more := context.find(subject.case.columns, reply)) is not None and more not in found:
                found.append(more)
        return found if len(found) > 1 else next(iter(found), None)


def _gives_only_text(variant: Variant) -> bool:
    if chat := variant.chat:
        return chat.response_schema is None and "response_format" not in chat.extra
    return variant.team is not None
