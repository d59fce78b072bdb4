"""Several Trials' results for the same cases, side by side."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from bakeoff_core import wording
from bakeoff_core.analysis.case_changes import fixed_and_broke
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries import protocol
from bakeoff_core.queries.protocol import Evidence, Line, Lineup
from bakeoff_core.queries.stored import AT_A_TIME, StoredRun
from bakeoff_core.queries.values import TrialValues
from bakeoff_core.records.evidence import Case
from bakeoff_core.spec.metrics import SCORE, UNBOUNDED, direction
from bakeoff_core.store import cases


def lineup(run: StoredRun, query: protocol.ChooseLineup) -> Lineup:
    chosen, metric = run.chosen(query.trials), query.metric
    baseline, favourite = run.trial(run.card.baseline), run.favourite
    chosen.sort(key=lambda t: (t is not baseline, t is not favourite, run.place(t)))
    shown = [TrialValues(run, trial) for trial in chosen[: protocol.MOST_LINEUP_TRIALS]]
    shown = [each for each in shown if len(each.slots)]
    if not shown:
        return Lineup([], len(chosen), [], 0)

    slots = np.unique(np.concatenate([each.slots for each in shown]))
    values = np.array([each.by_slot(metric)[slots] for each in shown])
    faults = np.sum([each.faulty_slots()[slots] for each in shown], axis=0)
    known = ~np.isnan(values)
    means = np.where(known.any(0), np.nansum(values, 0) / np.maximum(known.sum(0), 1), np.inf)
    spreads = np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values))
    # The two orders take turns: a slot goes by the earlier of its two places.
    worst, disputed = np.lexsort((means, -faults)), np.lexsort((means, -spreads))
    order = np.argsort(np.minimum(np.argsort(worst), np.argsort(disputed)), kind="stable")
    first = slots[order[: protocol.MOST_LINEUP_RESULTS // len(shown)]]
    changes = [_changes(each, shown[0]) for each in shown[1:]] if shown[0].trial is baseline else []
    return Lineup([each.trial.name for each in shown], len(chosen), first.tolist(), len(slots), changes)


def _changes(own: TrialValues, baseline: TrialValues) -> dict[str, list[int]]:
    """The cases that the leaderboard counts as fixed and as broken. Each is given by its repeat that moved most."""
    card, layout = own.run.card, own.layout
    metric = SCORE if card.ranked_by is None or card.ranked_by in UNBOUNDED else card.ranked_by
    gaps = own.by_slot(metric) - baseline.by_slot(metric)
    # A Trial is measured on the holdout or on the search's cases, never on both.
    result, holdout_start = card.result(own.trial.name), (layout.size - card.dataset.holdout) * layout.repeats
    if result and result.split == "holdout":
        gaps[:holdout_start] = np.nan
    else:
        gaps[holdout_start:] = np.nan
    fixed, broke = map(np.flatnonzero, fixed_and_broke(metric, layout.by_case(gaps)))
    gains = direction(metric) * np.nan_to_num(gaps).reshape(-1, layout.repeats)
    return {
        "fixed": (fixed * layout.repeats + gains[fixed].argmax(axis=1)).tolist(),
        "broke": (broke * layout.repeats + gains[broke].argmin(axis=1)).tolist(),
    }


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
