"""What the reconcilers and the API share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from bakeoff_core.coordinator import Coordinator
from bakeoff_core.errors import InvalidInput
from bakeoff_core.store import Store, StoreError
from bakeoff_operator.kube import Key, Kube
from bakeoff_operator.settings import Settings
from bakeoff_operator.workqueue import WorkQueue


class Evidence:
    """Opens the store at its first use, so that one that cannot be opened shows in conditions, not as a crash loop."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._lock = threading.Lock()
        self._coordinator: Coordinator | None = None

    def coordinator(self) -> Coordinator:
        """It blocks, and raises StoreError."""
        with self._lock:
            if self._coordinator is None:
                try:
                    self._coordinator = Coordinator(Store(self._location))
                except InvalidInput as error:  # It is the chart's setting that is wrong, and no Experiment.
                    raise StoreError("StoreUnavailable", str(error)) from None
            return self._coordinator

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

    def wake_users(self, used: Key) -> None:
        for user in self.dependencies.users(used):
            self.queue.wake(user)
