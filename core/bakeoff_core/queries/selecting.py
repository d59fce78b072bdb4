"""Which of a Trial's results a query's filters leave, and in what order. `cases` and the web app both ask here."""

import math
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from bakeoff_core import wording
from bakeoff_core.analysis.layout import Flags, Floats
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries.protocol import Browse
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.queries.values import RunValues, TrialValues
from bakeoff_core.records.evidence import CLASS_OF
from bakeoff_core.scorecard.arrays import ERROR, LOST, MISSING, SCORED, SLICE_BY
from bakeoff_core.spec.gate import Rule, matching
from bakeoff_core.spec.metrics import LOWER_IS_BETTER, RESERVED
from bakeoff_core.spec.scorecard import UNCLASSED, RuleResult
from bakeoff_core.stats.classification import NO_CLASS

Slots = NDArray[np.intp]


class CaseFilter:
    """A query's metric, bounds, slices, class and rule."""

    def __init__(self, values: RunValues, query: Browse) -> None:
        self.values, self.run = values, values.run
        self.rule: Rule | None
        self.result: RuleResult | None
        self.rule, self.result = _rule(self.run, query.rule) if query.rule is not None else (None, None)
        self.query = query = _narrowed(query, self.rule) if self.rule else query
        for metric in filter(None, (query.metric, *(each.metric for each in query.between))):
            self.run.require_metric(metric)

    def of(self, own: TrialValues) -> Flags:
        query = self.query
        found = own.slots_that(SCORED) & self._in_slices
        if query.counted or query.predicted is not None or self.rule:
            found &= own.counted
        if query.metric:
            found &= self._counts(own, query.metric)
        if query.class_ is not None or query.predicted is not None:
            found &= self._of_class(own)
        for each in query.between:
            values = own.by_slot(each.metric)
            found &= values >= (-math.inf if each.low is None else each.low)
            found &= values <= (math.inf if each.high is None else each.high)
        return found

    def failing(self, own: TrialValues) -> Flags:
        """Errors, missing results, and those that fall short on the query's metric, or else on any."""
        found = own.slots_that(ERROR | MISSING)
        for metric in [self.query.metric] if self.query.metric else own.metrics.difference(RESERVED):
            if self.run.direction(metric) > 0:
                found |= own.by_slot(metric) < self._enough(metric)
        return found

    def _enough(self, metric: str) -> float:
        """A tie with the baseline is no failure."""
        return 0.5 if metric in self.run.asked and self.run.asked[metric].question.pairwise else 1

    def worst_first(self, own: TrialValues, metric: str) -> tuple[NDArray[Any], Floats]:
        """Keys for `first`: errors, then missing results, then the worst values."""
        rule = self.rule
        sign = self.run.direction(metric) if rule is None or rule.relative else 1 if rule.at_most is None else -1
        tiers = 2 - own.slots_that(ERROR).astype(np.int8) - own.slots_that(ERROR | MISSING)
        return tiers, sign * own.by_slot(metric)

    def _counts(self, own: TrialValues, metric: str) -> Flags:
        run, rule, values, errors = self.run, self.rule, own.with_lost(metric), own.slots_that(ERROR)
        applies = ~np.isnan(values)
        if metric in RESERVED or run.is_measure(metric):
            applies |= errors  # An error may leave a cost or a time unknown.
        if rule is None or run.is_measure(metric):
            return applies
        against = values > 0 if rule.at_most is not None or metric in LOWER_IS_BETTER else values < 1
        if rule.max_regression is not None and (baseline := run.trial(run.card.baseline)):
            theirs = self.values.of(baseline).by_slot(metric)
            against = np.where(np.isnan(theirs), against, run.direction(metric) * (values - theirs) < 0)
        return applies & (against | errors | (values == LOST))  # type: ignore[no-any-return]

    @cached_property
    def _in_slices(self) -> Flags:
        found, rule, result = self.values.flags(slice(None)), self.rule, self.result
        for column, value in self.query.slices.items():
            found &= self._slice(column, [value])
        if rule and rule.each_slice is not None and result and result.slices:
            found &= self._slice(rule.each_slice, result.slices)
        return found

    def _slice(self, column: str, wanted: Collection[str]) -> Flags:
        run, snapshot = self.run, self.run.record.snapshot
        columns = snapshot.columns if snapshot else []
        if SLICE_BY + column in self.values.cases.names:
            numbers, labels = self.values.cases[SLICE_BY + column]
        elif column in columns:  # No slice was declared, so every case is read.
            met: dict[str, int] = {}
            cells = (case.columns.get(column) for case in run.cases())
            texts = ("" if cell is None else wording.as_text(cell).strip() for cell in cells)
            numbers, labels = np.array([met.setdefault(text, len(met)) for text in texts]), tuple(met)
        else:
            raise InvalidInput(f"{run.name} has no column {column[:80]!r}. {suggest(column[:80], columns)}")
        return self.values.by_slot(np.isin(numbers, [self._number(each, labels, column) for each in wanted]))

    def _of_class(self, own: TrialValues) -> Flags:
        """The slots whose case has the class, or was taken for it. Recall is only of the first kind."""
        run, query, statistic = self.run, self.query, self.rule and self.rule.statistic
        metric = query.metric or next(iter(run.spec.classifications), "")
        if CLASS_OF + metric not in self.values.cases.names:
            raise InvalidInput(f"--class needs a `classification` metric, and {metric or run.name} has no classes.")
        numbers, labels = self.values.cases[CLASS_OF + metric]
        truth, predicted = self.values.by_slot(numbers), own.predicted(metric)
        has = truth >= 0 if query.class_ is None else truth == self._number(query.class_, labels, "class")
        if query.predicted is not None:
            said = NO_CLASS if query.predicted == UNCLASSED else self._number(query.predicted, labels, "class")
            return has & (predicted == said) & ~np.isnan(own.by_slot(metric))  # type: ignore[no-any-return]
        taken = ~has & (predicted == self._number(query.class_ or "", labels, "class"))
        return has if statistic == "recall" else taken if statistic == "precision" else has | taken

    def _number(self, wanted: str, names: Sequence[str], what: str) -> int:
        if (name := matching(wanted, names)) is None:
            hint = suggest(wanted[:80], (each[:80] for each in names))
            raise InvalidInput(f"No case of {self.run.name} has the {what} {wanted[:80]!r}. {hint}")
        return names.index(name)


def first(slots: Slots, tiers: NDArray[Any], gains: Floats, count: int) -> Slots:
    """The first by tier, then gain (with NaN last), then slot. It sorts only those that may be first."""
    found = []
    for tier in range(3):
        some = slots[tiers[slots] == tier]
        keys = np.nan_to_num(gains[some], nan=math.inf)
        if count < len(some):
            early = keys <= np.partition(keys, count)[count]
            some, keys = some[early], keys[early]
        found.append(some[np.argsort(keys, kind="stable")[:count]])
        count -= len(found[-1])
    return np.concatenate(found)


def _rule(run: StoredRun, wanted: str) -> tuple[Rule, RuleResult]:
    """By its number, from 1, or by a part of its words."""
    if not (run.spec.gate and run.card.gate):
        raise InvalidInput(f"{run.name} has no gate, or no verdict yet, so it has no rule to show.")
    rules = dict(enumerate(zip(run.spec.gate.rules, run.card.gate.rules, strict=True), 1))
    if wanted.isdecimal():
        found = [each for number, each in rules.items() if str(number) == wanted]
    else:
        found = [each for each in rules.values() if wanted.casefold() in each[1].rule.casefold()]
    if len(found) != 1:
        listed = "".join(f"\n  {number}. {result.rule}" for number, (_, result) in rules.items())
        raise InvalidInput(f"--rule {wanted[:80]!r} must name one rule of {run.name}. Give its number:{listed}")
    return found[0]


def _narrowed(query: Browse, rule: Rule) -> Browse:
    if query.metric not in (None, rule.metric) or query.class_ is not None:
        raise InvalidInput("A rule has its own metric and class. Leave out --metric and --class, or --rule.")
    slices = {column: str(value) for column, value in rule.slice.items()} | query.slices
    return replace(query, metric=rule.metric, slices=slices, class_=None if rule.class_ is None else str(rule.class_))
