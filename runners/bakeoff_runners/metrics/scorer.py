"""Gives an output its score on each metric."""

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from bakeoff_core import notes
from bakeoff_core.evidence import Case, Output, Score
from bakeoff_core.resources.metrics import Metric
from bakeoff_core.reuse import redirected_here
from bakeoff_runners.context import Context
from bakeoff_runners.faults import Fatal, Outage, OutOfBudget, Unavailable, VariantError
from bakeoff_runners.metrics import calls, checks
from bakeoff_runners.metrics.selection import NothingExtracted, Selection, Subject, unmeasurable
from bakeoff_runners.metrics.spending import Answers, all_of

if TYPE_CHECKING:
    from bakeoff_runners.judges.bench import Bench

MAX_REASON = 50_000
MAX_REPORTED_FIELDS = 64
_ZERO = Score(0.0)


class _Measure(NamedTuple):
    metric: Metric
    selection: Selection
    plain: checks.Check | None
    calling: calls.CallingCheck | None  # `fields` has neither, as it gives several scores.
    field_names: dict[tuple[str, ...], str]


class Scorer:
    """Enter it before use: it holds the connections of Judges' tools."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # A variant's own variables also redirect the Judges that score it.
        self._answers = Answers(context.memos, context.run, redirected_here())
        self._benches: dict[str, Bench] = {}
        self._exits = AsyncExitStack()
        self._measures = [self._measure(metric) for metric in context.spec.metrics]
        self._left_out = {metric.name: unmeasurable(context.spec, metric) for metric in context.spec.metrics}

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as entered:
            for bench in self._benches.values():
                await entered.enter_async_context(bench)
            self._exits = entered.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    async def score(
        self, variant: str, case: Case, output: Output, *, repeat: int, baseline: Output | None, is_baseline: bool
    ) -> dict[str, Score]:
        """The metrics that apply. Raises only Fatal and OutOfBudget. Repeats with equal outputs share a verdict."""
        scores: dict[str, Score] = {}
        waiting = []
        for measure in self._measures:
            metric, selection, plain, calling, _ = measure
            if not metric.measures(variant) or variant in self._left_out[metric.name] or not selection.applies(case):
                continue
            if output.error is not None:
                scores |= self._zeros(measure, case, _ZERO)
                continue
            try:
                subject = Subject(case, output, selection.part(output.value), _expected(selection, case))
                if plain:
                    scores[metric.name] = plain(subject)
                elif calling:
                    waiting.append((metric.name, calling, subject))
                else:
                    assert metric.fields
                    scores[metric.name], by_field = checks.field_scores(subject, metric.fields.strict)
                    scores |= _named(measure, by_field)
            except NothingExtracted as nothing:
                scores |= self._zeros(measure, case, checks.fail(f"extract: the output {nothing}"))
            except Exception as error:
                scores[metric.name] = _missing(error)
        if waiting:
            rival = calls.Rival(baseline, is_baseline)
            called = await all_of(_call(check, subject, rival) for _, check, subject in waiting)
            scores.update(zip((name for name, _, _ in waiting), called, strict=True))
        return scores

    def _zeros(self, measure: _Measure, case: Case, zero: Score) -> dict[str, Score]:
        """A failed output fails each field too, or the fields' means would look better than the metric's."""
        try:
            paths = measure.selection.expected(case) if measure.metric.fields else ()
        except ValueError:
            paths = ()
        return {measure.metric.name: zero} | _named(measure, dict.fromkeys(paths, _ZERO))

    def _measure(self, metric: Metric) -> _Measure:
        selection = Selection(metric, self._context.spec.dataset.expected)
        if build := checks.PLAIN.get(metric.kind):
            return _Measure(metric, selection, build(getattr(metric, metric.kind)), None, {})
        return _Measure(metric, selection, None, self._calling_check(metric, selection), {})

    def _calling_check(self, metric: Metric, selection: Selection) -> calls.CallingCheck | None:
        context = self._context
        if metric.similarity:
            return calls.similarity(metric.similarity, context, self._answers)
        if metric.python:
            return calls.python(metric.python.function, metric.python.config, context)
        if metric.plugin:
            return calls.python(calls.plugin_function(metric.plugin.name), metric.plugin.config, context)
        if metric.judge:
            from bakeoff_runners.judges.bench import Bench

            name = metric.judge.name
            if name not in self._benches:
                self._benches[name] = Bench(context.judges[name], context.models, self._answers, context.code)
            question = context.judges[name].question_for(metric)
            examples = context.calibrations[name].examples if name in context.calibrations else {}
            return calls.judge(self._benches[name], question, selection, examples.get(question.name, []))
        return None


def _expected(selection: Selection, case: Case) -> Any:
    try:
        return selection.expected(case)
    except ValueError as error:
        raise Unavailable(f"The column {selection.column!r} {error}.") from None


def _named(measure: _Measure, by_field: dict[tuple[str, ...], Score]) -> dict[str, Score]:
    names = measure.field_names
    for path in by_field:
        if path not in names and len(names) < MAX_REPORTED_FIELDS:
            names[path] = ".".join((measure.metric.name, *path))[:200]
    return {names[path]: score for path, score in by_field.items() if path in names}


async def _call(check: calls.CallingCheck, subject: Subject, rival: calls.Rival) -> Score:
    try:
        score = await check(subject, rival)
    except (Fatal, OutOfBudget):
        raise
    except Exception as error:
        return _missing(error)
    return Score(score.value, _bounded(score.reason), score.note)


def _missing(error: Exception) -> Score:
    worded = isinstance(error, Unavailable | VariantError)
    reason = str(error) if worded else f"{type(error).__name__}: {error}"
    return Score(None, _bounded(reason), notes.OUTAGE if isinstance(error, Outage) else "")


def _bounded(reason: str) -> str:
    if len(reason) <= MAX_REASON:
        return reason
    return f"{reason[:MAX_REASON]}… [{len(reason) - MAX_REASON:,} more characters were cut]"
