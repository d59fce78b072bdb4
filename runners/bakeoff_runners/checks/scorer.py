"""Gives an output its score on each metric."""

from contextlib import AsyncExitStack
from typing import Any, Self

from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Case, Output, Score
from bakeoff_llm.faults import Fatal, Outage, OutOfBudget, Unavailable, VariantError
from bakeoff_runners.answer_cache import all_of
from bakeoff_runners.checks import outputs
from bakeoff_runners.checks.base import Check, PlainCheck, best
from bakeoff_runners.checks.calls import CallingCheck, Connections
from bakeoff_runners.checks.kinds import checks_of
from bakeoff_runners.checks.selection import NothingExtracted, Subject
from bakeoff_runners.checks.validation import unmeasurable
from bakeoff_runners.context import Context
from bakeoff_runners.text.values import is_blank

MAX_REASON = 50_000
_ZERO = Score(0.0)
_EMPTY = Score(0.0, "the output is empty")


class Scorer:
    """Enter it before use: it holds the checks' connections."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._checks = checks_of(context.spec, context.judges, context.calibrations)
        self._checks_of: dict[str, list[Check[Any]]] = {variant.name: [] for variant in context.spec.variants}
        for check in self._checks:
            check.meet(context.snapshot)
            for name in set(filter(check.metric.measures, self._checks_of)).difference(unmeasurable(check)):
                self._checks_of[name].append(check)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            connections = Connections(self._context, exits)
            for check in self._checks:
                if isinstance(check, CallingCheck):
                    await check.open(self._context, connections)
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    async def score(
        self, variant: str, case: Case, output: Output, *, repeat: int, baseline: Output | None, is_baseline: bool
    ) -> dict[str, Score]:
        """The metrics that apply. Raises only Fatal and OutOfBudget. Repeats with equal outputs share a verdict.

        It changes the output to what is scored: its thinking is set aside, and an empty one becomes an error.
        """
        checks = [check for check in self._checks_of[variant] if check.selection.applies(case)]
        zero = _ZERO if output.error is not None else _EMPTY
        _prepare(output, case, checks)
        scores: dict[str, Score] = {}
        calls = {}
        for check in checks:
            if output.error is not None:
                scores |= check.failed(case, zero)
                continue
            try:
                subjects, note = check.selection.subjects(case, output)
                if isinstance(check, PlainCheck):
                    scores |= check.scores(subjects, note)
                elif isinstance(check, CallingCheck):
                    calls[check.metric.name] = _call(check, subjects, note, baseline, is_baseline)
            except NothingExtracted as nothing:
                scores |= check.failed(case, Score(0.0, f"extract: the output {nothing}", notes.NO_MATCH))
            except Exception as error:
                scores[check.metric.name] = _missing(error)
        if calls:
            if baseline:
                _prepare(baseline, case, checks)
            scores.update(zip(calls, await all_of(calls.values()), strict=True))
        return scores


def _prepare(output: Output, case: Case, checks: list[Check[Any]]) -> None:
    outputs.set_thinking_aside(output)
    if output.error is None and is_blank(output.value) and not outputs.ends_in_tool_calls(output):
        readers = [check.selection for check in checks if "output" in check.reads]
        with_column = [each for each in readers if each.column]
        nothing_is_expected = with_column and all(each.has_no_answer(case) for each in with_column)
        if (readers and not nothing_is_expected) or any(check.finds_nothing(case, output) for check in checks):
            output.error = outputs.why_empty(output)


async def _call(
    check: CallingCheck[Any], subjects: list[Subject], note: str, baseline: Output | None, is_baseline: bool
) -> Score:
    try:
        score = best([await _call_once(check, subject, baseline, is_baseline) for subject in subjects], note)
    except (Fatal, OutOfBudget):
        raise
    except Exception as error:
        return _missing(error)
    return Score(score.value, _bounded(score.reason), score.note)


async def _call_once(check: CallingCheck[Any], subject: Subject, baseline: Output | None, is_baseline: bool) -> Score:
    if check.pairwise and is_baseline:
        return Score(0.5)
    if "trajectory" in check.reads:
        outputs.require_trajectory(subject.output)
    if not check.pairwise:
        return await check.score(subject)
    if baseline is None:
        return Score(None, "The baseline has no output to compare with.")
    pair = check.selection.paired(subject, baseline)
    if pair is None:
        return Score(1.0, "the baseline failed on this case")
    if "trajectory" in check.reads:
        outputs.require_trajectory(baseline)
    return await check.score(pair)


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
