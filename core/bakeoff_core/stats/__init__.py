"""Intervals, sample sizes and judge statistics over arrays of per-unit values. docs/statistics.md has the methods."""

from bakeoff_core.stats.intervals import Interval, bounded_interval, percentile_interval, unbounded_interval
from bakeoff_core.stats.judges import Agreement, agreement, corrected_interval
from bakeoff_core.stats.pareto import pareto_front
from bakeoff_core.stats.repeats import pass_all_k, pass_at_k
from bakeoff_core.stats.sizing import cases_to_decide, decidable_margin

__all__ = [
    "Agreement",
    "Interval",
    "agreement",
    "bounded_interval",
    "cases_to_decide",
    "corrected_interval",
    "decidable_margin",
    "pareto_front",
    "pass_all_k",
    "pass_at_k",
    "percentile_interval",
    "unbounded_interval",
]
