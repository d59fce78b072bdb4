"""Classes and slices on which a Trial clearly collapsed, which a mean over all cases can hide."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from bakeoff_core import wording
from bakeoff_core.analysis import slices
from bakeoff_core.analysis.estimates import ALPHA
from bakeoff_core.analysis.layout import Floats, Layout, known
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.spec.metrics import SCORE
from bakeoff_core.stats.intervals import bounded_interval

_DROP = 0.2  # How much further than the other cases a part must have fallen from the baseline.
_FEWEST_CASES = 4  # Fewer cannot show it.
_MOST_TRIALS = 5
_MOST_NAMED = 3


class _Part(NamedTuple):
    words: str
    metric: str
    positions: list[int]


def about_collapses(run: RunState, leading: list[TrialState | None]) -> Iterator[str]:
    """For these Trials, and the first few that were declared."""
    layout, baseline = run.layout, run.baseline
    assert layout
    if not (layout.slices or layout.classes):
        return
    trials = dict.fromkeys([*leading, *(trial for trial in run.trials if trial.record.origin == "declared")])
    finished = [trial for trial in trials if trial and trial.role == "contestant" and trial.finished(layout.search)]
    for trial in finished[:_MOST_TRIALS]:
        cases = range(layout.size) if trial.finished(range(layout.size)) else layout.search
        other = baseline if baseline and baseline is not trial and baseline.finished(cases) else None
        found = trial.tally.cached("collapses", partial(_collapses, trial, other, cases), (cases, other))
        if found:
            yield f"{trial.name} collapsed on {wording.some(found, _MOST_NAMED)}."


def _parts(layout: Layout) -> Iterator[_Part]:
    for metric, classes in layout.classes.items():
        order = np.argsort(classes.truth, kind="stable")
        starts = np.searchsorted(classes.truth[order], range(len(classes.names)))
        for name, own in zip(classes.names, np.split(order, starts)[1:], strict=True):
            yield _Part(f"the class {name} of {metric} (recall", metric, own.tolist())
    for (column, value), positions in layout.slices.items():
        yield _Part(f"the slice {column}: {slices.named(value)} (score", SCORE, positions)


def _collapses(trial: TrialState, baseline: TrialState | None, cases: range) -> list[str]:
    """Worst first. The parts share one chance of a false alarm."""
    layout = trial.tally.layout
    parts = [part for part in _parts(layout) if len(part.positions) >= _FEWEST_CASES]
    metrics = {part.metric for part in parts}
    ours = {metric: _Values(layout.by_case(trial.tally.by_slot(metric, cases))) for metric in metrics}
    theirs = {metric: layout.by_case(baseline.tally.by_slot(metric, cases)) for metric in metrics if baseline}
    gaps = {metric: _Values(ours[metric].by_case - values) for metric, values in theirs.items()}

    def upper_bound(values: _Values, inside: list[int]) -> float:
        kept = np.full(len(cases), np.nan)
        kept[inside] = values.by_case[inside]
        units = known(kept if layout.size == 1 else layout.by_unit(kept.repeat(layout.repeats), cases))
        return bounded_interval(units, ALPHA / len(parts), lowest=-1).high

    found = []
    for words, metric, positions in parts:
        inside = [position for position in positions if position < cases.stop]
        mean, elsewhere = ours[metric].inside_and_out(inside)
        gap, gap_elsewhere = gaps[metric].inside_and_out(inside) if baseline else (np.nan, np.nan)
        if gap <= min(gap_elsewhere, 0) - _DROP and upper_bound(gaps[metric], inside) < 0:
            against = f"{known(theirs[metric][inside]).mean():.2f} for the baseline"
        elif mean < elsewhere / 2 and upper_bound(ours[metric], inside) < elsewhere / 2:
            against = f"{elsewhere:.2f} on the other cases"
        else:
            continue
        count = wording.count(len(known(ours[metric].by_case[inside])), "case")
        found.append((mean, f"{words} {mean:.2f} on {count}, against {against})"))
    return [words for _, words in sorted(found)]


class _Values:
    """One value for each case, or NaN."""

    def __init__(self, by_case: Floats) -> None:
        self.by_case, self._sum, self._count = by_case, float(np.nansum(by_case)), len(known(by_case))

    def inside_and_out(self, inside: list[int]) -> tuple[float, float]:
        """The mean of these cases, and of the others. Both are NaN if either has no value."""
        own = known(self.by_case[inside])
        if not 0 < len(own) < self._count:
            return np.nan, np.nan
        return float(own.mean()), (self._sum - float(own.sum())) / (self._count - len(own))
