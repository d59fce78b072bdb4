"""Runners as a RayJob: how to build one, and how to read what became of it."""

import math
import re
from collections.abc import Mapping, Sequence

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.runner import RaySettings
from bakeoff_operator.kube.objects import RAY_JOB, created, seconds, true_condition
from bakeoff_operator.settings import GracePeriods, Settings
from bakeoff_operator.stalls import Blocker, worst
from bakeoff_operator.workloads import diagnosis
from bakeoff_operator.workloads.plan import Crash, Workload, started
from bakeoff_operator.workloads.pods import IDENTITY_VOLUME, PodRequest, pod_template, queued

# KubeRay chooses its probes by this, and checks that tokens are supported. Any later Ray will do in the image.
RAY_VERSION = "2.61.0"
# A Ray takes long to start and its actors hold loaded models, so it waits for more work longer than a Job does.
IDLE_SECONDS = 60.0

_LONGEST_NAME = 47
_OBJECT_STORE_BYTES = 256 * 2**20
_GPU = "nvidia.com/gpu"
# KubeRay runs a container's command before `ray start`. With no such file, a head asks the clouds' metadata addresses
# where it runs, even with usage statistics off.
_STAY_QUIET = "echo {} > ~/ray_bootstrap_config.yaml"
_WITHOUT_KUBERAY = "Install KubeRay 1.6 or later, or remove `runner.ray`."


def build(request: PodRequest, settings: Settings) -> Json:
    ray, defaults = request.runner.ray, settings.runner
    assert ray
    # Ray counts a node's resources in whole numbers. An actor takes all of them, so that each has a pod.
    cpus, gpus = math.ceil(ray.cpus), math.ceil(ray.gpus)
    variables = {
        "BAKEOFF_RAY": ray.model_copy(update={"cpus": cpus, "gpus": gpus}).model_dump_json(),
        "BAKEOFF_IDLE_SECONDS": f"{max(defaults.idle, IDLE_SECONDS):g}",
    }
    head = _node(request, settings, defaults.ray.head_resources, variables, cpus=0, gpus=0)
    [container] = head["template"]["spec"]["containers"]
    entrypoint, container["command"] = " ".join(container["command"]), [_STAY_QUIET]

    resources = _worker_resources(request.runner.resources or defaults.ray.worker_resources, ray)
    workers = _node(request, settings, resources, {}, cpus=cpus, gpus=gpus)
    workers |= {"groupName": "workers", **dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), ray.workers)}
    pod = workers["template"]["spec"]
    [container] = pod["containers"]
    del container["command"]
    # Only the driver speaks to the operator.
    container["env"] = [each for each in container["env"] if each.get("name") not in variables]
    for holder, field in ((pod, "volumes"), (container, "volumeMounts")):
        holder[field] = [each for each in holder[field] if each["name"] != IDENTITY_VOLUME]

    spec = {
        "entrypoint": entrypoint,
        "submissionMode": "HTTPMode",  # The default's submitter pod does not meet `restricted`.
        "shutdownAfterJobFinishes": True,
        "backoffLimit": 0,  # The operator tries again itself.
        "rayClusterSpec": {
            "rayVersion": RAY_VERSION,
            "authOptions": {"mode": "token"},
            "headGroupSpec": head,
            "workerGroupSpecs": [workers],
        },
    }
    return request.workload(RAY_JOB, spec, _LONGEST_NAME)


def _node(
    request: PodRequest, settings: Settings, resources: Json, variables: dict[str, str], cpus: int, gpus: int
) -> Json:
    template = pod_template(request, settings)
    [container] = template["spec"]["containers"]
    ours: list[Json] = [
        *({"name": name, "value": value} for name, value in (variables | {"RAY_USAGE_STATS_ENABLED": "0"}).items()),
        {"name": "BAKEOFF_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
    ]
    names = {each["name"] for each in ours}
    container["env"] = [*(each for each in container["env"] if each.get("name") not in names), *ours]
    container["resources"] = resources
    params = {
        "num-cpus": str(cpus),
        "num-gpus": str(gpus),
        "object-store-memory": str(_OBJECT_STORE_BYTES),
        "node-ip-address": "$BAKEOFF_POD_IP",
    }
    return {"rayStartParams": params, "template": template}


def _worker_resources(resources: Json, ray: RaySettings) -> Json:
    """With what an actor takes, wherever they are silent."""
    requests, limits = dict(resources.get("requests") or {}), dict(resources.get("limits") or {})
    if "cpu" not in requests | limits:
        requests["cpu"] = f"{ray.cpus:g}"
    if ray.gpus and not any("gpu" in name or "/mig-" in name for name in limits):
        limits[_GPU] = math.ceil(ray.gpus)
    return resources | {"requests": requests, "limits": limits}


def is_worker(pod: Json) -> bool:
    return bool(pod["metadata"].get("labels", {}).get("ray.io/node-type") == "worker")


def pods_of(job: Json, pods: Sequence[Json]) -> list[Json]:
    cluster = job.get("status", {}).get("rayClusterName")
    return [pod for pod in pods if cluster and pod["metadata"].get("labels", {}).get("ray.io/cluster") == cluster]


def not_installed(grace: GracePeriods) -> Blocker:
    return Blocker(Reason.KUBE_RAY_MISSING, f"This cluster has no RayJobs. {_WITHOUT_KUBERAY}", grace.missing)


def read(job: Json, pods: Sequence[Json], warnings: Mapping[str, str], grace: GracePeriods, now: float) -> Workload:
    """`warnings` holds the latest warning Event of a pod, by UID."""
    name, status = job["metadata"]["name"], job.get("status", {})
    stage, age = status.get("jobDeploymentStatus"), now - started(job)
    if stage in ("Complete", "Failed", "ValidationFailed"):
        ended_at = seconds(status["endTime"]) if status.get("endTime") else created(job)
        return Workload(job, ended_at=ended_at, crash=_crash(job))
    # On its way from Suspended to Initializing, a RayJob has no stage for a moment.
    suspended = stage in ("Suspending", "Suspended") or (not stage and "startTime" in status)
    if waiting := queued(job, shows_suspended=suspended):
        return Workload(job, blocked=waiting)
    cluster = {"status": status.get("rayClusterStatus", {})}
    if stage == "Running":
        # KubeRay replaces a lost head and submits the job again, as often as that happens, and goes on saying Running.
        heads = [pod for pod in pods if not is_worker(pod) and diagnosis.is_running(pod)]
        began = true_condition(cluster, "RayClusterProvisioned")
        if any(not began or created(head) <= seconds(began["lastTransitionTime"]) for head in heads):
            return Workload(job, running=True)
        message = f"The RayJob {name} lost its head pod. If that ran out of memory, raise `runner.ray.headResources`"
        return Workload(job, ended_at=created(job), crash=Crash(Reason.RAY_HEAD_LOST, f"{message} in the chart."))
    blockers = [diagnosis.blocked(pod, warnings, grace, now) for pod in pods]
    if refusal := true_condition(cluster, "ReplicaFailure"):
        blockers.append(diagnosis.refused(refusal.get("message", ""), grace))
    if blocker := worst(blockers):
        return Workload(job, blocked=blocker)
    if not (stage or suspended) and age > grace.missing:
        message = f"No controller has taken up the RayJob {name}. {_WITHOUT_KUBERAY}"
        return Workload(job, blocked=Blocker(Reason.KUBE_RAY_MISSING, message))
    if suspended:
        message = f"The RayJob {name} is suspended."
        return Workload(job, blocked=Blocker(Reason.RAY_JOB_SUSPENDED, message, grace.capacity))
    if age > grace.capacity:
        message = f"The RayJob {name} has not started in {grace.capacity:g} s. Its image needs bakeoff[ray] and bash."
        return Workload(job, blocked=Blocker(Reason.RAY_NOT_STARTED, message))
    return Workload(job)


def _crash(job: Json) -> Crash | None:
    """None if the driver left in good order. Ray's message ends with the driver's log, which may hold a key."""
    name, status = job["metadata"]["name"], job["status"]
    stage, outcome, message = status["jobDeploymentStatus"], status.get("jobStatus"), status.get("message", "")
    more = f"See `kubectl describe -n {job['metadata']['namespace']} rayjob {name}`."
    if stage == "ValidationFailed":
        return Crash(Reason.RAY_JOB_INVALID, f"KubeRay refused the RayJob {name}: {message}", permanent=True)
    if outcome == "SUCCEEDED":
        times = status.get("rayJobInfo", {})
        known = times.get("startTime") and times.get("endTime")
        # With work left, only a driver that waited for some has a reason to leave.
        if known and seconds(times["endTime"]) - seconds(times["startTime"]) >= IDLE_SECONDS:
            return None
        return Crash(Reason.NO_RESULT, f"A Ray driver exited with 0 and gave no result. {more}")
    if outcome == "STOPPED":
        return Crash(Reason.RAY_JOB_STOPPED, f"The RayJob {name} was stopped before its work was done.")
    if status.get("reason") in ("DeadlineExceeded", "PreRunningDeadlineExceeded"):
        return Crash(Reason.RUNNER_TIMED_OUT, f"The RayJob {name} ran out of time.", permanent=True)
    if exited := re.search(r"failed with exit code (-?\d+)", message):
        said = diagnosis.termination_message("".join(re.findall(r'^\{"reason": .*', message, re.MULTILINE)[-1:]))
        return diagnosis.exited(int(exited[1]), said, more)
    cause = status.get("reason") or "with no reason"
    return Crash(Reason.RAY_JOB_FAILED, f"The RayJob {name} failed ({cause}). {more}")
