"""The check that compares embeddings."""

import math
from functools import partial

from bakeoff_core.records.evidence import Score
from bakeoff_core.spec import metrics
from bakeoff_core.spec.base import Json
from bakeoff_llm import Meter
from bakeoff_runners.checks.base import fail, graded
from bakeoff_runners.checks.calls import ModelCheck
from bakeoff_runners.checks.selection import ExpectedForm, Subject
from bakeoff_runners.text.values import as_text, is_blank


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
