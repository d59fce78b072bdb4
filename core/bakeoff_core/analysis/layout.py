"""The shape of a run's cases: their units, their slices and the holdout."""

import bisect
import copy
import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bakeoff_core.records.evidence import CLASS_OF
from bakeoff_core.spec import ExperimentSpec

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


class Classes:
    """Those of one `classification` metric. They are numbered in the order of their names."""

    def __init__(self, average: Literal["macro", "weighted"], size: int, positions: dict[str, list[int]]) -> None:
        self.average = average
        self.names = sorted(positions)
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.truth = np.full(size, -1, np.intp)  # By position. It is -1 where the metric does not apply.
        for name, number in self.numbers.items():
            self.truth[positions[name]] = number


class Layout:
    """Cases go by their position in the one seeded order. The holdout is its tail, after the first `tuned`."""

    def __init__(
        self, spec: ExperimentSpec, size: int, strata: Iterable[tuple[int, str | None, dict[str, str]]], tuned: int = 0
    ) -> None:
        self.size = size
        self.tuned = tuned
        self.repeats = spec.repeats
        self.planned = spec.dataset.traffic.cases if spec.dataset.traffic else size
        self.slices: dict[tuple[str, str], list[int]] = {}
        leaders = np.arange(size)
        first_of: dict[str, int] = {}
        for position, group, slices in strata:
            if group is not None:
                leaders[position] = first_of.setdefault(group, position)
            for each in slices.items():
                self.slices.setdefault(each, []).append(position)
        self.classes: dict[str, Classes] = {}
        for metric, average in spec.classifications.items():
            if keys := [key for key in self.slices if key[0] == CLASS_OF + metric]:
                self.classes[metric] = Classes(average, size, {key[1]: self.slices.pop(key) for key in keys})
        starts, self._unit_of = np.unique(leaders, return_inverse=True)
        self.grouped = len(starts) < size
        self._starts = np.append(starts, size)
        units = len(starts)
        self.copies = 0 if spec.dataset.group else size - units  # Rows that repeat another's inputs.
        # A benchmark's published score counts its few repeated rows, so the reported means do too.
        self.means_count_copies = 0 < self.copies <= size / 20
        share = spec.search.holdout if spec.search else 0
        wanted = min(max(round(units * share), 1), units - 1) if share else 0
        held_out = min(wanted, units - self.units_in(tuned))
        self.holdout_is_short = held_out < wanted
        self.search_units = units - held_out
        self.search_size = self.cases_in(self.search_units)

    @property
    def search(self) -> range:
        """With no holdout, all of the cases."""
        return range(self.search_size)

    @property
    def holdout(self) -> range:
        return range(self.search_size, self.size)

    def first(self, cases: int) -> "Layout":
        """As if the dataset ended there. It is for a run with no holdout."""
        cut = copy.copy(self)
        cut.size = cut.planned = cut.search_size = cases
        cut.search_units = self.units_in(cases)
        return cut

    def cases_in(self, units: int) -> int:
        return int(self._starts[units])

    def units_in(self, cases: int) -> int:
        """The whole units among the first cases."""
        return bisect.bisect_right(self._starts, cases) - 1 if self.grouped else cases

    def slots(self, cases: range) -> slice:
        return slice(cases.start * self.repeats, cases.stop * self.repeats)

    def units_of(self, cases: range) -> NDArray[np.intp]:
        return self._unit_of[cases.start : cases.stop]

    def unit_sizes(self, cases: range) -> NDArray[np.intp]:
        """How many cases each unit of these has."""
        units = self._unit_of[cases.start : cases.stop]
        return np.bincount(units - units.min())

    def by_case(self, by_slot: Floats) -> Floats:
        return by_slot if self.repeats == 1 else _means(by_slot, np.arange(len(by_slot)) // self.repeats)

    def by_unit(self, by_slot: Floats, cases: range) -> Floats:
        """The mean of each independent unit of these cases, from one value for each of their slots. NaN is no value."""
        if self.size == 1:
            return by_slot
        by_case = self.by_case(by_slot)
        if not self.grouped or not cases:
            return by_case
        units = self._unit_of[cases.start : cases.stop]
        return _means(by_case, units - units.min())

    def mean(self, by_slot: Floats, cases: range) -> float:
        """As it is reported and ranked by. NaN with no value."""
        values = known(self.by_case(by_slot) if self.means_count_copies else self.by_unit(by_slot, cases))
        return float(values.mean()) if len(values) else math.nan

    def effective_units(self, by_slot: Floats, cases: range) -> int:
        """How many independent values these are worth, if those of one unit were all alike (Kish's formula)."""
        measured = ~np.isnan(by_slot)
        if self.size == 1:
            return int(measured.sum())
        sizes = np.bincount(self._unit_of[cases.start : cases.stop].repeat(self.repeats)[measured])
        return int(sizes.sum() ** 2 // (sizes**2).sum())


def _means(values: Floats, groups: NDArray[np.intp]) -> Floats:
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(groups, np.where(known, values, 0)) / np.bincount(groups, known)


def known(values: Floats) -> Floats:
    return values[~np.isnan(values)]
