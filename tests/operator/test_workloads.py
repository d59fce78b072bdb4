import itertools
import time

import pytest

from bakeoff_operator.kube.client import ApiError
from bakeoff_operator.kube.objects import timestamp
from bakeoff_operator.workloads.plan import DesiredWorkload, plan_workloads
from bakeoff_operator.workloads.reconcile import apply_workloads, build_workload, observe_workloads
from tests.operator.objects import SETTINGS, order


class Cluster:
    """A finalizer holds whatever is deleted, name and all."""

    def __init__(self):
        self.objects, self._numbers = [], itertools.count(10_000)

    async def find(self, kind, namespace, **_):
        return [each for each in self.objects if each["kind"] == kind.name]

    async def create(self, body):
        metadata, number = body["metadata"], next(self._numbers)
        name = metadata.get("name") or f"{metadata['generateName']}{number}"
        if any(each["metadata"]["name"] == name for each in self.objects):
            raise ApiError(409, "It exists.")
        made = {"name": name, "uid": str(number), "creationTimestamp": timestamp(time.time())}
        self.objects.append(body | {"metadata": metadata | made})

    async def delete(self, body):
        body["metadata"]["deletionTimestamp"] = timestamp(time.time())


async def reconcile(cluster, asked):
    seen = await observe_workloads(cluster, asked.sources.owner, SETTINGS.stall_after)
    plan = plan_workloads([DesiredWorkload(build_workload(asked, SETTINGS))], seen, time.time())
    assert await apply_workloads(cluster, asked.sources.owner, plan, SETTINGS.stall_after) == []
    return plan


async def test_crashes_are_counted_while_kuberays_finalizer_holds_each_rayjob():
    cluster, asked, blockers = Cluster(), order(ray={}), []
    for _ in range(3):
        await reconcile(cluster, asked)
        cluster.objects[-1]["status"] = {"jobDeploymentStatus": "Failed", "jobStatus": "FAILED"}
        blockers.append((await reconcile(cluster, asked)).blocker)
    assert [each and each.reason for each in blockers] == [None, None, "RayJobFailed"]
    assert ["deletionTimestamp" in each["metadata"] for each in cluster.objects] == [True, True, False]


@pytest.mark.parametrize(("deleted", "crashes"), [(True, 0), (False, 1)])
async def test_a_pod_that_was_deleted_is_no_crash(deleted, crashes):
    cluster, asked = Cluster(), order()
    await reconcile(cluster, asked)
    [job] = cluster.objects
    job["status"] = {"conditions": [{"type": "Failed", "status": "True", "lastTransitionTime": timestamp(0)}]}
    metadata = {"name": "pod", "namespace": "team", "ownerReferences": [job["metadata"] | {"controller": True}]}
    await cluster.create({"kind": "Pod", "metadata": metadata, "status": {"phase": "Failed"}})
    if deleted:
        await cluster.delete(cluster.objects[-1])
    await reconcile(cluster, asked)
    [successor] = (await observe_workloads(cluster, asked.sources.owner, SETTINGS.stall_after)).workloads
    assert successor.history.crashes == crashes
