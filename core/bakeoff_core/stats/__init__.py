"""Intervals, sample sizes and judge statistics over arrays of per-unit values. docs/statistics.md has the methods."""

from bakeoff_core.stats.intervals import Interval, bounded_interval
from bakeoff_core.stats.judges import agreement
from bakeoff_core.stats.sizing import cases_to_decide, decidable_margin

__all__ = ["Interval", "agreement", "bounded_interval", "cases_to_decide", "decidable_margin"]
