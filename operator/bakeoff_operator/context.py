"""What the reconcilers and the API share."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from bakeoff_operator.evidence import Evidence
from bakeoff_operator.kube.client import Kube
from bakeoff_operator.kube.objects import Key
from bakeoff_operator.kube.workqueue import WorkQueue
from bakeoff_operator.settings import Settings
from bakeoff_operator.tenants import Tenants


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
class OperatorContext:
    settings: Settings
    kube: Kube
    evidence: Evidence
    queue: WorkQueue = field(default_factory=WorkQueue)
    dependencies: Dependencies = field(default_factory=Dependencies)
    reading_policies: asyncio.Lock = field(default_factory=asyncio.Lock)
    admitting: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def tenants(self) -> Tenants:
        return Tenants(self.kube, self.evidence, self.admitting)

    def wake_users(self, used: Key) -> None:
        for user in self.dependencies.users(used):
            self.queue.wake(user, urgent=True)
