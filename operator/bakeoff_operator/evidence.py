"""The operator's store, and its claim to be the only one that drives it."""

import asyncio
import logging
import threading
from contextlib import ExitStack

from bakeoff_core.coordinator import Coordinator
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.store import Store, StoreError
from bakeoff_operator.kube.client import ApiError

_log = logging.getLogger(__name__)
_CLAIMANT = "the operator"  # No Experiment can have this name.
_CLAIM_SECONDS = 0.5
_OTHER_LEADER = (Reason.ALREADY_RUNNING, Reason.CLAIM_LOST)


class NotLeading(ApiError):
    """Another operator has the store, so this one may change nothing in the cluster."""

    def __init__(self) -> None:
        super().__init__(0, "Another operator has taken over the store.")


class Evidence:
    """Opens the store at its first use, so that one that cannot be opened shows in conditions, not as a crash loop.

    It claims the store for this process. One replica is no promise of that: a deleted pod overlaps its successor, and
    each would grant the same budget and miss the other's results.
    """

    def __init__(self, location: str, namespace: str | None = None) -> None:
        self._location = location
        self._namespace = namespace or ""
        self._lock = threading.Lock()
        self._claim = ExitStack()
        self._coordinator: Coordinator | None = None
        self._has_other_leader = False

    def coordinator(self) -> Coordinator:
        """It blocks, and raises StoreError."""
        with self._lock:
            if self._coordinator is None:
                try:
                    with ExitStack() as stack:
                        store = stack.enter_context(Store(self._location))
                        stack.enter_context(store.claim(self._namespace, _CLAIMANT))
                        self._claim = stack.pop_all()
                except (InvalidInput, OSError) as error:  # It is the chart's setting that is wrong, and no Experiment.
                    raise StoreError(Reason.STORE_UNAVAILABLE, str(error)) from None
                self._coordinator = Coordinator(store)
            return self._coordinator

    def store(self) -> Store:
        return self.coordinator().store

    def has_other_leader(self) -> bool:
        """It blocks, and takes or renews the claim if it can. While the store is away, its last answer stands."""
        try:
            store = self.store()
            with self._lock:
                store.renew_claims()
            self._has_other_leader = False
        except StoreError as error:
            self._has_other_leader |= error.reason in _OTHER_LEADER
        return self._has_other_leader

    async def wait_for_lead(self) -> None:
        while await asyncio.to_thread(self.has_other_leader):
            _log.info("Waiting for another operator to let go of the store.")
            await asyncio.sleep(_CLAIM_SECONDS)

    async def require_lead(self) -> None:
        if await asyncio.to_thread(self.has_other_leader):
            raise NotLeading

    async def keep_lead(self) -> None:
        """Until it raises NotLeading."""
        while True:
            await self.require_lead()
            await asyncio.sleep(_CLAIM_SECONDS)

    def release(self) -> None:
        self._coordinator = None
        self._claim.close()
