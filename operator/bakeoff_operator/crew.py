"""Observes an Experiment's or a Judge's runners, and applies a staffing plan to them."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from bakeoff_core.spec.base import Json
from bakeoff_operator import diagnosis, jobs, rayjobs
from bakeoff_operator.kube import (
    CONFIG_MAP,
    EVENT,
    JOB,
    POD,
    RAY_JOB,
    ApiError,
    Kube,
    annotations,
    created,
    is_deleted,
)
from bakeoff_operator.ownership import children_of, controller
from bakeoff_operator.pods import Order
from bakeoff_operator.settings import Settings
from bakeoff_operator.sources import COPY_OF, Sources
from bakeoff_operator.staffing import Opening, Staffing, Workload, staff

# A refused pod shows only in an Event, which nothing watches. So a young Job with no pod is looked at again.
_REFUSAL_SHOWS = 2.0
_YOUNG = 10.0
_RETRY_SECONDS = 5.0
# Nothing watches RayJobs either, since KubeRay may be installed at any time.
_RAY_POLL = 5.0


def manifest(order: Order, settings: Settings) -> Json:
    """The workload that carries out an order. This is the one place that chooses its kind."""
    return rayjobs.build(order, settings) if rayjobs.is_wanted(order) else jobs.build(order, settings)


@dataclass(frozen=True)
class Crew:
    kube: Kube
    settings: Settings
    owner: Json
    workloads: list[Workload]
    pods: list[Json]  # Those that speak to the operator.

    @classmethod
    async def observe(cls, kube: Kube, settings: Settings, owner: Json) -> "Crew":
        namespace, uid = owner["metadata"]["namespace"], owner["metadata"]["uid"]
        # Jobs first, so that the pods of a Job that has ended are seen to have ended too.
        found, on_ray = await asyncio.gather(
            kube.find(JOB, namespace, labelSelector=children_of(owner)), _ray_jobs(kube, owner)
        )
        pods = await kube.find(POD, namespace, labelSelector=children_of(owner))
        workloads, now, patience = [], time.time(), settings.stall_after
        for job in (job for job in found + on_ray if controller(job).get("uid") == uid and not is_deleted(job)):
            kind = rayjobs if job["kind"] == RAY_JOB.name else jobs
            own = [pod for pod in kind.pods_of(job, pods) if not is_deleted(pod)]  # One that is deleted is no crash.
            late = [
                pod for pod in own if pod["status"].get("phase") == "Pending" and now - created(pod) > patience.capacity
            ]
            suspects = late if own or now - created(job) < 1 else [job]
            warnings = {each["metadata"]["uid"]: await _warning(kube, each) for each in suspects}
            workloads.append(kind.read(job, own, warnings, patience, now))
        return cls(kube, settings, owner, workloads, [pod for pod in pods if not rayjobs.is_worker(pod)])

    @property
    def alive(self) -> list[Json]:
        return [pod for pod in self.pods if diagnosis.is_alive(pod)]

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
                await self._start(workload, plan)
        except ApiError as error:  # The pass goes on, so that status says why, and no older verdict stays.
            plan.troubles.append(diagnosis.refused(str(error), self.settings.stall_after))
            plan.look_again = min(plan.look_again, _RETRY_SECONDS)
        if any(body["kind"] == RAY_JOB.name for body in (*plan.start, *(each.body for each in self.workloads))):
            plan.look_again = min(plan.look_again, _RAY_POLL)
        with_pods = {controller(pod).get("uid") for pod in self.pods}
        bare = (each.body for each in self.workloads if each.body["metadata"]["uid"] not in with_pods)
        if (plan.start and not plan.troubles) or any(now - created(job) < _YOUNG for job in bare):
            plan.look_again = min(plan.look_again, _REFUSAL_SHOWS)
        return plan

    async def _start(self, body: Json, plan: Staffing) -> None:
        try:
            await self.kube.create(body)
        except ApiError as error:
            if error.status != 404 or body["kind"] != RAY_JOB.name:
                raise
            plan.troubles.append(rayjobs.not_installed(self.settings.stall_after))

    async def _keep_copies(self, wanted: Sequence[Json]) -> None:
        namespace = self.owner["metadata"]["namespace"]
        found = await self.kube.find(CONFIG_MAP, namespace, bare=True, labelSelector=children_of(self.owner))
        present = {each["metadata"]["name"]: each for each in found if COPY_OF in annotations(each)}
        lacking = [each for each in wanted if present.pop(each["metadata"]["name"], None) is None]
        await asyncio.gather(*map(self.kube.delete, present.values()))
        await asyncio.gather(*map(self.kube.create, lacking))


async def _ray_jobs(kube: Kube, owner: Json) -> list[Json]:
    try:
        return await kube.find(RAY_JOB, owner["metadata"]["namespace"], labelSelector=children_of(owner))
    except ApiError as error:
        if error.status != 404:
            raise
        return []


async def _warning(kube: Kube, body: Json) -> str:
    metadata = body["metadata"]
    selector = f"involvedObject.uid={metadata['uid']},type=Warning"
    events = await kube.find(EVENT, metadata["namespace"], fieldSelector=selector)
    return str(max(events, key=lambda event: event.get("lastTimestamp") or "", default={}).get("message", ""))
