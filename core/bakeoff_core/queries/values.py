"""One stored Trial's numbers, as arrays. NaN is no value."""

from functools import cached_property

import numpy as np

from bakeoff_core.analysis.layout import Flags, Floats
from bakeoff_core.queries.protocol import Row
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.spec.metrics import direction


class TrialValues:
    def __init__(self, run: StoredRun, trial: TrialRecord) -> None:
        self.run, self.layout, self.trial = run, run.layout, trial
        self._size = run.layout.size * run.layout.repeats
        slots, self._measures = run.measures(trial)
        self._scored = np.array(slots, np.intp)
        self.slots = self._scored[self._scored < self._size]  # Without those that came since the layout was read.
        self.metrics: set[str] = set().union(*self._measures)

    def by_slot(self, metric: str) -> Floats:
        return self._spread([each.get(metric) for each in self._measures])

    def by_case(self, metric: str) -> Floats:
        return self.layout.by_case(self.by_slot(metric))

    def faulty_slots(self) -> Flags:
        """Those with an error or a missing score."""
        return self._spread([bool(each["errors"]) or None in each.values() for each in self._measures]) > 0

    def missing(self, metric: str) -> Flags:
        """The cases of which a fault lost a value."""
        lost = [each["errors"] is None or each.get(metric, 0) is None for each in self._measures]
        return self.layout.by_case(self._spread(lost)) > 0

    def inapplicable(self, metric: str) -> Flags:
        """The cases that were scored, but not by this metric."""
        left_out = [each["errors"] is not None and metric not in each for each in self._measures]
        return self.layout.by_case(self._spread(left_out)) >= 1

    @cached_property
    def timed_in(self) -> Floats:
        """By case. It is equal for two times that were taken together."""
        slots, numbers = self.run.timed_in(self.trial)
        return self.layout.by_case(self._spread(numbers, slots))

    def row(self, metric: str, position: int, *, worst: bool) -> Row:
        """The case's worst or best repeat."""
        repeats = self.layout.repeats
        rows = self.run.rows(self.trial, range(position * repeats, (position + 1) * repeats))
        measured = (row for row in rows if row.measures.get(metric) is not None)
        return (min if worst else max)(measured, key=lambda row: direction(metric) * (row.measures[metric] or 0))

    def _spread(self, values: object, slots: list[int] | None = None) -> Floats:
        places = self._scored if slots is None else np.array(slots, np.intp)
        spread, inside = np.full(self._size, np.nan), places < self._size
        spread[places[inside]] = np.array(values, float)[inside]
        return spread
