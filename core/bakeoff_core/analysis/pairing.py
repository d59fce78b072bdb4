"""Which of two Trials' results may be compared."""

import numpy as np

from bakeoff_core.analysis.layout import Flags
from bakeoff_core.analysis.state import TrialState


def timed_together(trial: TrialState, other: TrialState, cases: range) -> Flags:
    """For each slot, whether one run timed both, as a provider's speed drifts. A log's times stand as they are."""
    ours, theirs = (each.tally.made_in[each.tally.layout.slots(cases)] for each in (trial, other))
    if trial.logged or other.logged or not (trial.tally.reused or other.tally.reused):
        return np.ones(len(ours), dtype=bool)
    together: Flags = (ours == theirs) & (ours > 0)
    return together


def had(trial: TrialState, cases: range) -> Flags:
    """For each slot, whether it has a result at all. An earlier run has none for a case that came later."""
    return ~np.isnan(trial.tally.by_slot("errors", cases, missing=0))
