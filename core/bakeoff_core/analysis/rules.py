"""Evaluates one gate rule, and puts its evidence into words."""

import math

from bakeoff_core.analysis import class_bounds, slices
from bakeoff_core.analysis.bounds import (
    UNCORRECTED,
    Bounds,
    Corrections,
    Undecidable,
    ValueRange,
    absolute,
    relative,
    value_range,
)
from bakeoff_core.analysis.estimates import finite
from bakeoff_core.analysis.layout import Flags, known
from bakeoff_core.analysis.state import TOLERATED, TrialState
from bakeoff_core.spec.gate import Rule
from bakeoff_core.spec.reasons import GateVerdict
from bakeoff_core.spec.scorecard import RuleResult
from bakeoff_core.wording import count, precisely


def describe(rule: Rule) -> str:
    subject = _subject(rule)
    amount = rule.limit if isinstance(rule.limit, str) else precisely(rule.metric, rule.limit, figures=15)
    if not rule.relative:
        return f"{subject} {'at least' if rule.at_most is None else 'at most'} {amount}"
    if rule.max_regression is None:
        return f"{subject} better than the baseline by at least {amount}"
    return f"{subject} no worse than the baseline by more than {amount}"


def _subject(rule: Rule) -> str:
    subject = rule.metric if rule.statistic == "mean" else f"{rule.statistic} {rule.metric}"
    if rule.class_ is not None:
        subject = f"{class_bounds.statistic_of(rule)} of the class {rule.class_} ({rule.metric})"
    if rule.slice:
        subject += (
            f" where {' and '.join(f'{column} is {slices.named(value)}' for column, value in rule.slice.items())}"
        )
    return subject if rule.each_slice is None else f"{subject} for each {rule.each_slice}"


def evaluate_rule(
    rule: Rule,
    candidate: TrialState,
    baseline: TrialState | None,
    cases: range,
    alpha: float,
    counted: Flags | None = None,
    corrections: Corrections = UNCORRECTED,
    next_alpha: float | None = None,
) -> RuleResult:
    """`counted` says which slots take part, if not all do. `next_alpha` is the level of a try with more cases.

    A relative rule needs a baseline with no `flaw_of`.
    """
    if (rule.columns or rule.tries) and any(corrections):
        # The labels are a sample of all outputs, so they cannot say how the Judge errs on some of them.
        if any(correction.contradicts for side in corrections for _, correction in side):
            return undecided(rule, "People's labels contradict the Judge, and cannot correct this figure. Mend it.")
        corrections = UNCORRECTED

    def on(slots: Flags | None, level: float) -> RuleResult:
        return _evaluate(rule, candidate, baseline, cases, level, slots, corrections, next_alpha)

    return (
        slices.evaluate(rule, describe(rule), candidate, cases, counted, alpha, on)
        if rule.columns
        else on(counted, alpha)
    )


def _evaluate(
    rule: Rule,
    candidate: TrialState,
    baseline: TrialState | None,
    cases: range,
    alpha: float,
    counted: Flags | None,
    corrections: Corrections,
    next_alpha: float | None,
) -> RuleResult:
    is_f1 = rule.metric in candidate.tally.layout.classes and not rule.tries

    def at(level: float) -> Bounds:
        if is_f1:
            return class_bounds.bounds(rule, candidate, baseline, cases, counted, level)
        if not rule.relative:
            return absolute(rule, ours, level, corrections)
        assert baseline
        theirs = value_range(rule, baseline, cases, counted)
        found = relative(rule, ours, theirs, level, corrections)
        if found.verdict == GateVerdict.PASSED and found.sign > 0 and not rule.columns and _all_zero(ours, theirs):
            raise Undecidable(
                f"Both score 0 for {rule.metric} on every case, so matching the baseline proves nothing. "
                "Check that the metric reads the right answer and the right part of the output."
            )
        return found

    try:
        ours = value_range(rule, candidate, cases, counted)
        evidence = at(alpha)
    except Undecidable as cause:
        return undecided(rule, str(cause))
    verdict = evidence.verdict
    statistic = class_bounds.statistic_of(rule) if is_f1 else rule.statistic
    subject = "The difference from the baseline" if rule.relative else f"The {statistic}"
    value, low, high, threshold = (
        precisely(rule.metric, round(each, 12))
        for each in (evidence.value, evidence.low, evidence.high, evidence.threshold)
    )
    side = "at least" if evidence.sign > 0 else "at most"
    message = f"{subject} is {value} (bounds {low} to {high}), and must be {side} {threshold}."
    measured = len(known(candidate.tally.layout.by_case(ours.lowest)))
    if rule.class_ is not None:
        message += f" The class has {count(class_bounds.cases_of(rule, ours), 'case')}."
    elif rule.slice and rule.each_slice is None:
        message += f" The slice has {count(measured, 'case')}."
    elif measured < len(cases) and (counted is None or counted.all()):
        message += f" It is measured on {measured:,} of the {len(cases):,} cases."
    if labels := sum(correction.count for side in corrections for _, correction in side):
        message += f" The Judge's scores are corrected by {labels:,} labels from people."
        message += " More labels would narrow the bounds." if verdict == GateVerdict.INCONCLUSIVE else ""
    needed = None
    if verdict == GateVerdict.INCONCLUSIVE and ours.is_bounded and _asks_for_certainty(rule):
        message += " No number of cases can show that. To demand it of these cases alone, set `gate.confidence: 0.5`."
    elif verdict == GateVerdict.INCONCLUSIVE:
        if candidate.tally.missing or (rule.relative and baseline and baseline.tally.missing):
            message += " Missing results count against passing."
        if candidate.tally.errors and rule.at_most is not None and rule.metric != "errors":
            message += " Failed outputs count against passing."
        if next_alpha and (units_needed := at(next_alpha).units_needed):
            layout, units = candidate.tally.layout, len(known(ours.units[0]))
            size, what = (layout.repeats, "repeats") if layout.size == 1 else (len(cases), "cases")
            needed = math.ceil(max(units_needed, units + 1) * size / units)
            message += f" About {needed:,} {what} would decide; there are {size:,}."
            message += " That allows for the stricter bounds of another try." if next_alpha < alpha else ""
    return RuleResult(
        rule=describe(rule),
        verdict=verdict,
        value=evidence.value,
        low=finite(evidence.low),
        high=finite(evidence.high),
        threshold=evidence.threshold,
        cases_needed=needed,
        message=message,
    )


def _all_zero(*sides: ValueRange) -> bool:
    return not any(known(side.values).any() for side in sides)


def _asks_for_certainty(rule: Rule) -> bool:
    return rule.at_least == 1 or rule.at_most == 0


def undecided(rule: Rule, cause: str) -> RuleResult:
    return RuleResult(rule=describe(rule), verdict=GateVerdict.INCONCLUSIVE, message=cause)


def flaw_of(baseline: TrialState | None, candidate: TrialState, cases: range) -> str | None:
    """Why a comparison with this baseline would prove nothing."""
    if baseline is None or not baseline.finished(cases):
        cause = baseline.record.failure if baseline else None
        return f"The baseline did not finish. {cause or ''}".strip()
    if baseline is candidate:
        return "The candidate is the baseline itself. Name another `baseline` or `candidate`."
    errors = known(baseline.tally.by_slot("errors", cases))
    if errors.sum() > TOLERATED * len(errors):
        return f"The baseline failed on {errors.mean():.0%} of its cases, so matching it proves nothing."
    return None
