"""Several Trials' results for the same cases, side by side."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from bakeoff_core import wording
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries import protocol
from bakeoff_core.queries.protocol import Evidence, Line, Lineup
from bakeoff_core.queries.stored import AT_A_TIME, StoredRun
from bakeoff_core.records.evidence import Case
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.store import cases


def lineup(run: StoredRun, query: protocol.ChooseLineup) -> Lineup:
    chosen, metric = run.chosen(query.trials), query.metric
    baseline, favourite = run.trial(run.card.baseline), run.favourite
    chosen.sort(key=lambda t: (t is not baseline, t is not favourite, run.place(t)))
    measured = {trial.name: _numbers(run, trial, metric) for trial in chosen[: protocol.MOST_LINEUP_TRIALS]}
    measured = {name: found for name, found in measured.items() if len(found[0])}
    if not measured:
        return Lineup([], len(chosen), [], 0)

    slots = np.unique(np.concatenate([own for own, *_ in measured.values()]))
    values = np.full((len(measured), len(slots)), np.nan)
    faults = np.zeros(len(slots))
    for row, (own, scores, faulty) in zip(values, measured.values(), strict=True):
        at = np.searchsorted(slots, own)
        row[at] = scores
        faults[at] += faulty
    known = ~np.isnan(values)
    means = np.where(known.any(0), np.nansum(values, 0) / np.maximum(known.sum(0), 1), np.inf)
    spreads = np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values))
    worst, disputed = np.lexsort((means, -faults)), np.lexsort((means, -spreads))
    order = np.argsort(np.minimum(np.argsort(worst), np.argsort(disputed)), kind="stable")
    first = slots[order[: protocol.MOST_LINEUP_RESULTS // len(measured)]]
    return Lineup(list(measured), len(chosen), first.tolist(), len(slots))


def _numbers(run: StoredRun, trial: TrialRecord, metric: str) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Its scored slots, their values, and whether each has an error or a missing score."""
    slots, measures = run.measures(trial)
    values = np.array([each.get(metric) for each in measures], dtype=float)
    return np.array(slots), values, np.array([bool(each["errors"]) or None in each.values() for each in measures])


def lines(run: StoredRun, query: protocol.ReadLines) -> Iterator[Line | None]:
    trials = [trial for name in query.trials if (trial := run.trial(name))]
    if len(trials) < len(query.trials):
        raise InvalidInput(f"{run.name} does not have all of those Trials.")
    repeats = run.summary.repeats
    for start in range(0, len(query.slots), AT_A_TIME):
        slots = query.slots[start : start + AT_A_TIME]
        bodies = cases.at(run.db, run.summary.id, {slot // repeats for slot in slots})
        stored = [run.evidence(trial, slots) for trial in trials]
        for slot in slots:
            case = bodies.get(slot // repeats)
            yield _line(case, slot, [each.get(slot) for each in stored], query) if case else None


def _line(case: Case, slot: int, results: list[Evidence | None], query: protocol.ReadLines) -> Line:
    def sent(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(sent, value))
        return protocol.EMPTY_IMAGE if wording.is_image(value) and len(value) > query.largest_image else value

    inputs, hidden = ({name: sent(value) for name, value in each.items()} for each in (case.inputs, case.hidden))
    return Line(replace(case, inputs=inputs, hidden=hidden), slot, results)
