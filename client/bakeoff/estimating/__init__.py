"""What a run would spend, and what its dataset can decide, worked out with no model call."""

from bakeoff.estimating.forecast import estimate

__all__ = ["estimate"]
