"""A run's cases with Trials side by side: a page of those that match, or one case whole."""

from functools import cached_property

import numpy as np

from bakeoff_core.analysis.case_changes import NOISE
from bakeoff_core.analysis.layout import Flags, Floats
from bakeoff_core.batches import batch
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries import protocol, text_search
from bakeoff_core.queries.protocol import Browse, CasePage, Matches, WholeCase
from bakeoff_core.queries.selecting import CaseFilter, Slots, first
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.queries.values import RunValues
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.scorecard.arrays import ERROR, MISSING, SLICE_BY
from bakeoff_core.store import cases

_SIDE_BY_SIDE = 4
_MOST_SLICE_VALUES = 50


def browse(run: StoredRun, query: Browse) -> CasePage:
    if not run.trials:
        return CasePage(run.summary, [], None, None, query.metric or run.quality, 0, {}, [], {})
    found = _Found(RunValues(run), query)
    slots = found.ordered(found.slots, query.offset + query.limit)[query.offset :].tolist()
    lines = batch(filter(None, run.lines(found.trials, slots, query.largest_image)))
    counts = {name: int(np.count_nonzero(flags)) for name, flags in found.kinds.items()}
    return CasePage(
        run.summary,
        [trial.name for trial in found.trials],
        found.focus.name,
        found.against.name if found.against else None,
        found.metric,
        len(found.slots),
        counts,
        lines,
        _slices(found.values),
        run.expired,
        found.selection.result.rule if found.selection.result else "",
    )


def match(run: StoredRun, query: protocol.MatchSlots) -> list[Matches]:
    values = RunValues(run)
    held = values.flags([slot for slot in query.slots if slot < run.size * run.summary.repeats])

    def matches(each: Browse) -> Matches:
        found = _Found(values, each)
        slots = found.ordered(found.slots[held[found.slots]], len(query.slots)).tolist()
        return Matches(len(found.slots), slots, [trial.name for trial in found.trials])

    return [matches(each) if run.trials else Matches(0, [], []) for each in query.queries]


def whole_case(run: StoredRun, query: protocol.ReadCase) -> WholeCase:
    repeats = run.summary.repeats
    position = (query.slot or 0) // repeats
    if [case.id for case in cases.at(run.db, run.summary.id, [position]).values()] != [query.case]:
        if not (named := cases.named(run.db, run.summary.id, [query.case])):
            raise InvalidInput(f"{run.name} has no case {query.case[:80]!r}.")
        position = named[query.case][0]
    start = position * repeats
    in_order = run.side_by_side(run.trial(run.card.baseline), run.challenger)
    trials = list(map(run.named, query.trials)) or in_order[: protocol.MOST_LINEUP_TRIALS]
    lines = batch(filter(None, run.lines(trials, range(start + query.repeat, start + repeats))))
    names, others = [each.name for each in trials], [each.name for each in in_order if each not in trials]
    return WholeCase(run.summary, names, others, lines, run.expected, start < run.expired)


class _Found:
    def __init__(self, values: RunValues, query: Browse) -> None:
        run = values.run
        self.values, self.query, self.selection = values, query, CaseFilter(values, query)
        self.metric = self.selection.query.metric or run.quality
        self.focus: TrialRecord = run.named(query.focus) if query.focus else run.challenger or run.trials[0]
        against = run.named(query.against) if query.against else run.trial(run.card.baseline)
        self.against = None if against is self.focus else against
        self.trials = list(map(run.named, query.trials)) or run.side_by_side(against, self.focus)[:_SIDE_BY_SIDE]
        self.own = values.of(self.focus)

    @cached_property
    def kinds(self) -> dict[str, Flags]:
        """The slots that match, for each value of `only` that applies."""
        values, own = self.values, self.own
        matching, failing = self.selection.of(own), self.selection.failing(own)
        if terms := protocol.search_terms(self.query.words):
            matching &= text_search.find(values.run, self.trials, terms)
        kinds = {"all": matching, "failing": failing, "passing": ~failing, "errors": own.slots_that(ERROR | MISSING)}
        if self.against:
            changes = own.changes(values.of(self.against), self.metric)
            kinds |= {name: values.flags(slots) for name, slots in changes.items()}
        if len(self.trials) > 1:
            kinds["differing"] = self._spreads > NOISE
        return {name: matching & flags for name, flags in kinds.items()}

    @cached_property
    def slots(self) -> Slots:
        return np.flatnonzero(self.kinds.get(self.query.only, ()))

    @cached_property
    def _spreads(self) -> Floats:
        lowest = highest = self.values.of(self.trials[0]).by_slot(self.metric)
        for each in (self.values.of(trial).by_slot(self.metric) for trial in self.trials[1:]):
            lowest, highest = np.fmin(lowest, each), np.fmax(highest, each)
        return highest - lowest

    def ordered(self, slots: Slots, count: int) -> Slots:
        if self.query.order == "dataset":
            return slots[:count]
        tiers, gains = self.selection.worst_first(self.own, self.metric)
        if self.query.order == "best":
            tiers, gains = 2 - tiers, -gains
        elif self.query.order == "differing":
            tiers, gains = np.zeros_like(tiers), -self._spreads
        return first(slots, tiers, gains, count)


def _slices(values: RunValues) -> dict[str, dict[str, int]]:
    found = {}
    for column in values.cases.under(SLICE_BY):
        numbers, labels = values.cases[SLICE_BY + column]
        counts = np.bincount(numbers[numbers >= 0])
        found[column] = {labels[at]: int(counts[at]) for at in np.argsort(-counts, kind="stable")[:_MOST_SLICE_VALUES]}
    return found
