"""Which Trials and cases to show side by side."""

import numpy as np

from bakeoff_core.analysis.case_changes import fixed_and_broke
from bakeoff_core.queries import protocol
from bakeoff_core.queries.protocol import Lineup
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.queries.values import TrialValues, layout_of
from bakeoff_core.spec.metrics import SCORE, UNBOUNDED, direction


def lineup(run: StoredRun, query: protocol.ChooseLineup) -> Lineup:
    chosen, metric = run.chosen(query.trials), query.metric
    baseline, favourite, layout = run.trial(run.card.baseline), run.favourite, layout_of(run)
    chosen.sort(key=lambda t: (t is not baseline, t is not favourite, run.place(t)))
    shown = [TrialValues(run, layout, trial) for trial in chosen[: protocol.MOST_LINEUP_TRIALS]]
    shown = [each for each in shown if each.scored_slots().any()]
    if not shown:
        return Lineup([], len(chosen), [], 0)

    slots = np.flatnonzero(np.any([each.scored_slots() for each in shown], axis=0))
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
    fixed, broke = map(np.flatnonzero, fixed_and_broke(direction(metric), layout.by_case(gaps)))
    gains = direction(metric) * np.nan_to_num(gaps).reshape(-1, layout.repeats)
    return {
        "fixed": (fixed * layout.repeats + gains[fixed].argmax(axis=1)).tolist(),
        "broke": (broke * layout.repeats + gains[broke].argmin(axis=1)).tolist(),
    }
