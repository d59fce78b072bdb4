"""Runners as a Job: how to build one, and how to read what became of it."""

from collections.abc import Mapping, Sequence

from bakeoff_core.spec.base import Json
from bakeoff_operator import diagnosis
from bakeoff_operator.agent_container import with_agent
from bakeoff_operator.kube import JOB, created, seconds, true_condition
from bakeoff_operator.ownership import controller
from bakeoff_operator.pods import CALIBRATE, Order, pod_template
from bakeoff_operator.settings import Patience, Settings
from bakeoff_operator.staffing import Crash, Workload
from bakeoff_operator.trouble import Trouble, worst

_LONGEST_NAME = 57  # Its pods' names then hold all of it.
_CALIBRATION_SECONDS = 6 * 3600
# Failed waits until every pod has stopped, and one on a lost node never does. FailureTarget does not wait.
_ENDS = ("Complete", "Failed", "FailureTarget")
_POD_COUNTS = ("active", "terminating", "succeeded", "failed")


def build(order: Order, settings: Settings) -> Json:
    role = order.duty.role
    replicas = 1 if order.ray or role in ("optimize", CALIBRATE) else order.runner.replicas
    template = pod_template(order, settings)
    spec = {
        "parallelism": replicas,
        "completions": replicas,
        # The operator tries again itself: at once after a disruption, and only a few times after a crash.
        "backoffLimit": replicas - 1,
        "activeDeadlineSeconds": _CALIBRATION_SECONDS if role == CALIBRATE else None,
        "template": with_agent(template, order.agent) if order.agent else template,
    }
    return order.workload(JOB, spec, _LONGEST_NAME)


def pods_of(job: Json, pods: Sequence[Json]) -> list[Json]:
    return [pod for pod in pods if controller(pod).get("uid") == job["metadata"]["uid"]]


def read(job: Json, pods: Sequence[Json], warnings: Mapping[str, str], patience: Patience, now: float) -> Workload:
    """`warnings` holds the latest warning Event of the Job or a pod, by UID."""
    name, status = job["metadata"]["name"], job.get("status", {})
    if end := next(filter(None, (true_condition(job, each) for each in _ENDS)), None):
        timed_out = Crash("RunnerTimedOut", f"The Job {name} ran out of time.", permanent=True)
        crash = timed_out if end.get("reason") == "DeadlineExceeded" else _last_crash(pods)
        return Workload(job, ended_at=seconds(end["lastTransitionTime"]), crash=crash)
    if any(map(diagnosis.is_running, pods)):
        return Workload(job, running=True)
    if alive := list(filter(diagnosis.is_alive, pods)):
        return Workload(job, blocked=worst(diagnosis.blocked(pod, warnings, patience, now) for pod in alive))
    if lingering := list(filter(_has_sidecar_left, pods)):
        ended_at = max(seconds(diagnosis.termination(pod)["finishedAt"]) for pod in lingering)
        return Workload(job, ended_at=ended_at, crash=_last_crash(pods))
    if refusal := warnings.get(job["metadata"]["uid"]):
        return Workload(job, blocked=diagnosis.refused(refusal, patience))
    if now - created(job) > patience.capacity and not pods and not any(map(status.get, _POD_COUNTS)):
        return Workload(job, blocked=Trouble("PodNotStarted", f"The Job {name} has made no pod."))
    return Workload(job)


def _has_sidecar_left(pod: Json) -> bool:
    """A mesh's proxy does not end with the runner, and so the Job never would."""
    containers = pod["status"].get("containerStatuses", ())
    return bool(diagnosis.termination(pod)) and any("running" in each["state"] for each in containers)


def _last_crash(pods: Sequence[Json]) -> Crash | None:
    ended = (pod for pod in sorted(pods, key=created, reverse=True) if not diagnosis.is_alive(pod))
    return next(filter(None, map(diagnosis.crash, ended)), None)
