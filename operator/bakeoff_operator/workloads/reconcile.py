"""Observes the workloads of an Experiment or a Judge, and applies a plan to them."""

import asyncio
import time
from collections.abc import Sequence

from bakeoff_core.spec.base import Json
from bakeoff_operator.kube.client import ApiError, Kube
from bakeoff_operator.kube.objects import CONFIG_MAP, EVENT, JOB, POD, RAY_JOB, annotations, created, is_deleted
from bakeoff_operator.kube.ownership import children_of, controller
from bakeoff_operator.settings import GracePeriods, Settings
from bakeoff_operator.stalls import Blocker
from bakeoff_operator.workloads import diagnosis, jobs, rayjobs
from bakeoff_operator.workloads.plan import ObservedWorkloads, WorkloadPlan
from bakeoff_operator.workloads.pods import PodRequest
from bakeoff_operator.workloads.sources import COPY_OF


def build_workload(request: PodRequest, settings: Settings) -> Json:
    ray = request.runner.ray  # One that exists already needs only a driver, which is a plain Job.
    return rayjobs.build(request, settings) if ray and not ray.address else jobs.build(request, settings)


async def observe_workloads(kube: Kube, owner: Json, grace: GracePeriods) -> ObservedWorkloads:
    namespace, uid = owner["metadata"]["namespace"], owner["metadata"]["uid"]
    # Jobs first, so that the pods of a Job that has ended are seen to have ended too.
    found, on_ray = await asyncio.gather(
        kube.find(JOB, namespace, labelSelector=children_of(owner)), _ray_jobs(kube, owner)
    )
    pods = await kube.find(POD, namespace, labelSelector=children_of(owner))
    workloads, now = [], time.time()
    for job in found + on_ray:
        if controller(job).get("uid") != uid or is_deleted(job):
            continue
        kind = rayjobs if job["kind"] == RAY_JOB.name else jobs
        own = [pod for pod in kind.pods_of(job, pods) if not is_deleted(pod)]  # A deleted pod is no crash.
        # Events are read only for what is slow to start: a pod that stays Pending, or a Job that has no pod.
        slow = [pod for pod in own if pod["status"].get("phase") == "Pending" and now - created(pod) > grace.capacity]
        if not own and now - created(job) >= 1:
            slow = [job]
        warnings = {each["metadata"]["uid"]: await _latest_warning(kube, each) for each in slow}
        workloads.append(kind.read(job, own, warnings, grace, now))
    return ObservedWorkloads(workloads, [pod for pod in pods if not rayjobs.is_worker(pod)])


async def apply_workloads(kube: Kube, owner: Json, plan: WorkloadPlan, grace: GracePeriods) -> list[Blocker]:
    """Returns the API server's refusals. They are not raised, because status must show them."""
    refusals = []
    try:
        await asyncio.gather(*map(kube.delete, plan.delete))
        if plan.create or plan.delete:
            await _keep_copies(kube, owner, plan.sources.copies() if plan.sources else [])
        for body in plan.create:
            try:
                await kube.create(body)
            except ApiError as error:
                if error.status != 404 or body["kind"] != RAY_JOB.name:
                    raise
                refusals.append(rayjobs.not_installed(grace))
    except ApiError as error:
        refusals.append(diagnosis.refused(str(error), grace))
    return refusals


async def _keep_copies(kube: Kube, owner: Json, wanted: Sequence[Json]) -> None:
    found = await kube.find(CONFIG_MAP, owner["metadata"]["namespace"], bare=True, labelSelector=children_of(owner))
    present = {each["metadata"]["name"]: each for each in found if COPY_OF in annotations(each)}
    by_name = {each["metadata"]["name"]: each for each in wanted}
    await asyncio.gather(*(kube.delete(body) for name, body in present.items() if name not in by_name))
    await asyncio.gather(*(kube.create(body) for name, body in by_name.items() if name not in present))


async def _ray_jobs(kube: Kube, owner: Json) -> list[Json]:
    try:
        return await kube.find(RAY_JOB, owner["metadata"]["namespace"], labelSelector=children_of(owner))
    except ApiError as error:
        if error.status != 404:
            raise
        return []


async def _latest_warning(kube: Kube, body: Json) -> str:
    metadata = body["metadata"]
    selector = f"involvedObject.uid={metadata['uid']},type=Warning"
    events = await kube.find(EVENT, metadata["namespace"], fieldSelector=selector)
    return str(max(events, key=lambda event: event.get("lastTimestamp") or "", default={}).get("message", ""))
