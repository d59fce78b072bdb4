"""Gives an output its score on each metric."""

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, NamedTuple, Self

from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, Output, Score
from bakeoff_core.reuse import redirected_here
from bakeoff_core.spec.metrics import Metric
from bakeoff_llm.faults import Fatal, Outage, OutOfBudget, Unavailable, VariantError
from bakeoff_runners.answer_cache import AnswerCache, all_of
from bakeoff_runners.checks import builtin, calls, outputs
from bakeoff_runners.checks.selection import NothingExtracted, Selection, Subject, unmeasurable
from bakeoff_runners.context import Context
from bakeoff_runners.text.values import is_blank
from bakeoff_runners.usercode.supervisor import UserCode

if TYPE_CHECKING:
    from bakeoff_runners.judges.client import JudgeClient

MAX_REASON = 50_000
MAX_REPORTED_FIELDS = 64
_ZERO = Score(0.0)
_EMPTY = Score(0.0, "the output is empty")


class _Measure(NamedTuple):
    metric: Metric
    selection: Selection
    plain: builtin.Check | None
    calling: calls.CallingCheck | None  # `fields` has neither, as it gives several scores.
    field_names: dict[tuple[str, ...], str]


class Scorer:
    """Enter it before use: it holds the connections of Judges' tools."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # A variant's own variables also redirect the Judges that score it.
        self._answers = AnswerCache(context.memos, context.run, redirected_here())
        self._benches: dict[str, JudgeClient] = {}
        self._exits = AsyncExitStack()
        # Apart from users' code, which a long computation would stall. No process starts until it is needed.
        self._math_process = UserCode(context.folder, context.models)
        spec = context.spec
        measures = [self._measure(metric) for metric in spec.metrics]
        left_out = {metric.name: unmeasurable(spec, metric) for metric in spec.metrics}
        self._measures_of = {
            name: [each for each in measures if each.metric.measures(name) and name not in left_out[each.metric.name]]
            for name in (variant.name for variant in spec.variants)
        }

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as entered:
            await entered.enter_async_context(self._math_process)
            for bench in self._benches.values():
                await entered.enter_async_context(bench)
            self._exits = entered.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    async def score(
        self, variant: str, case: Case, output: Output, *, repeat: int, baseline: Output | None, is_baseline: bool
    ) -> dict[str, Score]:
        """The metrics that apply. Raises only Fatal and OutOfBudget. Repeats with equal outputs share a verdict.

        It changes the output to what is scored: its thinking is set aside, and an empty one becomes an error.
        """
        measures = [each for each in self._measures_of[variant] if each.selection.applies(case)]
        zero = _ZERO if output.error is not None else _EMPTY
        self._settle(output, case, measures)
        scores: dict[str, Score] = {}
        waiting = []
        for measure in measures:
            metric, selection, plain, calling, _ = measure
            if output.error is not None:
                scores |= self._zeros(measure, case, zero)
                continue
            try:
                subjects, note = _subjects(selection, case, output)
                if plain:
                    scores[metric.name] = _best(list(map(plain, subjects)), note)
                elif calling:
                    waiting.append((metric.name, calling, subjects, note))
                else:
                    assert metric.fields
                    score, by_field = builtin.field_scores(subjects[0], metric.fields.strict)
                    scores |= {metric.name: _best([score], note)} | _named(measure, by_field)
            except NothingExtracted as nothing:
                scores |= self._zeros(measure, case, Score(0.0, f"extract: the output {nothing}", notes.NO_MATCH))
            except Exception as error:
                scores[metric.name] = _missing(error)
        if waiting:
            if baseline:
                self._settle(baseline, case, measures)
            rival = calls.Rival(baseline, is_baseline)
            called = await all_of(_call(check, subjects, note, rival) for _, check, subjects, note in waiting)
            scores.update(zip((name for name, *_ in waiting), called, strict=True))
        return scores

    def _settle(self, output: Output, case: Case, measures: list[_Measure]) -> None:
        outputs.set_thinking_aside(output)
        if output.error is None and is_blank(output.value) and not outputs.ends_in_tool_calls(output):
            readers = [each.selection for each in measures if self._reads_output(each.metric)]
            with_column = [each for each in readers if each.column]
            nothing_is_expected = with_column and all(each.has_no_answer(case) for each in with_column)
            if readers and not nothing_is_expected:
                output.error = outputs.why_empty(output)

    def _reads_output(self, metric: Metric) -> bool:
        if metric.judge:
            return "output" in self._context.judges[metric.judge.name].sees
        return not (metric.tool_calls or metric.latency or metric.cost)

    def _zeros(self, measure: _Measure, case: Case, zero: Score) -> dict[str, Score]:
        """A failed output fails each field too, or the fields' means would look better than the metric's."""
        try:
            paths = measure.selection.expected(case) if measure.metric.fields else ()
        except ValueError:
            paths = ()
        return {measure.metric.name: zero} | _named(measure, dict.fromkeys(paths, _ZERO))

    def _measure(self, metric: Metric) -> _Measure:
        selection = Selection(metric, self._context.spec.dataset.expected)
        if build := builtin.PLAIN.get(metric.kind):
            return _Measure(metric, selection, build(getattr(metric, metric.kind)), None, {})
        return _Measure(metric, selection, None, self._calling_check(metric, selection), {})

    def _calling_check(self, metric: Metric, selection: Selection) -> calls.CallingCheck | None:
        context = self._context
        if metric.similarity:
            return calls.similarity(metric.similarity, context, self._answers)
        if metric.math:
            return calls.equivalence(self._math_process)
        if metric.python:
            return calls.python(metric.python.function, metric.python.config, context)
        if metric.plugin:
            return calls.python(calls.plugin_function(metric.plugin.name), metric.plugin.config, context)
        if metric.judge:
            from bakeoff_runners.judges.client import JudgeClient

            name = metric.judge.name
            if name not in self._benches:
                self._benches[name] = JudgeClient(context.judges[name], context.models, self._answers, context.code)
            question = context.judges[name].question_for(metric)
            examples = context.calibrations[name].examples if name in context.calibrations else {}
            sees_trajectory = "trajectory" in context.judges[name].sees
            return calls.judge(
                self._benches[name], question, selection, examples.get(question.name, []), sees_trajectory
            )
        return None


def _subjects(selection: Selection, case: Case, output: Output) -> tuple[list[Subject], str]:
    """The output against each of its acceptable answers, and a note on how they were read."""
    value, note = selection.noted_part(output.value)
    try:
        answers, are_alternatives = selection.answers(case, value)
    except ValueError as error:
        raise Unavailable(f"The column {selection.column!r} {error}.") from None
    if are_alternatives:
        return [Subject(case, output, value, answer) for answer in answers], note or notes.ANY_OF
    return [Subject(case, output, value, answers[0])], note


def _best(scores: list[Score], note: str) -> Score:
    """Of one output's scores against each acceptable answer. A check's own note comes first, as the gate reads some."""
    if len(scores) == 1 and not note:
        return scores[0]
    best = max(scores, key=lambda score: (score.value or 0, bool(score.note)))
    if best.value != 1:  # An answer that could not be compared might have been the closest.
        best = next((score for score in scores if score.value is None), best)
    others = f" (any of {len(scores)} answers would do)" if best.reason and len(scores) > 1 else ""
    return Score(best.value, best.reason + others, best.note or note)


def _named(measure: _Measure, by_field: dict[tuple[str, ...], Score]) -> dict[str, Score]:
    names = measure.field_names
    for path in by_field:
        if path not in names and len(names) < MAX_REPORTED_FIELDS:
            names[path] = ".".join((measure.metric.name, *path))[:200]
    return {names[path]: score for path, score in by_field.items() if path in names}


async def _call(check: calls.CallingCheck, subjects: list[Subject], note: str, rival: calls.Rival) -> Score:
    try:
        score = _best([await check(subject, rival) for subject in subjects], note)
    except (Fatal, OutOfBudget):
        raise
    except Exception as error:
        return _missing(error)
    return Score(score.value, _bounded(score.reason), score.note)


def _missing(error: Exception) -> Score:
    if isinstance(error, outputs.UnknownTrajectory):
        return error.score
    worded = isinstance(error, Unavailable | VariantError)
    reason = str(error) if worded else f"{type(error).__name__}: {error}"
    return Score(None, _bounded(reason), notes.OUTAGE if isinstance(error, Outage) else "")


def _bounded(reason: str) -> str:
    if len(reason) <= MAX_REASON:
        return reason
    return f"{reason[:MAX_REASON]}… [{len(reason) - MAX_REASON:,} more characters were cut]"
