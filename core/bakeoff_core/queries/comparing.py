"""Two runs, or two Trials, case by case."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from bakeoff_core.analysis import estimates
from bakeoff_core.analysis.case_changes import NOISE, fixed_and_broke
from bakeoff_core.analysis.layout import Floats, known
from bakeoff_core.batches import BATCH_BYTES, batch
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries import changes
from bakeoff_core.queries.protocol import CaseChange, ClassChange, Compare, Comparison, MetricChange, Pair
from bakeoff_core.queries.references import Catalogue
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.queries.values import TrialValues, layout_of
from bakeoff_core.records.stored import RunSummary, TrialRecord
from bakeoff_core.spec.metrics import RESERVED, SCORE, is_time
from bakeoff_core.stats.classification import Figure, Predictions

MOST_PAIRS = 5
MOST_CLASSES = 10
MOST_GONE = 0.2  # Of the earlier cases. With more gone, the rest say too little about them.


class _Side(NamedTuple):
    run: StoredRun
    trial: TrialRecord | None


def compare(db: sa.Connection, catalogue: Catalogue, query: Compare) -> Comparison:
    before, after = _sides(db, catalogue, query)
    if query.metric:
        before.run.require_metric(query.metric)
        after.run.require_metric(query.metric)
    trials, added, removed = _pair_up(before, after, query)
    old_layout = new_layout = layout_of(after.run)
    origins = np.arange(new_layout.size)
    if before.run is not after.run:
        old_layout, places = layout_of(before.run), {id_: position for position, id_ in enumerate(before.run.case_ids)}
        origins = np.array([places.get(id_, -1) for id_ in after.run.case_ids], np.intp)
    shown: list[_Pairing] = []
    compared = regressed = thinned = 0
    few_shared = False
    for first, second in trials:
        old, new = TrialValues(before.run, old_layout, first), TrialValues(after.run, new_layout, second)
        pairing = _Pairing(old, new, origins, query.metric)
        compared += pairing.pair.cases > 0
        regressed += pairing.pair.broke + pairing.pair.lost > 0
        thinned += pairing.is_thinned
        few_shared |= before.run is not after.run and pairing.shares_few_cases
        shown = sorted([*shown, pairing], key=_Pairing.order)[:MOST_PAIRS]
    shared, same = changes.between(changes.of_run(before.run), changes.of_run(after.run))
    pairs = [pairing.in_full(len(trials), query.limit) for pairing in shown]
    summaries = before.run.summary, after.run.summary
    counts = compared, regressed, thinned
    early = [run.name for run in (before.run, after.run) if few_shared and run.card.gate and run.card.gate.early]
    return Comparison(*summaries, after.run.expected, shared, same, added, removed, pairs, *counts, early)


def _sides(db: sa.Connection, catalogue: Catalogue, query: Compare) -> tuple[_Side, _Side]:
    opened: dict[int, StoredRun] = {}

    def stored(run: RunSummary) -> StoredRun:
        return opened.setdefault(run.id, StoredRun(db, run))

    def side(reference: str, home: StoredRun) -> _Side:
        if run := catalogue.exactly(reference):
            return _Side(stored(run), None)
        if trial := home.trial(reference):
            return _Side(home, trial)
        run_name, slash, name = reference.partition("/")
        try:
            found = stored(catalogue.find(run_name))
        except InvalidInput as error:
            trials = suggest(reference[:200], (trial.name for trial in home.trials))
            raise InvalidInput(f"{error}\nNor is it a Trial of {home.name}. {trials}") from None
        if slash and found.trial(name) is None:
            hint = suggest(name[:200], (trial.name for trial in found.trials))
            raise InvalidInput(f"{found.name} has no Trial {name[:200]!r}. {hint}")
        return _Side(found, found.trial(name) if slash else None)

    first = side(query.before, stored(catalogue.find("")))
    if query.after:
        return first, side(query.after, first.run)
    latest = stored(catalogue.find(first.run.summary.name))
    if first.run is latest:
        earlier = stored(catalogue.before(latest.summary))
        return _Side(earlier, None), first
    return first, _Side(latest, None)


def _pair_up(
    before: _Side, after: _Side, query: Compare
) -> tuple[list[tuple[TrialRecord, TrialRecord]], list[str], list[str]]:
    """The Trials to compare, and the names that only the later run has, and only the earlier."""
    if named := before.trial or after.trial:
        if query.trials:
            raise InvalidInput(f"{named.name} is named as a side already. Leave out --variant and --model.")
        first, second = (side.trial or side.run.trial(named.name) or side.run.favourite for side in (before, after))
        if first is None or second is None:
            raise InvalidInput(f"Only one side has the Trial {named.name}. Name both, as RUN/TRIAL.")
        return [(first, second)], [], []

    def contestants(run: StoredRun, trials: list[TrialRecord]) -> dict[str, TrialRecord]:
        return {each.name: each for each in trials if query.trials or not run.is_anchor(each)}

    old = contestants(before.run, before.run.matching(query.trials))
    new = contestants(after.run, after.run.chosen(query.trials))
    pairs = [(old[name], new[name]) for name in new if name in old]
    # A winner that was renamed, or whose parameters changed, is compared with the one that took its place.
    was, now = before.run.favourite, after.run.favourite
    if was and now and was.name in old and now.name in new and was.name not in new:
        pairs.insert(0, (was, now))
    return pairs, [name for name in new if name not in old], [name for name in old if name not in new]


class _Pairing:
    """`origins` gives each of the later run's cases its position in the earlier, or -1."""

    def __init__(self, before: TrialValues, after: TrialValues, origins: NDArray[np.intp], metric: str | None) -> None:
        # A search's winner was chosen for its results on the other cases, so those would flatter it.
        results = (side.run.card.result(side.trial.name) for side in (before, after))
        on_holdout = before.run is after.run and all(each and each.split == "holdout" for each in results)
        if on_holdout:
            origins = np.where(after.counted[:: after.layout.repeats], origins, -1)
        self.before, self.after, self.origins = before, after, origins
        metric = metric or next((name for name in self._f1s if name == after.run.card.ranked_by), None)
        self.metric = metric or (SCORE if SCORE in before.metrics | after.metrics else "errors")
        old = self._earlier(self.metric)
        if self._is_time(self.metric) and self._times_apart():
            raise InvalidInput(
                f"The times of {before.trial.name} and {after.trial.name} were not taken together, so a difference may "
                "be the provider's. Put both in one Experiment, run it with --fresh, and name the two Trials."
            )
        had = len(known(old if on_holdout else before.by_case(self.metric)))
        gone = had - len(known(old[~after.inapplicable(self.metric)]))
        self.is_thinned = gone > MOST_GONE * had
        self.gaps = after.by_case(self.metric) - old
        fixed, broke = fixed_and_broke(after.run.direction(self.metric), self.gaps)
        self.pair = Pair(
            before.trial.name,
            after.trial.name,
            self.metric,
            cases=len(known(self.gaps)),
            fixed=int(fixed.sum()),
            broke=int(broke.sum()),
            lost=int((after.missing(self.metric) & ~np.isnan(old) & ~broke).sum()),
            gone=gone,
            on_holdout=on_holdout,
            direction=after.run.stated_direction(self.metric),
        )

    @property
    def shares_few_cases(self) -> bool:
        most = max(len(known(side.by_case(self.metric))) for side in (self.before, self.after))
        return self.pair.cases < (1 - MOST_GONE) * most

    def order(self) -> tuple[bool, bool, int]:
        pair = self.pair
        worse = pair.broke or pair.lost or self.is_thinned
        return not worse, self.after.trial is not self.after.run.favourite, -pair.broke - pair.fixed

    def in_full(self, comparisons: int, limit: int) -> Pair:
        before, after, pair = self.before, self.after, self.pair
        pair.changes, pair.same = changes.between(*(changes.of_trial(side.run, side.trial) for side in (before, after)))
        pair.measures = [name for name in after.run.own_measures if name in before.run.own_measures]
        names = [SCORE, *after.run.metrics, *RESERVED[1:], *pair.measures]
        names = [name for name in names if name in before.metrics & after.metrics]
        pair.metrics = [found for name in names if (found := self._metric_change(name, comparisons))]
        times = next((each for each in pair.metrics if each.name == "latency"), None)
        if times and self._times_apart():
            pair.metrics = [each for each in pair.metrics if not self._is_time(each.name)]
            pair.times_apart = times.before, times.after
        moved = [change for name in self._f1s for change in self._class_changes(name)]
        pair.classes = sorted(moved, key=lambda each: (-abs(each.after - each.before), each.name))[:MOST_CLASSES]
        pair.broken_cases = self._examples(-1, min(limit, pair.broke))
        pair.fixed_cases = self._examples(1, min(limit, pair.fixed))
        return pair

    @property
    def _f1s(self) -> list[str]:
        return [name for name in self.after.layout.classes if name in self.before.layout.classes]

    def _predictions(self, metric: str) -> tuple[Predictions, Predictions]:
        """Before and after, on the cases that both have, and both in the later run's classes and units."""
        layout, earlier = self.after.layout, self.before.layout
        old, new = self.before.labelled(metric), self.after.labelled(metric)
        both = ~np.isnan(self.after.by_case(metric) - self._earlier(metric))
        numbers = dict(layout.classes[metric].numbers)
        renumbered = np.array([*(numbers.setdefault(name, len(numbers)) for name in earlier.classes[metric].names), -1])
        slots = (self.origins[:, None] * earlier.repeats + np.arange(earlier.repeats)).ravel()
        like_old = copy.copy(layout)
        like_old.repeats = earlier.repeats
        moved = new._replace(
            layout=like_old, truth=renumbered[old.truth[slots]], predicted=renumbered[old.predicted[slots]]
        )
        before = moved.predictions(old.scored[slots] & both.repeat(earlier.repeats))
        after = new.predictions(new.scored & both.repeat(layout.repeats))
        if layout.size == 1:  # One case's repeats are not paired across runs, so they are one observation.
            before, after = (replace(each, unit=each.unit * 0) for each in (before, after))
        return replace(before, classes=len(numbers)), replace(after, classes=len(numbers))

    def _class_changes(self, metric: str) -> Iterator[ClassChange]:
        sides = self._predictions(metric)
        for name, number in self.after.layout.classes[metric].numbers.items():
            before, after = (Figure("f1", number).value(side) for side in sides)
            if abs(after - before) > NOISE:
                yield ClassChange(metric, name, before, after)

    def _is_time(self, metric: str) -> bool:
        return self.after.run.is_measure(metric) and is_time(metric)

    def _times_apart(self) -> bool:
        timed = ~np.isnan(self.after.by_case("latency") - self._earlier("latency"))
        if self.before.run.summary.name != self.after.run.summary.name:
            return bool(timed.any())
        return bool((np.append(self.before.timed_in, math.nan)[self.origins] != self.after.timed_in)[timed].any())

    def _earlier(self, metric: str) -> Floats:
        return np.append(self.before.by_case(metric), math.nan)[self.origins]

    def _metric_change(self, metric: str, comparisons: int) -> MetricChange | None:
        layout, old, new = self.after.layout, self._earlier(metric), self.after.by_case(metric)
        gaps = new - old
        if not len(known(gaps)):
            return None
        if metric in self._f1s:
            average, (was, now) = Figure("f1", layout.classes[metric].average), self._predictions(metric)
            gap = estimates.as_difference(1, average.gap(now, was, estimates.ALPHA / comparisons), gaps)
            return MetricChange(metric, average.value(was), average.value(now), gap.model_dump())
        if metric in layout.classes or metric in self.before.layout.classes:
            return None  # It is an F1 on one side, and a plain mean on the other.

        def by_slot(by_case: Floats) -> Floats:
            paired = np.where(np.isnan(gaps), math.nan, by_case)
            # One case's repeats are not paired across runs, so they are one observation.
            return paired if layout.size == 1 else np.repeat(paired, layout.repeats)

        cases = range(layout.size)
        by_unit = known(layout.by_unit(by_slot(gaps), cases))
        run = self.after.run
        difference = estimates.paired(run.direction(metric), run.is_measure(metric), by_unit, gaps, comparisons)
        assert difference
        before, after = (layout.mean(by_slot(each), cases) for each in (old, new))
        return MetricChange(metric, before, after, difference.model_dump() | {"delta": after - before})

    def _examples(self, sign: int, limit: int) -> list[CaseChange]:
        """The cases that moved furthest this way."""
        gains = self.after.run.direction(self.metric) * self.gaps
        moved = (
            CaseChange(
                self.before.row(self.metric, int(self.origins[position]), worst=sign > 0),
                self.after.row(self.metric, int(position), worst=sign < 0),
            )
            for position in np.argsort(-sign * gains, kind="stable")[:limit]
        )
        return batch(moved, limit, BATCH_BYTES // MOST_PAIRS)
