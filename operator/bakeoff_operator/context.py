"""What the reconcilers and the API share."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from bakeoff_core.coordinator import Coordinator
from bakeoff_core.errors import InvalidInput
from bakeoff_core.store import Store, StoreError
from bakeoff_operator.kube import Key, Kube
from bakeoff_operator.limits import Intake
from bakeoff_operator.settings import Settings
from bakeoff_operator.workqueue import WorkQueue

_CLAIMANT = "the operator"  # No Experiment can have this name.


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

    def coordinator(self) -> Coordinator:
        """It blocks, and raises StoreError."""
        with self._lock:
            if self._coordinator is None:
                try:
                    store = Store(self._location)
                    self._claim.enter_context(store.claim(self._namespace, _CLAIMANT))
                except (InvalidInput, OSError) as error:  # It is the chart's setting that is wrong, and no Experiment.
                    raise StoreError("StoreUnavailable", str(error)) from None
                self._coordinator = Coordinator(store)
            return self._coordinator

    def is_anothers(self) -> bool:
        try:
            self.coordinator()
        except StoreError as error:
            return error.reason == "AlreadyRunning"
        return False

    def renew_claim(self) -> None:
        """PostgreSQL drops a claim with its connection, and does not say so."""
        with self._lock:
            if (held := self._coordinator) and held.store.folder is None:
                self.release()
                self._claim.enter_context(held.store.claim(self._namespace, _CLAIMANT))
                self._coordinator = held

    def release(self) -> None:
        self._coordinator = None
        with suppress(StoreError):
            self._claim.close()

    def store(self) -> Store:
        return self.coordinator().store


class Dependencies:
    """Which Experiments and Judges to look at again when a ConfigMap or a Judge changes."""

    def __init__(self) -> None:
        self._uses: dict[Key, set[Key]] = {}
        self._finding: dict[Key, set[Key]] = {}

    @contextmanager
    def of(self, user: Key) -> Iterator[set[Key]]:
        """A pass adds each key before it reads that object, so that no change falls between the two."""
        found = self._finding[user] = set()
        try:
            yield found
        finally:
            self._uses[user] = self._finding.pop(user)
            if not found:
                del self._uses[user]

    def users(self, used: Key) -> set[Key]:
        return {user for known in (self._uses, self._finding) for user, uses in known.items() if used in uses}


@dataclass(frozen=True)
class Context:
    settings: Settings
    kube: Kube
    evidence: Evidence
    queue: WorkQueue = field(default_factory=WorkQueue)
    dependencies: Dependencies = field(default_factory=Dependencies)
    intake: Intake = field(default_factory=Intake)

    def wake_users(self, used: Key) -> None:
        for user in self.dependencies.users(used):
            self.queue.wake(user)
