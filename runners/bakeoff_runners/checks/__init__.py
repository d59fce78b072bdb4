"""Scores outputs. docs/metrics.md describes each check."""

from bakeoff_runners.checks.kinds import checks_of
from bakeoff_runners.checks.scorer import Scorer
from bakeoff_runners.checks.validation import check_metrics, hidden_columns

__all__ = ["Scorer", "check_metrics", "checks_of", "hidden_columns"]
