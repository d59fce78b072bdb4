"""A `classification` metric: from a Trial's results to its predictions, and from those to F1 and each class."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from bakeoff_core.analysis.layout import Flags, Floats, Layout
from bakeoff_core.analysis.tally import Tally
from bakeoff_core.records.notes import TAKEN_FOR
from bakeoff_core.stats.classification import NO_CLASS, Figure, Indices, Predictions


class ClassResults(NamedTuple):
    """One Trial's results on some cases, by slot."""

    layout: Layout
    metric: str
    cases: range
    truth: Indices
    predicted: Indices
    scored: Flags

    @property
    def average(self) -> Figure:
        return Figure("f1", self.layout.classes[self.metric].average)

    def predictions(self, slots: Flags, weigh: Literal["units", "cases"] | None = None) -> Predictions:
        """Those of these slots. A case's repeats share its weight. By default, they weigh as in a reported mean."""
        layout, slots = self.layout, slots & (self.truth != NO_CLASS)
        case = np.flatnonzero(slots) // layout.repeats
        unit = np.flatnonzero(slots) if layout.size == 1 else layout.units_of(self.cases)[case]
        weight = np.ones(len(case)) if layout.size == 1 else 1 / np.bincount(case)[case]
        if layout.grouped and (weigh == "units" if weigh else not layout.means_count_copies):
            weight /= np.bincount(unit, weight)[unit]
        classes = len(layout.classes[self.metric].names)
        return Predictions(classes, self.truth[slots], self.predicted[slots], unit, weight)


def labelled(
    layout: Layout, metric: str, rightness: Floats, noted: Iterable[tuple[str, Sequence[int]]], cases: range
) -> ClassResults:
    """`rightness` is for every slot of the run, and `noted` has the slots of each of the metric's notes."""
    classes = layout.classes[metric]
    truth = classes.truth.repeat(layout.repeats)
    predicted = np.where(rightness == 1, truth, NO_CLASS)
    for note, slots in noted:
        if note.startswith(TAKEN_FOR):
            predicted[slots] = classes.numbers.get(note.removeprefix(TAKEN_FOR), NO_CLASS)
    inside = layout.slots(cases)
    return ClassResults(layout, metric, cases, truth[inside], predicted[inside], ~np.isnan(rightness[inside]))


def of_tally(tally: Tally, metric: str, cases: range) -> ClassResults:
    noted = ((note, slots) for (name, note), slots in tally.notes.items() if name == metric)
    return labelled(tally.layout, metric, tally.by_slot(metric, range(tally.layout.size)), noted, cases)


def mean(tally: Tally, metric: str, cases: range) -> float:
    """Its average F1. NaN with no result."""
    found = of_tally(tally, metric, cases)
    return found.average.value(found.predictions(found.scored)) if found.scored.any() else math.nan


def shared(ours: Tally, theirs: Tally, metric: str, cases: range) -> tuple[Figure, Predictions, Predictions]:
    """The metric's average, and each Trial's predictions on the slots that both have."""
    first, second = of_tally(ours, metric, cases), of_tally(theirs, metric, cases)
    both = first.scored & second.scored
    return first.average, first.predictions(both), second.predictions(both)
