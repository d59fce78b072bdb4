"""The checks that pay a model: embeddings and Judges."""

import math
from collections.abc import Collection
from functools import cached_property, partial
from pathlib import Path

from bakeoff_core.records.evidence import Case, Score
from bakeoff_core.spec import JudgeSpec, metrics
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.judge import Question, questions_asked
from bakeoff_llm import Meter, check_model
from bakeoff_runners.checks.base import fail, graded
from bakeoff_runners.checks.calls import Connections, ModelCheck
from bakeoff_runners.checks.selection import ExpectedForm, Subject
from bakeoff_runners.context import Context
from bakeoff_runners.judges import prompts
from bakeoff_runners.judges.prompts import Answer, Exhibit
from bakeoff_runners.templates import Template, check_template
from bakeoff_runners.text.values import as_text, is_blank
from bakeoff_runners.usercode.sources import check_function


class SimilarityCheck(ModelCheck[metrics.Similarity], kind="similarity"):
    expects = ExpectedForm(as_text, any_of=True)
    role = "embeddings"
    example_model = "an embedding model, such as openai/text-embedding-3-small"
    reply_tokens = (0, 0)

    def requests(self, subject: Subject) -> list[list[str]]:
        return [[as_text(subject.value), subject.expected]]

    def messages(self, request: list[str]) -> list[Json]:
        return [{"content": text} for text in request]

    def needs_call(self, subject: Subject) -> bool:
        return not is_blank(subject.value) and as_text(subject.value) != subject.expected

    async def score(self, subject: Subject) -> Score:
        if is_blank(subject.value):
            return fail("the output is empty")
        [texts] = self.requests(subject)
        # The cosine is kept, not the vectors, which would be most of the store.
        cosine = await self.answer(texts, partial(self._cosine, texts)) if self.needs_call(subject) else 1.0
        return graded(max(cosine, 0.0), self.settings.at_least, "similarity")

    async def _cosine(self, texts: list[str], meter: Meter) -> float:
        left, right = await self.context.models.embed(self.settings.settings(), texts, meter=meter)
        value = sum(a * b for a, b in zip(left, right, strict=True)) / (math.hypot(*left) * math.hypot(*right))
        if not math.isfinite(value):
            raise ValueError("the embedding holds values that are not numbers")
        return value


class VerdictCheck(ModelCheck[metrics.JudgeCheck], kind="judge"):
    role = "judge"
    reply_tokens = prompts.VERDICT_TOKENS

    @cached_property
    def _question(self) -> Question:
        return questions_asked([self.metric], self.judges)[self.metric.name].question

    @cached_property
    def _ask(self) -> Template:
        return Template(self._question.ask)

    @property
    def _examples(self) -> list[Json]:
        calibration = self.calibrations.get(self.settings.name)
        return calibration.examples.get(self._question.name, []) if calibration else []

    @property
    def model(self) -> JudgeSpec:
        return self.judges[self.settings.name]

    @property
    def label(self) -> str:
        return f"Judge {self.settings.name}"

    @cached_property
    def pairwise(self) -> bool:
        return self._question.pairwise

    @cached_property
    def reads(self) -> Collection[metrics.Evidence]:
        return [each for each in ("output", "trajectory") if each in self.model.sees]

    def validate(self, columns: Collection[str], folder: Path) -> None:
        where = f"{self.label}: spec"
        check_template(self._question.ask, f"{where}.questions.{self._question.name}.ask", columns)
        check_model(self.model, self.spec.budget, where)
        for tool in self.model.tools:
            if tool.python:
                check_function(tool.python, f"{where}.tools", folder)

    def validate_case(self, case: Case) -> None:
        self._ask.render(case.columns)

    async def open(self, context: Context, connections: Connections) -> None:
        from bakeoff_runners.judges.client import JudgeClient

        build = partial(JudgeClient, self.model, context.models, connections.answers, context.code)
        self._client = await connections.shared(self.label, build)

    def requests(self, subject: Subject) -> list[list[Json]]:
        ask = self._ask.render(subject.case.columns)
        return prompts.requests(self.model, self._question, ask, _exhibit(subject), self._examples)

    def needs_call(self, subject: Subject) -> bool:
        return not prompts.are_the_same(prompts.in_each_order(self.model, _exhibit(subject)))

    async def score(self, subject: Subject) -> Score:
        ask = self._ask.render(subject.case.columns)
        verdict = await self._client.ask(self._question, ask, _exhibit(subject), self._examples)
        return Score(verdict.value, verdict.reason, verdict.note)


def _exhibit(subject: Subject) -> Exhibit:
    other = Answer.of(subject.baseline.output, subject.baseline.value) if subject.baseline else None
    return Exhibit(subject.case.inputs, subject.expected, Answer.of(subject.output, subject.value), other)
