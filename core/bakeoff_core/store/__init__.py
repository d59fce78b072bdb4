"""The evidence store: every run, Trial, case, output, score and cost.

Each module here holds the queries of one table, as functions of a connection from `Store.read` or `Store.write`.
"""

from bakeoff_core.store.database import Store, StoreError

__all__ = ["Store", "StoreError"]
