"""The bounds of a rule on an F1, or on one class. Whatever is unknown counts against passing, and against failing."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bakeoff_core.analysis import classes
from bakeoff_core.analysis.bounds import Bounds, Undecidable, ValueRange, as_plain_difference, margin_of
from bakeoff_core.analysis.layout import Flags, Layout
from bakeoff_core.analysis.state import TrialState
from bakeoff_core.errors import suggest
from bakeoff_core.spec.gate import Rule, matching
from bakeoff_core.spec.reasons import GateVerdict
from bakeoff_core.stats.classification import Figure, Predictions


class _Range(NamedTuple):
    """A Trial's predictions as they are known, and at their worst and their best."""

    known: Predictions
    worst: Predictions
    best: Predictions


def statistic_of(rule: Rule) -> str:
    return "F1" if rule.statistic in ("mean", "f1") else rule.statistic


def cases_of(rule: Rule, span: ValueRange) -> int:
    """How many of the cases that take part have the rule's class."""
    truth = span.layout.classes[rule.metric].truth[span.cases.start : span.cases.stop]
    return int(((truth == _figure(rule, span.layout).of) & ~np.isnan(span.layout.by_case(span.lowest))).sum())


def bounds(
    rule: Rule, candidate: TrialState, baseline: TrialState | None, cases: range, counted: Flags | None, alpha: float
) -> Bounds:
    figure = _figure(rule, candidate.tally.layout)
    trials = [candidate, baseline] if rule.relative and baseline else [candidate]
    slots = np.all([~np.isnan(trial.tally.by_slot(rule.metric, cases, missing=0)) for trial in trials], axis=0)
    ranges = [_range(rule, figure, trial, cases, slots if counted is None else slots & counted) for trial in trials]
    ours, theirs = ranges[0], ranges[-1]
    if not rule.relative:
        below, above = figure.interval(ours.worst, alpha), figure.interval(ours.best, alpha)
        value, sign = (below.mean, 1) if rule.at_most is None else (above.mean, -1)
        return _sized(Bounds(value, below.low, above.high, float(rule.limit), sign), ours.known)
    scale, threshold = margin_of(rule)
    below, above = figure.gap(ours.worst, theirs.best, alpha, scale), figure.gap(ours.best, theirs.worst, alpha, scale)
    evidence = _sized(Bounds(below.mean, below.low, above.high, threshold, 1), ours.known)
    return as_plain_difference(rule, evidence, scale, figure.value(theirs.known))


def _figure(rule: Rule, layout: Layout) -> Figure:
    known = layout.classes[rule.metric]
    if rule.class_ is None:
        return Figure("f1", known.average)
    if (name := matching(rule.class_, known.names)) is None:
        raise Undecidable(f"{rule.metric} has no such class. {suggest(str(rule.class_), known.names)}")
    statistic = rule.statistic
    return Figure(
        "precision" if statistic == "precision" else "recall" if statistic == "recall" else "f1", known.numbers[name]
    )


def _range(rule: Rule, figure: Figure, trial: TrialState, cases: range, slots: Flags) -> _Range:
    found = classes.of_tally(trial.tally, rule.metric, cases)
    slots = slots & (found.truth >= 0)
    known = found.predictions(slots, "units")
    if not slots.any() or (
        isinstance(figure.of, int) and figure.statistic != "precision" and figure.of not in known.truth
    ):
        raise Undecidable(f"None of the cases that are judged has {'a' if rule.class_ is None else 'the'} class.")
    if math.isnan(figure.value(known)):
        raise Undecidable(f"{trial.name} never predicted the class, so it has no precision.")
    lost, failed = ~found.scored[slots], trial.tally.by_slot("errors", cases)[slots] == 1
    # A failed output raises no false alarm, and finds nothing. Neither is a merit, under a rule that would reward it.
    may_be_wrong = lost | failed if figure.statistic == "precision" else lost
    may_be_right = lost if rule.at_most is None else lost | failed
    return _Range(
        known, figure.at_worst(known, may_be_wrong), known.predicting(may_be_right, known.truth[may_be_right])
    )


def _sized(evidence: Bounds, predictions: Predictions) -> Bounds:
    """With about how many units would decide it, as a bound closes in by the square root of their number."""
    gap = evidence.value - evidence.threshold
    if evidence.verdict != GateVerdict.INCONCLUSIVE or abs(gap) < 1e-4:
        return evidence
    reach = evidence.value - (evidence.low if gap > 0 else evidence.high)
    return replace(evidence, units_needed=math.ceil(len(np.unique(predictions.unit)) * (reach / gap) ** 2))
