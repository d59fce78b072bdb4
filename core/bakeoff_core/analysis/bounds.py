"""The bounds on what a gate rule measures. Whatever is unknown counts against passing, and against failing too."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bakeoff_core.analysis.correction import Correction
from bakeoff_core.analysis.layout import Flags, Floats, Layout, known
from bakeoff_core.analysis.state import TOLERATED, TrialState
from bakeoff_core.records import notes
from bakeoff_core.spec.gate import Rule
from bakeoff_core.spec.metrics import FIRST_TOKEN, UNBOUNDED, is_time
from bakeoff_core.spec.reasons import GateVerdict
from bakeoff_core.spec.scorecard import Verdict
from bakeoff_core.stats.intervals import bounded_interval, percentile_interval
from bakeoff_core.stats.repeats import pass_all_k, pass_at_k
from bakeoff_core.stats.sizing import cases_to_decide

# Keeps a mean of exactly 0.9 from failing `atLeast: 0.9` by rounding.
_SLACK = 1e-12
_UNKNOWN_USAGE = {
    notes.NOT_REPORTED: "its usage was not reported; return it in `bakeoff.Result(usage=...)`, as 0 if it is free",
    notes.UNREADABLE: "its usage could not be read; give it as `input_tokens`, `output_tokens` and `usd`",
    notes.RETRIED: "attempts that failed part-way reported no usage",
    notes.OTHER_THREAD: "a model was called from a thread, task or batch that several cases share, or after its case",
    notes.UNREADABLE_CALL: "a request to the app's provider, or its reply, could not be read",
    notes.UNREAD_TRAFFIC: "the app sent a POST that could not be read, spoke another protocol or started a program",
    notes.ABANDONED_STREAM: "the app stopped reading a stream before its end, where the usage is",
    notes.TIMED_OUT_CALL: "the app stopped waiting for a call to a model, which may still be billed",
    notes.UNFINISHED_CALL: "the app ended with a call to a model still under way",
}


class Undecidable(Exception):
    """Why a rule cannot be judged, and what to do about it."""


class Corrections(NamedTuple):
    """People's labels for each side of a rule, each with its metric's share of the rule's own."""

    candidate: list[tuple[float, Correction]]
    baseline: list[tuple[float, Correction]]


UNCORRECTED = Corrections([], [])


@dataclass(frozen=True)
class Bounds:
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
        if worst >= -_SLACK:
            return GateVerdict.PASSED
        return GateVerdict.FAILED if best < -_SLACK else GateVerdict.INCONCLUSIVE


def _share(rule: Rule) -> float:
    return float(rule.statistic[1:]) / 100


@dataclass(frozen=True)
class ValueRange:
    """A Trial's values by slot, and the lowest and the highest that each can be, given what is unknown."""

    layout: Layout
    cases: range
    values: Floats
    lowest: Floats
    highest: Floats
    is_measure: bool = False
    is_bounded: bool = True  # By 0 and 1.

    @property
    def units(self) -> tuple[Floats, Floats]:
        return self.layout.by_unit(self.lowest, self.cases), self.layout.by_unit(self.highest, self.cases)


def value_range(rule: Rule, trial: TrialState, cases: range, counted: Flags | None) -> ValueRange:
    tally, metric = trial.tally, rule.metric

    def by_slot(name: str, missing: float = math.nan) -> Floats:
        values = tally.by_slot(name, cases, missing)
        return values if counted is None else np.where(counted, values, np.nan)

    values, errors = by_slot(metric), by_slot("errors", missing=1)
    if not len(measured := known(values)):
        raise Undecidable(f"{trial.name} has no {metric}: {_why_unknown(trial, metric)}.")
    if not tally.is_measure(metric):
        low, high = by_slot(metric, missing=0), by_slot(metric, missing=1)
        # A failed output scores 0, which is no merit under a rule that wants the score low.
        high = high if rule.at_most is None else np.where((errors == 1) & ~np.isnan(high), 1, high)
        if rule.tries:
            values, low, high = (_over_tries(rule, tally.layout, each) for each in (values, low, high))
            if not len(known(values)):
                raise Undecidable(f"{trial.name} has no case with {rule.tries} results for {metric}.")
        return ValueRange(tally.layout, cases, values, low, high)
    # A case that failed is often quick and cheap, which is no merit. So it is as unknown as one that was lost.
    unknown = (errors == 1) | (np.isnan(values) & ~np.isnan(errors))
    if unknown.sum() > TOLERATED * len(known(errors)):
        cause = "they failed" if (errors == 1).sum() * 2 > unknown.sum() else _why_unknown(trial, metric)
        raise Undecidable(f"{trial.name} has no {metric} that counts for {unknown.sum():,} outputs: {cause}.")
    # A measure that is only ever 0 or 1 is a rate. One that has been 0 so far may still be 1 on the next case.
    is_rate = metric not in UNBOUNDED and not is_time(metric) and bool(np.isin(measured, (0, 1)).all())
    low = np.where(unknown, min(measured.min(), 0), values)
    high = np.where(unknown, 1 if is_rate else measured.max(), values)
    return ValueRange(tally.layout, cases, values, low, high, is_measure=True, is_bounded=is_rate)


def _over_tries(rule: Rule, layout: Layout, by_slot: Floats) -> Floats:
    """Each case's pass^k or pass@k, in its first slot. A single case's repeats are the units, k at a time."""
    assert rule.tries
    if not np.isin(known(by_slot), (0, 1)).all():
        raise Undecidable(f"{rule.statistic} needs scores that pass or fail, and {rule.metric} has some in between.")
    width = rule.tries if layout.size == 1 else layout.repeats
    rows = by_slot[: len(by_slot) // width * width].reshape(-1, width)
    estimator = pass_all_k if "^" in rule.statistic else pass_at_k
    rates = np.full(len(by_slot), np.nan)
    rates[: rows.size : width] = estimator(np.nansum(rows, axis=1), (~np.isnan(rows)).sum(axis=1), rule.tries)
    return rates


def _why_unknown(trial: TrialState, metric: str) -> str:
    noted = trial.tally.notes
    if not trial.tally.is_measure(metric):
        return "no case has it"
    if metric not in UNBOUNDED:
        if is_time(metric) and any(name == "latency" for name, _ in noted):
            return f"it is a time, and {_why_unknown(trial, 'latency')}"
        source = "set `stream: true`" if metric == FIRST_TOKEN else "return it in `bakeoff.Result(measures=...)`"
        return f"it was not reported; {source}"
    if trial.logged and metric == "latency":
        return "it was not recorded; name a log's times in `latencyColumn`"
    if trial.logged:
        return (
            "it was not recorded; add its model to `prices`, have chat streams set `stream_options.include_usage`, "
            "and for a file set `usageColumn`"
        )
    if metric == "latency":
        if ("latency", notes.CONTENTION) in noted:
            return "its cases waited for one another in the runner; set `limits.concurrency: 1`"
        return "it was not timed"
    for note, cause in _UNKNOWN_USAGE.items():
        if ("cost", note) in noted:
            return cause
    if metric == "cost" and "tokens" in trial.tally.metrics:
        return "its price is unknown; set `price`"
    return "its server reported no usage"


def _mean(
    lowest: Floats, highest: Floats, alpha: float, limits: tuple[float, float], threshold: float, sign: int
) -> Bounds:
    lowest, highest = known(lowest), known(highest)
    if not len(lowest):
        raise Undecidable("The candidate and the baseline have no case in common.")
    least, most = limits
    below = above = bounded_interval(lowest, alpha, lowest=least, highest=most)
    if not np.array_equal(lowest, highest):
        above = bounded_interval(highest, alpha, lowest=least, highest=most)
    evidence = Bounds((below if sign > 0 else above).mean, below.low, above.high, threshold, sign)
    if evidence.verdict != GateVerdict.INCONCLUSIVE:
        return evidence
    needed = cases_to_decide(lowest if sign > 0 else highest, threshold, alpha, lowest=least, highest=most)
    return replace(evidence, units_needed=needed)


def _percentile(rule: Rule, span: ValueRange, alpha: float) -> tuple[float, float, float]:
    """Of single outputs, as a unit's mean would hide its slow ones. The bounds are only as sure as the units allow."""
    share, lowest, highest = _share(rule), span.lowest, span.highest
    units = span.layout.effective_units(lowest, span.cases)
    lowest, highest = np.sort(known(lowest)), np.sort(known(highest))
    value = float(np.quantile(highest, share))
    if alpha >= 0.5:
        return value, float(np.quantile(lowest, share)), value
    # Cut into as many parts as there are units, each stands for its least value below and its greatest above.
    starts = np.arange(units) * len(lowest) // units
    low = percentile_interval(lowest[starts], share, alpha).low
    high = percentile_interval(highest[-1 - starts], share, alpha).high
    return value, low if lowest[0] < 0 else max(low, 0), high


def _corrected(evidence: Bounds, corrections: list[tuple[float, Correction]], alpha: float) -> Bounds:
    """Moves it by each Judge's bias. The labels are a sample of their own, so the margins add as squares."""
    if not corrections:
        return evidence
    value, below, above = evidence.value, evidence.value - evidence.low, evidence.high - evidence.value
    for share, correction in corrections:
        bias = correction.bias(alpha)
        low, high = sorted(share * (end - bias.mean) for end in (bias.low, bias.high))
        value, below, above = value + share * bias.mean, math.hypot(below, low), math.hypot(above, high)
    return Bounds(value, value - below, value + above, evidence.threshold, evidence.sign)


def absolute(rule: Rule, span: ValueRange, alpha: float, corrections: Corrections) -> Bounds:
    threshold, sign = float(rule.limit), 1 if rule.at_most is None else -1
    if rule.is_percentile:
        evidence = Bounds(*_percentile(rule, span, alpha), threshold, sign)
        if evidence.verdict != GateVerdict.INCONCLUSIVE:
            return evidence
        # A p95 is within a limit when 95% of the outputs are, and that share is a mean.
        within = known(span.highest) <= threshold
        return replace(evidence, units_needed=cases_to_decide(within, _share(rule), alpha))
    limits = (0.0, 1.0) if span.is_bounded else (-math.inf, math.inf)
    if sign > 0 and [share for share, _ in corrections.candidate] == [1]:  # The corrected score itself.
        found = corrections.candidate[0][1].interval(alpha)
        return Bounds(found.mean, found.low, found.high, threshold, sign)
    return _corrected(_mean(*span.units, alpha, limits, threshold, sign), corrections.candidate, alpha)


def margin_of(rule: Rule) -> tuple[float, float]:
    """A relative rule as a scale and a threshold for `candidate - scale * baseline`."""
    toward = rule.direction * (1 if rule.max_regression is None else -1)
    if isinstance(rule.limit, str):
        return max(1 + toward * float(rule.limit[:-1]) / 100, 0), 0.0
    return 1, toward * rule.limit


def relative(rule: Rule, candidate: ValueRange, baseline: ValueRange, alpha: float, corrections: Corrections) -> Bounds:
    """Bounds `candidate - scale * baseline`, so that a relative margin carries the baseline's own uncertainty."""
    sign, (scale, threshold) = rule.direction, margin_of(rule)
    if rule.is_percentile:
        each = alpha if alpha >= 0.5 else alpha / 2
        ours, theirs = _percentile(rule, candidate, each), _percentile(rule, baseline, each)
        reference = theirs[0]
        scaled = [scale * value if scale else 0 for value in theirs]
        evidence = Bounds(ours[0] - scaled[0], ours[1] - scaled[2], ours[2] - scaled[1], threshold, sign)
    else:
        (our_low, our_high), (their_low, their_high) = candidate.units, baseline.units
        limits = (-scale, 1.0) if candidate.is_bounded and baseline.is_bounded else (-math.inf, math.inf)
        evidence = _mean(our_low - scale * their_high, our_high - scale * their_low, alpha, limits, threshold, sign)
        against = [(-scale * share, correction) for share, correction in corrections.baseline]
        evidence = _corrected(evidence, [*corrections.candidate, *against], alpha)
        uncorrected = float(known(baseline.layout.by_unit(baseline.values, baseline.cases)).mean())
        reference = uncorrected + sum(share * each.bias(alpha).mean for share, each in corrections.baseline)
    if isinstance(rule.limit, str) and candidate.is_measure and reference < 0:
        raise Undecidable(f"The baseline's {rule.metric} is below 0. Give the margin as a number, not as a share.")
    return as_plain_difference(rule, evidence, scale, reference)


def as_plain_difference(rule: Rule, evidence: Bounds, scale: float, reference: float) -> Bounds:
    """From the baseline's value `reference`, against the margin in the metric's own units."""
    if rule.min_improvement is not None and reference == 0 and scale != 1:
        raise Undecidable(f"The baseline's {rule.metric} is 0, so no share of it is an improvement.")
    shift = (scale - 1) * reference
    value, low, high = (each + shift for each in (evidence.value, evidence.low, evidence.high))
    return Bounds(value, low, high, evidence.threshold + shift, evidence.sign, evidence.units_needed)
