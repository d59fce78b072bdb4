"""Questions about stored evidence. `queries` has their types, and `answer` serves the local store and a cluster's."""

from bakeoff_core.reading.answers import answer
from bakeoff_core.reading.queries import AnyQuery, Query

__all__ = ["AnyQuery", "Query", "answer"]
