"""Judges one gate rule. Whatever is unknown counts against passing, and against failing too."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bakeoff_core import stats
from bakeoff_core.planner.layout import Floats, known
from bakeoff_core.planner.state import TOLERATED, TrialState
from bakeoff_core.report.wording import precisely
from bakeoff_core.resources.gate import Rule
from bakeoff_core.resources.metrics import UNBOUNDED, direction
from bakeoff_core.resources.scorecard import RuleResult, Verdict

# Keeps a mean of exactly 0.9 from failing `atLeast: 0.9` by rounding.
_SLACK = 1e-12


class _Undecidable(Exception):
    pass


@dataclass(frozen=True)
class _Evidence:
    """A quantity, its bounds, and the threshold that it must be above (sign 1) or below (sign -1)."""

    value: float
    low: float
    high: float
    threshold: float
    sign: int
    units_needed: int | None = None

    @property
    def verdict(self) -> Verdict:
        worst, best = sorted(self.sign * (bound - self.threshold) for bound in (self.low, self.high))
        return "Passed" if worst >= -_SLACK else "Failed" if best < -_SLACK else "Inconclusive"


def describe(rule: Rule) -> str:
    subject = rule.metric if rule.statistic == "mean" else f"{rule.statistic} {rule.metric}"
    amount = rule.limit if isinstance(rule.limit, str) else precisely(rule.metric, rule.limit, figures=15)
    if not rule.relative:
        return f"{subject} {'at least' if rule.at_most is None else 'at most'} {amount}"
    if rule.max_regression is None:
        return f"{subject} better than the baseline by at least {amount}"
    return f"{subject} no worse than the baseline by more than {amount}"


def judge(rule: Rule, candidate: TrialState, baseline: TrialState | None, cases: range, alpha: float) -> RuleResult:
    try:
        evidence = (
            _relative(rule, candidate, baseline, cases, alpha)
            if rule.relative
            else _absolute(rule, candidate, cases, alpha)
        )
    except _Undecidable as cause:
        return undecided(rule, str(cause))
    verdict = evidence.verdict
    subject = "The difference from the baseline" if rule.relative else f"The {rule.statistic}"
    value, low, high, threshold = (
        precisely(rule.metric, round(each, 12))
        for each in (evidence.value, evidence.low, evidence.high, evidence.threshold)
    )
    side = "at least" if evidence.sign > 0 else "at most"
    message = f"{subject} is {value} (bounds {low} to {high}), and must be {side} {threshold}."
    needed = None
    if verdict == "Inconclusive":
        if candidate.tally.missing or (rule.relative and baseline and baseline.tally.missing):
            message += " Missing results count against passing."
        if candidate.tally.errors and rule.at_most is not None and rule.metric != "errors":
            message += " Failed outputs count against passing."
        if evidence.units_needed:
            layout, units = candidate.tally.layout, len(known(candidate.tally.by_unit(rule.metric, cases)))
            count, what = (layout.repeats, "repeats") if layout.size == 1 else (len(cases), "cases")
            needed = math.ceil(max(evidence.units_needed, units + 1) * count / units)
            message += f" About {needed:,} {what} would decide; there are {count:,}."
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


def undecided(rule: Rule, cause: str) -> RuleResult:
    return RuleResult(rule=describe(rule), verdict="Inconclusive", message=cause)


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


def finite(bound: float) -> float | None:
    return bound if math.isfinite(bound) else None


def _share(rule: Rule) -> float:
    return float(rule.statistic[1:]) / 100


def _span(rule: Rule, trial: TrialState, cases: range) -> tuple[Floats, Floats]:
    """The lowest and the highest that each output's value can be, given what is unknown."""
    tally, metric = trial.tally, rule.metric
    values, errors = tally.by_slot(metric, cases), tally.by_slot("errors", cases, missing=1)
    if not len(measured := known(values)):
        cause = "its price is unknown; set `price`" if metric == "cost" else "no case has it"
        raise _Undecidable(f"{trial.name} has no {metric}: {cause}.")
    if metric not in UNBOUNDED:
        low, high = (tally.by_slot(metric, cases, missing=fill) for fill in (0, 1))
        # A failed output scores 0, which is no merit under a rule that wants the score low.
        return low, high if rule.at_most is None else np.where((errors == 1) & ~np.isnan(high), 1, high)
    # A case that failed is often quick and cheap, which is no merit. So it is as unknown as one that was lost.
    unknown = (errors == 1) | (np.isnan(values) & ~np.isnan(errors))
    if unknown.sum() > TOLERATED * len(known(errors)):
        raise _Undecidable(
            f"{trial.name} has no {metric} that counts for {unknown.sum():,} outputs, which failed or lack it."
        )
    return np.where(unknown, 0, values), np.where(unknown, measured.max(), values)


def _unit_span(rule: Rule, trial: TrialState, cases: range) -> tuple[Floats, Floats]:
    low, high = (trial.tally.layout.by_unit(end, cases) for end in _span(rule, trial, cases))
    return low, high


def _mean(
    lowest: Floats, highest: Floats, alpha: float, limits: tuple[float, float], threshold: float, sign: int
) -> _Evidence:
    lowest, highest = known(lowest), known(highest)
    if not len(lowest):
        raise _Undecidable("The candidate and the baseline have no case in common.")

    def interval(values: Floats) -> stats.Interval:
        if alpha >= 0.5 or math.isfinite(limits[0]):
            return stats.bounded_interval(values, alpha, lowest=limits[0], highest=limits[1])
        return stats.unbounded_interval(values, alpha)

    below = interval(lowest)
    above = below if np.array_equal(lowest, highest) else interval(highest)
    evidence = _Evidence((below if sign > 0 else above).mean, below.low, above.high, threshold, sign)
    if evidence.verdict != "Inconclusive":
        return evidence
    needed = stats.cases_to_decide(
        lowest if sign > 0 else highest, threshold, alpha, lowest=limits[0], highest=limits[1]
    )
    return replace(evidence, units_needed=needed)


def _percentile(rule: Rule, trial: TrialState, cases: range, alpha: float) -> tuple[float, float, float]:
    """Of single outputs, as a unit's mean would hide its slow ones. The bounds are only as sure as the units allow."""
    share = _share(rule)
    lowest, highest = _span(rule, trial, cases)
    units = trial.tally.layout.effective_units(lowest, cases)
    lowest, highest = np.sort(known(lowest)), np.sort(known(highest))
    value = float(np.quantile(highest, share))
    if alpha >= 0.5:
        return value, float(np.quantile(lowest, share)), value
    # Cut into as many parts as there are units, each stands for its least value below and its greatest above.
    starts = np.arange(units) * len(lowest) // units
    low = stats.percentile_interval(lowest[starts], share, alpha).low
    high = stats.percentile_interval(highest[-1 - starts], share, alpha).high
    return value, max(low, 0), high


def _absolute(rule: Rule, trial: TrialState, cases: range, alpha: float) -> _Evidence:
    threshold, sign = float(rule.limit), 1 if rule.at_most is None else -1
    if rule.statistic != "mean":
        evidence = _Evidence(*_percentile(rule, trial, cases, alpha), threshold, sign)
        if evidence.verdict != "Inconclusive":
            return evidence
        # A p95 is within a limit when 95% of the outputs are, and that share is a mean.
        within = known(_span(rule, trial, cases)[1]) <= threshold
        return replace(evidence, units_needed=stats.cases_to_decide(within, _share(rule), alpha))
    limits = (-math.inf, math.inf) if rule.metric in UNBOUNDED else (0.0, 1.0)
    return _mean(*_unit_span(rule, trial, cases), alpha, limits, threshold, sign)


def _relative(rule: Rule, candidate: TrialState, baseline: TrialState | None, cases: range, alpha: float) -> _Evidence:
    """Bounds `candidate - scale * baseline`, so that a relative margin carries the baseline's own uncertainty."""
    if flaw := flaw_of(baseline, candidate, cases):
        raise _Undecidable(flaw)
    assert baseline
    sign, margin = direction(rule.metric), rule.limit
    toward = sign if rule.max_regression is None else -sign
    scale, threshold = (
        (max(1 + toward * float(margin[:-1]) / 100, 0), 0.0) if isinstance(margin, str) else (1, toward * margin)
    )
    if rule.statistic != "mean":
        each = alpha if alpha >= 0.5 else alpha / 2
        ours, theirs = _percentile(rule, candidate, cases, each), _percentile(rule, baseline, cases, each)
        reference = theirs[0]
        scaled = [scale * value if scale else 0 for value in theirs]
        evidence = _Evidence(ours[0] - scaled[0], ours[1] - scaled[2], ours[2] - scaled[1], threshold, sign)
    else:
        (our_low, our_high), (their_low, their_high) = (_unit_span(rule, t, cases) for t in (candidate, baseline))
        limits = (-math.inf, math.inf) if rule.metric in UNBOUNDED else (-scale, 1.0)
        evidence = _mean(our_low - scale * their_high, our_high - scale * their_low, alpha, limits, threshold, sign)
        reference = baseline.mean(rule.metric, cases)
    if isinstance(margin, str) and rule.min_improvement is not None and reference == 0 and scale != 1:
        raise _Undecidable(f"The baseline's {rule.metric} is 0, so no share of it is an improvement.")
    # Shown as a plain difference, against the margin in the metric's own units.
    shift = (scale - 1) * reference
    value, low, high = (each + shift for each in (evidence.value, evidence.low, evidence.high))
    return _Evidence(value, low, high, threshold + shift, sign, evidence.units_needed)
