"""What the metrics that call a model would use: Judges, their calibration, and embeddings."""

import math
from collections.abc import Mapping, Sequence
from typing import cast

from bakeoff.estimating.figures import Span, mean, total
from bakeoff.estimating.history import StoredRuns
from bakeoff.estimating.sizes import TOKENS_A_TOOL_RESULT, RequestSizer, text_of_size
from bakeoff_core.analysis.state import RunState
from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Case, Output
from bakeoff_core.spec import JudgeSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.judge import Question
from bakeoff_core.spec.metrics import Metric
from bakeoff_runners.answer_cache import AnswerCache
from bakeoff_runners.checks.selection import NothingExtracted, Selection
from bakeoff_runners.context import Memos
from bakeoff_runners.judges import prompts
from bakeoff_runners.judges.client import MAX_TOOL_STEPS
from bakeoff_runners.judges.labels import Labelled
from bakeoff_runners.judges.prompts import Answer, Exhibit
from bakeoff_runners.templates import Template
from bakeoff_runners.text.values import as_text

_VERDICT_TOKENS = (20, 120)


class PaidMetric:
    """A metric with a `judge` or a `similarity`."""

    def __init__(self, metric: Metric, run: RunState, history: StoredRuns) -> None:
        assert run.record.snapshot
        self.metric, self._history = metric, history
        self.selection = Selection(metric, run.spec.dataset.expected)
        answers = AnswerCache(
            cast(Memos, None), run.record.number, run.record.snapshot.redirected
        )  # For its keys alone.
        self._question: Question | None = None
        if metric.judge:
            self._judge = judge = run.judges[metric.judge.name]
            self._question = judge.question_for(metric)
            self._ask = Template(self._question.ask)
            calibration = run.record.definition.calibrations.get(metric.judge.name)
            self._examples = calibration.examples.get(self._question.name, []) if calibration else []
            self._caller = RequestSizer(judge)
            self._source = answers.source(judge, judge.version, [tool.filled() for tool in judge.tools])
        else:
            assert metric.similarity
            self._caller = RequestSizer(metric.similarity.model_copy(update={"max_tokens": 1}))
            self._source = answers.source(metric.similarity, metric.similarity.version)

    @property
    def pairwise(self) -> bool:
        return bool(self._question and self._question.pairwise)

    def of_new_output(self, sample: Sequence[Case], output: Span) -> Span:
        """For one applicable case. Only the output tokens of `output` count."""
        shown = output.times(2, 2) if self.pairwise else output
        unwritten = Answer("")
        spans = [
            self._call(self._requests(case, unwritten, unwritten)[0], shown)
            for case in sample
            if self.selection.applies(case)
        ]
        one = mean(spans) if spans else self._call([], shown)
        return one.times(2, 2) if self.pairwise else one

    def of_stored_output(self, case: Case, output: Output, baseline: Output | None) -> dict[str, Span | None]:
        """Each request by its memo's key, with None for one whose answer is stored."""
        try:
            answer = Answer.of(output, self.selection.part(output.value))
            other = Answer.of(baseline, self.selection.part(baseline.value)) if baseline else None
        except NothingExtracted:
            return {}
        requests = self._requests(case, answer, other)
        if self._question is None:
            texts = [each["content"] for each in requests[0]]
            keyed = {} if texts[0] == texts[1] else {self._source.memo_key(texts): requests[0]}
        elif self.pairwise and requests[0] == requests[1]:
            keyed = {}
        else:
            keyed = {self._source.memo_key(messages): messages for messages in requests}
        return {key: None if self._history.holds(key) else self._call(sent, None) for key, sent in keyed.items()}

    def _requests(self, case: Case, answer: Answer, other: Answer | None) -> list[list[Json]]:
        expected = self.selection.expected(case)
        if self._question is None:
            return [[{"content": as_text(answer.output)}, {"content": expected}]]
        exhibit = Exhibit(case.inputs, expected, answer, other if self.pairwise else None)
        return _orders(self._judge, self._question, self._ask.render(case.columns), exhibit, self._examples)

    def _call(self, messages: list[Json], unseen: Span | None) -> Span:
        if self._question is None:
            return self._caller.call(messages, (0, 0), unseen)
        return _verdict(self._judge, self._caller, messages, unseen)


def _orders(
    judge: JudgeSpec, question: Question, ask: str, exhibit: Exhibit, examples: Sequence[Json]
) -> list[list[Json]]:
    exhibits = [exhibit, exhibit.swapped()] if question.pairwise else [exhibit]
    return [prompts.messages(judge, question, ask, prompts.material(judge, each), examples) for each in exhibits]


def _verdict(judge: JudgeSpec, caller: RequestSizer, messages: list[Json], unseen: Span | None) -> Span:
    if not judge.tools:
        return caller.call(messages, _VERDICT_TOKENS, unseen)
    found = text_of_size(0, TOKENS_A_TOOL_RESULT * MAX_TOOL_STEPS / 2, math.inf)
    return caller.call(messages, _VERDICT_TOKENS, found + (unseen or Span())).times(1, MAX_TOOL_STEPS + 1)


def calibration(judge: JudgeSpec, labels: Sequence[Labelled]) -> Span:
    caller = RequestSizer(judge)
    requests: Mapping[str, list[Json]] = {
        digest(sent): sent for row in labels for sent in _orders(judge, row.question, row.ask, row.exhibit, [])
    }
    once = total(_verdict(judge, caller, sent, None) for sent in requests.values())
    return once.times(1, 2 if judge.calibration and judge.calibration.tune else 1)
