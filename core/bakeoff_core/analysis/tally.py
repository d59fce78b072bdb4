"""A Trial's numbers, in memory. The store holds the same, so this can be rebuilt at any time."""

import math
from array import array
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import numpy as np

from bakeoff_core.analysis.layout import Floats, Layout
from bakeoff_core.spec.metrics import UNBOUNDED

OPEN, PRODUCED, FINAL = 0, 1, 2
# In an array, NaN is "not evaluated, or not applicable", and this is "lost to a fault".
_MISSING = -math.inf
_LOST = "errors"  # Every output has this measure, so where it is missing the output is.

T = TypeVar("T")


class Tally:
    def __init__(self, layout: Layout, is_measure: Callable[[str], bool] = UNBOUNDED.__contains__) -> None:
        self.layout, self.is_measure = layout, is_measure
        self.state = np.zeros(layout.planned * layout.repeats, np.int8)
        self.done = self.reused = self.errors = self.missing = self.lost = self.truncated = 0
        self.made_in = np.zeros(len(self.state), np.int32)  # The run that produced each output; 0 if that is unknown.
        self.notes: dict[tuple[str, str], array[int]] = {}  # The slots that have each (metric or measure, note).
        self.prefix = 0  # All slots before this one are final.
        self.cases = 0  # How many cases, from the first on, are complete.
        self.last_missing: int | None = None
        self._values: dict[str, Floats] = {}
        self._cached: dict[Hashable, tuple[Hashable, Any]] = {}

    def add(
        self,
        slot: int,
        measures: Mapping[str, float | None] | None,
        reused: bool,
        truncated: bool,
        made_in: int | None = None,
        notes: Mapping[str, str] | None = None,
    ) -> None:
        if measures is None:
            self.state[slot] = PRODUCED
            return
        self.state[slot] = FINAL
        self.done += 1
        self.reused += reused
        self.truncated += truncated
        self.errors += measures.get(_LOST) == 1
        self.lost += measures.get(_LOST, 0) is None
        self.made_in[slot] = made_in or 0
        for noted in (notes or {}).items():
            if noted not in self.notes:
                self.notes[noted] = array("i")  # A ninth of the size of a list.
            self.notes[noted].append(slot)
        if None in measures.values():
            self.missing += 1
            self.last_missing = slot
        for name, value in measures.items():
            if name not in self._values:
                self._values[name] = np.full(len(self.state), np.nan)
            self._values[name][slot] = _MISSING if value is None else value
        if slot == self.prefix:
            while self.prefix < len(self.state) and self.state.item(self.prefix) == FINAL:
                self.prefix += 1
            self.cases = self.prefix // self.layout.repeats

    @property
    def metrics(self) -> list[str]:
        return list(self._values)

    def never_had(self, slot: int) -> bool:
        """Whether this is a case that the earlier run, which the Trial shows, did not have."""
        return self.state[slot] == FINAL and (_LOST not in self._values or math.isnan(self._values[_LOST][slot]))

    def lacks(self, metric: str) -> bool:
        """Whether it is unknown for any result so far."""
        unknown = ~np.isfinite(self._values[metric]) if metric in self._values else True
        return bool(np.any(unknown & (self.state == FINAL)))

    def by_slot(self, metric: str, cases: range, missing: float = math.nan) -> Floats:
        """A copy of a metric's values, with `missing` in the place of each that a fault lost."""
        slots = self.layout.slots(cases)
        if metric not in self._values:
            return np.full(slots.stop - slots.start, np.nan)
        values = self._values[metric][slots]
        if not self.missing:
            return values.copy()
        return np.where((values == _MISSING) | (self._values[_LOST][slots] == _MISSING), missing, values)

    def by_unit(self, metric: str, cases: range, missing: float = math.nan) -> Floats:
        return self.layout.by_unit(self.by_slot(metric, cases, missing), cases)

    def cached(self, name: Hashable, compute: Callable[[], T], depends_on: Hashable = None) -> T:
        """Computes again only after a new result, as a search re-plans a thousand Trials for a change in one."""
        version = (self.done, depends_on)
        if (kept := self._cached.get(name)) is None or kept[0] != version:
            kept = self._cached[name] = (version, compute())
        value: T = kept[1]
        return value
