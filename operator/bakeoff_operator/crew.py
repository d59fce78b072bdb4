"""Observes an Experiment's or a Judge's runners, and applies a staffing plan to them."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from bakeoff_core.resources.base import Json
from bakeoff_operator import jobs
from bakeoff_operator.kube import CONFIG_MAP, EVENT, JOB, POD, ApiError, Kube, annotations, created
from bakeoff_operator.ownership import children_of, controller
from bakeoff_operator.pods import Order
from bakeoff_operator.settings import Settings
from bakeoff_operator.sources import COPY_OF, Sources
from bakeoff_operator.staffing import Opening, Staffing, Workload, staff

# A refused pod shows only in an Event, which nothing watches. So a young Job with no pod is looked at again.
_REFUSAL_SHOWS = 2.0
_YOUNG = 10.0
_RETRY_SECONDS = 5.0


def manifest(order: Order, settings: Settings) -> Json:
    """The workload that carries out an order. This is the one place that chooses its kind."""
    return jobs.build(order, settings)


@dataclass(frozen=True)
class Crew:
    kube: Kube
    settings: Settings
    owner: Json
    workloads: list[Workload]
    pods: list[Json]

    @classmethod
    async def observe(cls, kube: Kube, settings: Settings, owner: Json) -> "Crew":
        namespace, uid = owner["metadata"]["namespace"], owner["metadata"]["uid"]
        # Jobs first, so that the pods of a Job that has ended are seen to have ended too.
        found = await kube.find(JOB, namespace, labelSelector=children_of(owner))
        pods = await kube.find(POD, namespace, labelSelector=children_of(owner))
        workloads, now, patience = [], time.time(), settings.stall_after
        for job in (job for job in found if controller(job).get("uid") == uid):
            own = [pod for pod in pods if controller(pod).get("uid") == job["metadata"]["uid"]]
            late = [
                pod for pod in own if pod["status"].get("phase") == "Pending" and now - created(pod) > patience.capacity
            ]
            suspects = late if own or now - created(job) < 1 else [job]
            warnings = {each["metadata"]["uid"]: await _warning(kube, each) for each in suspects}
            workloads.append(jobs.read(job, own, warnings, patience, now))
        return cls(kube, settings, owner, workloads, pods)

    @property
    def alive(self) -> list[Json]:
        return [pod for pod in self.pods if jobs.is_alive(pod)]

    async def dismiss(self) -> Staffing:
        return await self.fill([], Sources(self.owner, {}))

    async def fill(self, openings: Sequence[Opening], sources: Sources) -> Staffing:
        now = time.time()
        plan = staff(openings, self.workloads, now)
        try:
            await asyncio.gather(*map(self.kube.delete, plan.stop))
            if plan.start or plan.stop:
                await self._keep_copies(sources.copies() if openings else [])
            for workload in plan.start:
                await self.kube.create(workload)
        except ApiError as error:  # The pass goes on, so that status says why, and no older verdict stays.
            plan.troubles.append(jobs.refused(str(error), self.settings.stall_after))
            plan.look_again = min(plan.look_again, _RETRY_SECONDS)
        with_pods = {controller(pod).get("uid") for pod in self.pods}
        bare = (each.body for each in self.workloads if each.body["metadata"]["uid"] not in with_pods)
        if (plan.start and not plan.troubles) or any(now - created(job) < _YOUNG for job in bare):
            plan.look_again = min(plan.look_again, _REFUSAL_SHOWS)
        return plan

    async def _keep_copies(self, wanted: Sequence[Json]) -> None:
        namespace = self.owner["metadata"]["namespace"]
        found = await self.kube.find(CONFIG_MAP, namespace, bare=True, labelSelector=children_of(self.owner))
        present = {each["metadata"]["name"]: each for each in found if COPY_OF in annotations(each)}
        lacking = [each for each in wanted if present.pop(each["metadata"]["name"], None) is None]
        await asyncio.gather(*map(self.kube.delete, present.values()))
        await asyncio.gather(*map(self.kube.create, lacking))


async def _warning(kube: Kube, body: Json) -> str:
    metadata = body["metadata"]
    selector = f"involvedObject.uid={metadata['uid']},type=Warning"
    events = await kube.find(EVENT, metadata["namespace"], fieldSelector=selector)
    return str(max(events, key=lambda event: event.get("lastTimestamp") or "", default={}).get("message", ""))
