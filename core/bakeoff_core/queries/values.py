"""One stored Trial's numbers, as arrays. NaN is no value."""

from functools import cached_property

import numpy as np

from bakeoff_core.analysis import classes
from bakeoff_core.analysis.layout import Flags, Floats, Layout
from bakeoff_core.queries.protocol import Row
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.store import cases


def layout_of(run: StoredRun) -> Layout:
    size = len(run.case_ids)  # Live traffic may add cases, and their results, while this reads. Those are left out.
    return Layout(run.spec, size, (each for each in cases.strata(run.db, run.summary.id) if each[0] < size))


class TrialValues:
    def __init__(self, run: StoredRun, layout: Layout, trial: TrialRecord) -> None:
        self.run, self.layout, self.trial = run, layout, trial
        slots, self._measures = run.measures(trial)
        self._slots = np.array(slots, np.intp)
        self.metrics: set[str] = set().union(*self._measures)

    def scored_slots(self) -> Flags:
        return self._spread([1] * len(self._slots)) > 0

    def by_slot(self, metric: str) -> Floats:
        return self._spread([each.get(metric) for each in self._measures])

    def by_case(self, metric: str) -> Floats:
        return self.layout.by_case(self.by_slot(metric))

    def labelled(self, metric: str) -> classes.ClassResults:
        noted = self.run.noted(self.trial, metric).items()
        return classes.labelled(self.layout, metric, self.by_slot(metric), noted, range(self.layout.size))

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
        return (min if worst else max)(
            measured, key=lambda row: self.run.direction(metric) * (row.measures[metric] or 0)
        )

    def _spread(self, values: object, slots: list[int] | None = None) -> Floats:
        places = self._slots if slots is None else np.array(slots, np.intp)
        spread = np.full(self.layout.size * self.layout.repeats, np.nan)
        inside = places < len(spread)
        spread[places[inside]] = np.array(values, float)[inside]
        return spread
