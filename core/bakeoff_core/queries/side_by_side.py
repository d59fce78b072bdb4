"""Which Trials and cases to show side by side."""

import numpy as np

from bakeoff_core.queries import protocol
from bakeoff_core.queries.protocol import Lineup
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.queries.values import RunValues
from bakeoff_core.scorecard.arrays import ERROR, MISSING, SCORED


def lineup(run: StoredRun, query: protocol.ChooseLineup) -> Lineup:
    chosen, metric = run.chosen(query.trials), query.metric
    baseline, favourite = run.trial(run.card.baseline), run.favourite
    if baseline and baseline not in chosen:  # An output means little without the one that it would replace.
        chosen.append(baseline)
    chosen.sort(key=lambda t: (t is not baseline, t is not favourite, run.place(t)))
    shown = list(map(RunValues(run).of, chosen[: protocol.MOST_LINEUP_TRIALS]))
    shown = [each for each in shown if each.slots_that(SCORED).any()]
    if not shown:
        return Lineup([], len(chosen), [], 0)

    slots = np.flatnonzero(np.any([each.slots_that(SCORED) for each in shown], axis=0))
    values = np.array([each.by_slot(metric)[slots] for each in shown])
    faults = np.sum([each.slots_that(ERROR | MISSING)[slots] for each in shown], axis=0)
    known = ~np.isnan(values)
    means = np.where(known.any(0), np.nansum(values, 0) / np.maximum(known.sum(0), 1), np.inf)
    spreads = np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values))
    # The two orders take turns: a slot goes by the earlier of its two places.
    worst, disputed = np.lexsort((means, -faults)), np.lexsort((means, -spreads))
    order = np.argsort(np.minimum(np.argsort(worst), np.argsort(disputed)), kind="stable")
    first = slots[order[: protocol.MOST_LINEUP_RESULTS // len(shown)]]
    return Lineup([each.trial.name for each in shown], len(chosen), first.tolist(), len(slots))
