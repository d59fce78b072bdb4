"""Rules on a slice of the cases, and on each slice of a column."""

import math
from collections.abc import Callable

import numpy as np

from bakeoff_core import wording
from bakeoff_core.analysis.layout import Flags, Layout
from bakeoff_core.analysis.state import TrialState
from bakeoff_core.spec.gate import Rule, matching
from bakeoff_core.spec.reasons import GateVerdict
from bakeoff_core.spec.scorecard import RuleResult

# Judges the rule on some slots, at a level.
Judge = Callable[[Flags, float], RuleResult]
_WORST_FIRST = (GateVerdict.FAILED, GateVerdict.INCONCLUSIVE, GateVerdict.PASSED)


def named(value: str | int) -> str:
    return wording.clipped(str(value), 60) or "(empty)"


def evaluate(
    rule: Rule, words: str, candidate: TrialState, cases: range, counted: Flags | None, alpha: float, judge: Judge
) -> RuleResult:
    """`words` describes the rule."""
    layout = candidate.tally.layout

    def on(slots: Flags, level: float) -> RuleResult:
        slots = slots[layout.slots(cases)] & (True if counted is None else counted)
        if not slots.any():
            message = "None of the cases that are judged is in the slice."
            return RuleResult(rule=words, verdict=GateVerdict.INCONCLUSIVE, message=message)
        return judge(slots, level)

    chosen = _in_slice(rule, layout)
    each = {} if rule.each_slice is None else _split(layout, rule.each_slice, chosen & ~_inapplicable(rule, candidate))
    return _on_each(rule.each_slice, each, alpha, on) if rule.each_slice and each else on(chosen, alpha)


def smallest_share(rule: Rule, layout: Layout) -> float:
    """Of all cases, the share in the smallest class or slice that the rule judges."""
    chosen = _in_slice(rule, layout)
    parts = [chosen] if rule.each_slice is None else list(_split(layout, rule.each_slice, chosen).values())
    classes = None if rule.tries else layout.classes.get(rule.metric)
    if classes is None:
        return min(float(part.mean()) for part in parts)
    truth = classes.truth.repeat(layout.repeats)
    counts = np.array([np.bincount(truth[part & (truth >= 0)], minlength=len(classes.names)) for part in parts])
    name = None if rule.class_ is None else matching(rule.class_, classes.names)
    judged = counts[counts > 0] if name is None else counts[:, classes.numbers[name]]
    return float(judged.min(initial=len(truth))) / len(truth)


def _in_slice(rule: Rule, layout: Layout) -> Flags:
    """By slot, over the whole run."""
    chosen = np.ones(layout.size * layout.repeats, dtype=bool)
    for column, wanted in rule.slice.items():
        value = matching(wanted, _values(layout, column))
        chosen &= False if value is None else _slots(layout, column, value)
    return chosen


def _split(layout: Layout, column: str, slots: Flags) -> dict[str, Flags]:
    """These slots, by their value of the column."""
    each = {value: slots & _slots(layout, column, value) for value in _values(layout, column)}
    return {value: own for value, own in each.items() if own.any()}


def _values(layout: Layout, column: str) -> list[str]:
    return sorted(value for name, value in layout.slices if name == column)


def _slots(layout: Layout, column: str, value: str) -> Flags:
    inside = np.zeros(layout.size, dtype=bool)
    inside[layout.slices[column, value]] = True
    return inside.repeat(layout.repeats)


def _inapplicable(rule: Rule, candidate: TrialState) -> Flags:
    """The slots that `when` keeps from the metric. An unknown cost or time is not one of them."""
    tally, everything = candidate.tally, range(candidate.tally.layout.size)
    scored = ~np.isnan(tally.by_slot("errors", everything))
    left_out: Flags = scored & np.isnan(tally.by_slot(rule.metric, everything, missing=0))
    return left_out & (not tally.is_measure(rule.metric))


def _on_each(column: str, slices: dict[str, Flags], alpha: float, on: Judge) -> RuleResult:
    """All must pass, so each has the whole chance of a false pass. Any may fail, so they share that of a false fail."""

    def judged(slots: Flags) -> RuleResult:
        result = on(slots, alpha)
        return on(slots, alpha / len(slices)) if result.verdict == GateVerdict.FAILED and alpha < 0.5 else result

    results = {value: judged(slots) for value, slots in slices.items()}
    worst_first = sorted(results, key=lambda value: _standing(results[value]))
    worst = results[worst_first[0]]
    short = [value for value in worst_first if results[value].verdict != GateVerdict.PASSED]
    message = f"{len(results) - len(short):,} of {wording.count(len(results), 'slice')} passed"
    message += f"; {wording.some(list(map(named, short)), 5)} did not." if short else "."
    message += f" The {'worst' if short else 'closest'} is where {column} is {named(worst_first[0])}. {worst.message}"
    return worst.model_copy(update={"message": message, "slices": short})


def _standing(result: RuleResult) -> tuple[int, float]:
    """Sorts the worst first: of those that passed the nearest to its threshold, and of the others the furthest."""
    gap = math.inf if result.value is None or result.threshold is None else abs(result.value - result.threshold)
    if result.verdict == GateVerdict.INCONCLUSIVE:
        return 1, -(result.cases_needed or math.inf)
    return _WORST_FIRST.index(result.verdict), gap if result.verdict == GateVerdict.PASSED else -gap
