"""What the metrics that call a model would use: Judges, their calibration, and embeddings."""

import math
from collections.abc import Sequence
from typing import Any

from bakeoff.estimating.history import StoredRuns
from bakeoff_core.analysis.state import RunState
from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Case, Output
from bakeoff_core.spec import JudgeSpec
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import ModelCheckSettings
from bakeoff_llm.faults import Unavailable
from bakeoff_runners.answer_cache import answer_source
from bakeoff_runners.checks import checks_of
from bakeoff_runners.checks.calls import ModelCheck
from bakeoff_runners.checks.selection import NothingExtracted, Subject
from bakeoff_runners.forecasting import TOKENS_A_TOOL_RESULT, RequestSizer, Span, mean, text_of_size, total
from bakeoff_runners.judges import prompts
from bakeoff_runners.judges.client import MAX_TOOL_STEPS
from bakeoff_runners.judges.labels import Labelled


class PaidMetric:
    """A metric whose check calls a model."""

    def __init__(self, check: ModelCheck[Any], run: RunState, history: StoredRuns) -> None:
        assert run.record.snapshot
        self._check, self._history = check, history
        self.metric, self.selection, self.pairwise = check.metric, check.selection, check.pairwise
        self.label, self.kind = f"{check.metric.name} ({check.label})", check.role
        self._source = answer_source(check.model, run.record.number, run.record.snapshot.redirected)
        self._caller = _Caller(check.model, check.reply_tokens)

    def of_new_output(self, sample: Sequence[Case], output: Span) -> Span:
        """For one applicable case. Only the output tokens of `output` count."""
        sides = 2 if self.pairwise else 1
        shown = output.times(sides, sides)
        spans = [
            total(self._caller.call(self._check.messages(request), shown) for request in self._unwritten(case))
            for case in sample
            if self.selection.applies(case)
        ]
        return mean(spans) if spans else self._caller.call([], shown).times(sides, sides)

    def _unwritten(self, case: Case) -> list[Any]:
        """The requests about an output that has no text yet."""
        subjects = [Subject(case, Output(""), "", answer) for answer in self.selection.answers(case)[0]]
        if self.pairwise:
            subjects = [each._replace(baseline=each) for each in subjects]
        return [request for subject in subjects for request in self._check.requests(subject)]

    def of_stored_output(self, case: Case, output: Output, baseline: Output | None) -> dict[str, Span | None]:
        """Each request by its key in the call cache, with None for one whose answer is stored."""
        try:
            subjects, _ = self.selection.subjects(case, output)
        except (NothingExtracted, Unavailable):
            return {}
        if self.pairwise and baseline:
            subjects = list(filter(None, (self.selection.paired(each, baseline) for each in subjects)))
        uses = {}
        for subject in filter(self._check.needs_call, subjects):
            for request in self._check.requests(subject):
                key = self._source.cache_key(request)
                is_stored = self._history.holds(key)
                uses[key] = None if is_stored else self._caller.call(self._check.messages(request), Span())
        return uses


def paid_metrics(run: RunState, history: StoredRuns) -> list[PaidMetric]:
    checks = checks_of(run.spec, run.judges, run.record.definition.calibrations)
    return [PaidMetric(check, run, history) for check in checks if isinstance(check, ModelCheck)]


class _Caller:
    def __init__(self, model: ModelCheckSettings | JudgeSpec, reply_tokens: tuple[int, int]) -> None:
        self._has_tools = isinstance(model, JudgeSpec) and bool(model.tools)
        self._reply_tokens = reply_tokens
        # An embedding has no reply, so even its worst case has an end.
        self._sizer = RequestSizer(model if any(reply_tokens) else model.model_copy(update={"max_tokens": 1}))

    def call(self, messages: list[Json], unseen: Span) -> Span:
        if not self._has_tools:
            return self._sizer.call(messages, self._reply_tokens, unseen)
        tool_results = text_of_size(0, TOKENS_A_TOOL_RESULT * MAX_TOOL_STEPS / 2, math.inf)
        return self._sizer.call(messages, self._reply_tokens, tool_results + unseen).times(1, MAX_TOOL_STEPS + 1)


def calibration(judge: JudgeSpec, labels: Sequence[Labelled]) -> Span:
    lows, highs = zip(*map(prompts.reply_tokens, judge.questions), strict=True)
    caller = _Caller(judge, (min(lows), max(highs)))
    requests = (sent for row in labels for sent in prompts.requests(judge, row.question, row.ask, row.exhibit, []))
    once = total(caller.call(sent, Span()) for sent in {digest(sent): sent for sent in requests}.values())
    return once.times(1, 2 if judge.calibration and judge.calibration.tune else 1)
