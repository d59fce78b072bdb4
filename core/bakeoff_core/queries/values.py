"""A stored run's numbers, as arrays. NaN is no value."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bakeoff_core.analysis.case_changes import fixed_and_broke
from bakeoff_core.analysis.classes import ClassResults
from bakeoff_core.analysis.layout import Flags, Floats, Layout
from bakeoff_core.queries.protocol import Row
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.reuse import timed_metrics
from bakeoff_core.scorecard import arrays
from bakeoff_core.scorecard.arrays import LOST, VALUES_OF, NamedArray
from bakeoff_core.spec.metrics import is_time
from bakeoff_core.stats.classification import NO_CLASS
from bakeoff_core.store import cases, results


def layout_of(run: StoredRun) -> Layout:
    # Live traffic may add cases, and their results, while this reads. Those are left out.
    return Layout(run.spec, run.size, (each for each in cases.strata(run.db, run.summary.id) if each[0] < run.size))


class Arrays:
    """A Trial's, or with None those of the cases. If the run saved them when it ended, each is read when needed."""

    def __init__(self, run: StoredRun, trial: TrialRecord | None) -> None:
        self._run, self._owner = run, trial.id if trial else results.OF_CASES
        self._read: dict[str, NamedArray] = {}
        if run.has_arrays:
            self.names = results.array_names(run.db, run.summary.id, self._owner)
        else:
            from bakeoff_core.queries.following import follower_of  # It needs the planner.

            self._read = follower_of(run.db, run.record).arrays(run.db, run.record, trial.id if trial else None)
            self.names = list(self._read)

    def __getitem__(self, name: str) -> NamedArray:
        if name not in self._read:
            if (found := results.array(self._run.db, self._run.summary.id, self._owner, name)) is None:
                raise self._run.pruned()
            body, kind, labels = found
            self._read[name] = NamedArray(np.frombuffer(body, kind), labels)
        return self._read[name]

    def under(self, prefix: str) -> list[str]:
        return sorted(name.removeprefix(prefix) for name in self.names if name.startswith(prefix))


class TrialValues:
    def __init__(self, run: StoredRun, layout: Layout, trial: TrialRecord) -> None:
        self.run, self.layout, self.trial = run, layout, trial
        self._arrays = Arrays(run, trial)
        self._slots = layout.size * layout.repeats
        self.metrics = set(self._arrays.under(VALUES_OF))

    def _array(self, name: str, kind: type = float) -> NDArray[Any]:
        return self._arrays[name].values[: self._slots].astype(kind)

    def slots_that(self, bits: int) -> Flags:
        """Those that have any of these bits of `arrays.STATE`."""
        found: Flags = self._array(arrays.STATE, np.uint8) & bits > 0
        return found

    def with_lost(self, metric: str) -> Floats:
        """By slot, with LOST for a value that a fault lost."""
        if metric in self.metrics:
            return self._array(VALUES_OF + metric)
        return (
            np.where(self.with_lost("errors") == LOST, LOST, np.nan) if self.metrics else np.full(self._slots, np.nan)
        )

    def by_slot(self, metric: str) -> Floats:
        values = self.with_lost(metric)
        values[values == LOST] = np.nan
        return values

    def by_case(self, metric: str) -> Floats:
        return self.layout.by_case(self.by_slot(metric))

    def predicted(self, metric: str) -> NDArray[np.intp]:
        return self._array(arrays.PREDICTED_BY + metric, np.intp)

    def labelled(self, metric: str) -> ClassResults:
        layout = self.layout
        truth, scored = layout.classes[metric].truth.repeat(layout.repeats), ~np.isnan(self.by_slot(metric))
        predicted = np.where(scored, self.predicted(metric), NO_CLASS)
        return ClassResults(layout, metric, range(layout.size), truth, predicted, scored)

    def missing(self, metric: str) -> Flags:
        """The cases of which a fault lost a value."""
        return self._by_repeat(self.with_lost(metric) == LOST).any(axis=1)  # type: ignore[return-value]

    def inapplicable(self, metric: str) -> Flags:
        """The cases that were scored, but not by this metric."""
        scored, has = self.slots_that(arrays.SCORED), ~np.isnan(self.with_lost(metric))
        return self._by_repeat(scored).any(axis=1) & ~self._by_repeat(scored & has).any(axis=1)  # type: ignore[return-value]

    @cached_property
    def counted(self) -> Flags:
        """The slots that its figures rest on. It is measured on the holdout or on the search's cases, never on both."""
        card, inside = self.run.card, np.zeros(self._slots, bool)
        end = card.gate.early.cases if card.gate and card.gate.early else self.layout.size
        start, result = end - card.dataset.holdout, card.result(self.trial.name)
        inside[self.layout.slots(range(start, end) if result and result.split == "holdout" else range(start))] = True
        return inside

    def changes(self, other: "TrialValues", metric: str) -> Mapping[str, NDArray[np.intp]]:
        """The cases that the scorecard counts as "fixed" and as "broke". Each is its repeat that moved most."""
        run, repeats = self.run, self.layout.repeats
        gaps = np.where(self.counted, self.by_slot(metric) - other.by_slot(metric), math.nan)
        if metric in timed_metrics(run.spec) or (run.is_measure(metric) and is_time(metric)):
            gaps[~self._timed_with(other)] = math.nan
        fixed, broke = map(np.flatnonzero, fixed_and_broke(run.direction(metric), self.layout.by_case(gaps)))
        gains = self._by_repeat(run.direction(metric) * np.nan_to_num(gaps))
        return {
            "fixed": fixed * repeats + gains[fixed].argmax(axis=1),
            "broke": broke * repeats + gains[broke].argmin(axis=1),
        }

    def _timed_with(self, other: "TrialValues") -> Flags:
        """As `TrialState.timed_with`."""
        facts = [self.run.spec.variant(each.trial.variant).facts for each in (self, other)]
        is_logged = any(each.is_recorded and each.role == "contestant" for each in facts)
        if is_logged or not any(each._arrays[arrays.REUSED].values[0] for each in (self, other)):
            return np.ones(self._slots, bool)
        ours, theirs = self._array(arrays.MADE_IN), other._array(arrays.MADE_IN)
        return (ours == theirs) & (ours > 0)  # type: ignore[no-any-return]

    @cached_property
    def timed_in(self) -> Floats:
        """By case. It is equal for two times that were taken together."""
        variant, made_in = self.run.variant(self.trial), self._array(arrays.MADE_IN)
        unmarked = self.slots_that(arrays.SCORED) & (made_in == 0)
        made_in[made_in == 0] = math.nan
        if variant and variant.facts.is_recorded:
            made_in[unmarked] = math.nan if variant.facts.role == "earlierRun" else 0
        elif unmarked.any():  # As in format 0001.
            fresh = np.array(self.run.fresh_slots(self.trial), np.intp)
            fresh = fresh[fresh < self._slots]
            made_in[fresh[unmarked[fresh]]] = self.run.summary.number
        return self.layout.by_case(made_in)

    def row(self, metric: str, position: int, *, worst: bool) -> Row:
        """The case's worst or best repeat."""
        repeats = self.layout.repeats
        rows = self.run.rows(self.trial, range(position * repeats, (position + 1) * repeats))
        measured = (row for row in rows if row.measures.get(metric) is not None)
        return (min if worst else max)(
            measured, key=lambda row: self.run.direction(metric) * (row.measures[metric] or 0)
        )

    def _by_repeat(self, by_slot: NDArray[Any]) -> NDArray[Any]:
        return by_slot.reshape(-1, self.layout.repeats)


class RunValues:
    """What one query reads of a run's numbers."""

    def __init__(self, run: StoredRun) -> None:
        self.run = run
        self.layout = Layout(run.spec, run.size, ())  # Its strata come from `cases`, as reading them all is slow.
        self._trials: dict[int, TrialValues] = {}

    @cached_property
    def cases(self) -> Arrays:
        return Arrays(self.run, None)

    def of(self, trial: TrialRecord) -> TrialValues:
        if trial.id not in self._trials:
            self._trials[trial.id] = TrialValues(self.run, self.layout, trial)
        return self._trials[trial.id]

    def by_slot(self, by_case: NDArray[Any]) -> NDArray[Any]:
        return by_case[: self.layout.size].repeat(self.layout.repeats)

    def flags(self, slots: Any) -> Flags:
        found = np.zeros(self.layout.size * self.layout.repeats, bool)
        found[slots] = True
        return found
