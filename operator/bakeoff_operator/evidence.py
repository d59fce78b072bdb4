"""The operator's store, and its claim to be the only one that drives it."""

import logging
import threading
from contextlib import ExitStack

from bakeoff_core.coordinator import Coordinator
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.store import Store, StoreError

# A leader that is frozen or cut off for this long loses a PostgreSQL store to a standby.
LAPSE_SECONDS = 8.0

_log = logging.getLogger(__name__)
_CLAIMANT = "the operator"  # No Experiment can have this name.
_OTHER_LEADER = (Reason.ALREADY_RUNNING, Reason.CLAIM_LOST)


class Evidence:
    """Opens the store at its first use, so that one that cannot be opened shows in conditions, not as a crash loop.

    It claims the store for this process. One replica is no promise of that: a deleted pod overlaps its successor, and
    each would grant the same budget and miss the other's results.
    """

    def __init__(self, location: str, namespace: str | None = None, lapse: float = LAPSE_SECONDS) -> None:
        self.lapse = lapse if "://" in location else None  # The lock on a folder lasts as long as its process.
        self._location = location
        self._namespace = namespace or ""
        self._lock = threading.RLock()
        self._opened = ExitStack()
        self._store: Store | None = None
        self._coordinator: Coordinator | None = None
        self._fault: str | None = None  # The last that was logged.

    def coordinator(self) -> Coordinator:
        """Until it has the claim, it blocks, and raises StoreError."""
        if self._coordinator:
            return self._coordinator
        with self._lock:
            self._coordinator = self._coordinator or Coordinator(self._claimed())
            return self._coordinator

    def store(self) -> Store:
        return self.coordinator().store

    def holds_store(self) -> bool | None:
        """It blocks, and takes or renews the claim if it can. None if the store cannot say."""
        try:
            with self._lock:
                self.store().renew_claims()
        except StoreError as error:
            if error.reason in _OTHER_LEADER:
                return False
            if self._fault != str(error):
                self._fault = str(error)
                _log.warning("%s", error)
            return None
        self._fault = None
        return True

    def take_store(self) -> bool | None:
        """As `holds_store`, for a standby. One that lost the claim before it could lead starts again."""
        if not (holds := self.holds_store()) and self._coordinator:
            self.release()
        return holds

    def release(self) -> None:
        self._coordinator = self._store = None
        self._opened.close()

    def _claimed(self) -> Store:
        try:
            # A standby of a later release must not change the format under the leader.
            self._store = store = self._store or self._opened.enter_context(Store(self._location, upgrade=False))
            self._opened.enter_context(store.claim(self._namespace, _CLAIMANT, self.lapse))
        except (InvalidInput, OSError) as error:  # It is the chart's setting that is wrong, and no Experiment.
            self.release()
            raise StoreError(Reason.STORE_UNAVAILABLE, str(error)) from None
        except StoreError as error:
            if error.reason != Reason.ALREADY_RUNNING:  # A standby keeps its connection between tries.
                self.release()
            raise
        return store
