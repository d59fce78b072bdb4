"""What the operator has lately heard from an Experiment's runners, and how soon that calls for a pass."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from bakeoff_core.coordinator.handlers.loading import LOAD_SECONDS
from bakeoff_core.records.wire import Conclude, Evaluate, Fail, FinishLoad, Grant, Pool, Report, Request
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_operator.metrics import ModelCalls
from bakeoff_operator.stalls import Blocker
from bakeoff_operator.workloads.diagnosis import is_alive, is_running

PROGRESS_SECONDS = 2.0


@dataclass
class Activity:
    """A restart may lose all of this."""

    heard: dict[str, float] = field(default_factory=dict)  # By pod UID.
    has_empty_pool: bool = False  # Then new work needs a pass, to start a runner.
    planned: int = 0
    pace: float = PROGRESS_SECONDS  # How often progress is shown. It is slower for a large run.
    store_fault: Blocker | None = None  # What the last write for a runner met.
    calls: ModelCalls = field(default_factory=ModelCalls)

    def urgency(self, pool: Pool, request: Request[Any], answer: Any, planned: int | None) -> float | None:
        """Seconds until a pass is due. `planned` is the run's planned work after the request, if a pool is empty."""
        if isinstance(request, FinishLoad | Fail | Conclude) or (isinstance(answer, Grant) and answer.done):
            return 0
        news = isinstance(request, Report) and bool(request.results)
        if isinstance(request, Evaluate) or (news and pool.role == "produce"):
            return 0.05 if self.has_empty_pool else self.pace
        if not news:
            return None
        return 0 if planned not in (None, self.planned) else self.pace

    def alive(self, pods: Sequence[Json], listed_at: float) -> set[str]:
        """The UIDs of the pods that are alive, with those that first called after the pods were listed."""
        listed = {pod["metadata"]["uid"] for pod in pods}
        called = {uid for uid, when in self.heard.copy().items() if when >= listed_at}
        return {pod["metadata"]["uid"] for pod in pods if is_alive(pod)} | (called - listed)

    def silent(self, pods: Sequence[Json]) -> Iterator[Blocker]:
        """A running pod that says nothing for longer than a dataset may take to load has hung."""
        now, uids = time.time(), {pod["metadata"]["uid"] for pod in pods}
        self.heard = {uid: when for uid, when in self.heard.items() if uid in uids or now - when < LOAD_SECONDS}
        for pod in filter(is_running, pods):
            if now - self.heard.setdefault(pod["metadata"]["uid"], now) > LOAD_SECONDS:
                message = f"The pod {pod['metadata']['name']} has said nothing for {LOAD_SECONDS:g} s. Delete it."
                yield Blocker(Reason.RUNNER_SILENT, message)
