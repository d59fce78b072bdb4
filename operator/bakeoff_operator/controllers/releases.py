"""Which release answers at a Service, and whether a rollout is changing that. It does no I/O."""

from collections.abc import Sequence
from typing import NamedTuple

from bakeoff_core.digests import digest
from bakeoff_core.spec.base import Json
from bakeoff_operator.kube.objects import DEPLOYMENT, STATEFUL_SET, annotations, is_deleted, true_condition
from bakeoff_operator.kube.ownership import controller


class Release(NamedTuple):
    revision: str  # It changes with each rollout, and not when pods are added, removed or replaced by their like.
    rollout: str | None = None  # The one in progress, in words.


def behind(selector: dict[str, str], workloads: Sequence[Json], pods: Sequence[Json]) -> Release:
    """`pods` are those that the Service selects. `workloads` are all of the namespace's."""
    pods = [pod for pod in pods if pod["status"].get("phase") not in ("Succeeded", "Failed")]
    revisions, rollouts, owned = [], [], set[str]()
    for workload in workloads:
        own = [pod for pod in pods if _owns(workload, pod)]
        labels = workload["spec"]["template"].get("metadata", {}).get("labels", {})
        if own or selector.items() <= labels.items():
            owned |= {pod["metadata"]["name"] for pod in own}
            revisions.append(_revision(workload, own))
            if lack := _rollout_obstacle(workload, own):
                rollouts.append(f"the {workload['kind']} {workload['metadata']['name']} {lack}")
    left = [pod["metadata"]["name"] for pod in pods if is_deleted(pod) and pod["metadata"]["name"] not in owned]
    rollouts += (f"the pod {name} is still terminating" for name in left)
    return Release(digest(selector, sorted(revisions)), next(iter(rollouts), None))


def _hash(pod: Json) -> str:
    """Of the template that it was made from."""
    labels = pod["metadata"].get("labels", {})
    return str(labels.get("pod-template-hash") or labels.get("controller-revision-hash", ""))


def _owns(workload: Json, pod: Json) -> bool:
    parent, metadata = controller(pod), workload["metadata"]
    if workload["kind"] == DEPLOYMENT.name:
        return (parent.get("kind"), parent.get("name")) == ("ReplicaSet", f"{metadata['name']}-{_hash(pod)}")
    return bool(parent.get("uid") == metadata["uid"])


def _revision(workload: Json, pods: Sequence[Json]) -> str:
    if workload["kind"] == DEPLOYMENT.name:  # Its number also moves for a rollout that was undone.
        wanted = annotations(workload).get("deployment.kubernetes.io/revision")
    else:
        wanted = workload["spec"]["template"]
    # One that was paused halfway goes on with no new template.
    return digest(workload["metadata"]["uid"], wanted, len(set(map(_hash, pods))) > 1)


def _rollout_obstacle(workload: Json, pods: Sequence[Json]) -> str | None:
    """What keeps its rollout from being over."""
    spec, status = workload["spec"], workload.get("status", {})
    if spec.get("paused"):
        return None
    if status.get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return "has just been changed"
    if workload["kind"] == STATEFUL_SET.name:
        # A partition is how a StatefulSet is paused: the pods below it stay as they are.
        partition = spec.get("updateStrategy", {}).get("rollingUpdate", {}).get("partition", 0)
        first = spec.get("ordinals", {}).get("start", 0) + partition
        rolling = [pod for pod in pods if int(pod["metadata"]["name"].rpartition("-")[2]) >= first]
        old = any(_hash(pod) != status.get("updateRevision") for pod in rolling)
    else:
        present = status.get("replicas", status.get("currentNumberScheduled", 0))
        updated = status.get("updatedReplicas", status.get("updatedNumberScheduled", 0))
        # Those counts leave out terminating pods, which may still answer.
        old = updated < present or len(set(map(_hash, pods))) > 1
    if old:
        return "still has pods of an earlier release"
    wanted = spec.get("replicas", status.get("desiredNumberScheduled", 0))
    if (wanted or pods) and not any(true_condition(pod, "Ready") and not is_deleted(pod) for pod in pods):
        return "has no pod that is ready"
    return None
