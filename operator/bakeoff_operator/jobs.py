"""Runners as a Job: how to build one, and how to read what became of it."""

from collections.abc import Mapping, Sequence

import msgspec

from bakeoff_core.digests import child_name
from bakeoff_core.resources.base import GROUP, Json
from bakeoff_operator.agent_container import with_agent
from bakeoff_operator.kube import JOB, created, seconds, true_condition
from bakeoff_operator.ownership import child, controller
from bakeoff_operator.pods import CALIBRATE, CONTAINER, Order, pod_template
from bakeoff_operator.settings import Patience, Settings
from bakeoff_operator.staffing import Crash, Workload
from bakeoff_operator.trouble import Trouble, worst

DUTY = f"{GROUP}/duty"
# With this exit code a runner says that trying again at once cannot help.
PERMANENT_EXIT = 2

_CALIBRATION_SECONDS = 6 * 3600
_IMAGE_FAULTS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")


class _LastWords(msgspec.Struct):
    """A runner's termination message. Logs are never quoted in its place, since they may hold a key."""

    reason: str = ""
    message: str = ""


def build(order: Order, settings: Settings) -> Json:
    """Its name changes with anything in it, so an edit replaces it."""
    duty, metadata = order.duty, order.owner["metadata"]
    replicas = 1 if order.ray or duty.role in ("optimize", CALIBRATE) else order.runner.replicas
    template = pod_template(order, settings)
    spec = {
        "parallelism": replicas,
        "completions": replicas,
        # The operator tries again itself: at once after a disruption, and only a few times after a crash.
        "backoffLimit": replicas - 1,
        "activeDeadlineSeconds": _CALIBRATION_SECONDS if duty.role == CALIBRATE else None,
        "template": with_agent(template, order.agent) if order.agent else template,
    }
    name = child_name(metadata["name"], duty.variant or duty.role, unique=(metadata["uid"], duty, spec), limit=57)
    return child(order.owner, JOB, name, {DUTY: msgspec.json.encode(duty).decode()}, spec=spec)


def pods_of(job: Json, pods: Sequence[Json]) -> list[Json]:
    return [pod for pod in pods if controller(pod).get("uid") == job["metadata"]["uid"]]


def is_alive(pod: Json) -> bool:
    return pod["status"].get("phase") not in ("Succeeded", "Failed")


def read(job: Json, pods: Sequence[Json], warnings: Mapping[str, str], patience: Patience, now: float) -> Workload:
    """`warnings` holds the latest warning Event of the Job or a pod, by UID."""
    if end := true_condition(job, "Complete") or true_condition(job, "Failed"):
        crash = next(filter(None, map(_crash, sorted(pods, key=created, reverse=True))), None)
        if end.get("reason") == "DeadlineExceeded":
            crash = Crash("RunnerTimedOut", f"The Job {job['metadata']['name']} ran out of time.", permanent=True)
        return Workload(job, ended_at=seconds(end["lastTransitionTime"]), crash=crash)
    alive = [pod for pod in pods if is_alive(pod)]
    if any(pod["status"].get("phase") == "Running" for pod in alive):
        return Workload(job, running=True)
    if alive:
        return Workload(job, blocked=worst(blocked(pod, warnings, patience, now) for pod in alive))
    if refusal := warnings.get(job["metadata"]["uid"]):
        return Workload(job, blocked=refused(refusal, patience))
    if now - created(job) > patience.capacity and not pods:
        return Workload(job, blocked=Trouble("PodNotStarted", f"The Job {job['metadata']['name']} has made no pod."))
    return Workload(job)


def refused(message: str, patience: Patience) -> Trouble:
    """Why the API server would not create a pod, a Job or a ConfigMap."""
    cause = message.partition("is forbidden: ")[2] or message  # What comes before names a new pod each time.
    if "exceeded quota" in cause:
        return Trouble("QuotaExceeded", f"The namespace has no room for a runner: {cause}", patience.capacity)
    reason = "PodSecurityRefused" if "violates PodSecurity" in cause else "RunnerRefused"
    return Trouble(reason, f"The cluster refused a runner: {cause}", patience.missing)


def _state(pod: Json, name: str) -> Json:
    containers = pod["status"].get("containerStatuses", ())
    return next((each["state"].get(name, {}) for each in containers if each["name"] == CONTAINER), {})


def blocked(pod: Json, warnings: Mapping[str, str], patience: Patience, now: float) -> Trouble | None:
    name, waiting = pod["metadata"]["name"], _state(pod, "waiting")
    reason, message = waiting.get("reason"), waiting.get("message", "")
    if reason in _IMAGE_FAULTS:
        image = pod["spec"]["containers"][0]["image"]
        return Trouble("ImagePullFailed", f"The image {image} cannot be pulled: {message}", patience.missing)
    if reason in ("CreateContainerConfigError", "CreateContainerError"):
        reason = "SecretMissing" if message.startswith("secret ") or " in Secret " in message else "ContainerInvalid"
        return Trouble(reason, f"The pod {name} cannot start: {message}", patience.missing)
    for each in pod["status"].get("conditions", ()):
        if each.get("reason") == "Unschedulable":
            message = f"The pod {name} cannot be scheduled: {each.get('message', '')}"
            if "persistentvolumeclaim" in message and "not found" in message:
                return Trouble("ClaimMissing", message, patience.missing)
            return Trouble("Unschedulable", message, patience.capacity)
    if now - created(pod) > patience.capacity:
        cause = warnings.get(pod["metadata"]["uid"], "")
        return Trouble("PodNotStarted", f"The pod {name} has not started in {patience.capacity:g} s. {cause}".strip())
    return None


def _crash(pod: Json) -> Crash | None:
    """None for a pod that left in good order, or that was taken away through no fault of its own."""
    name, ended = pod["metadata"]["name"], _state(pod, "terminated")
    disruption = true_condition(pod, "DisruptionTarget")
    if "deletionTimestamp" in pod["metadata"] or (disruption and disruption.get("reason") != "TerminationByKubelet"):
        return None
    said = last_words(ended.get("message", ""))
    code, logs = ended.get("exitCode"), f"See `kubectl logs -n {pod['metadata']['namespace']} {name}`."
    if code == 0:
        return (
            None if said.reason == "Idle" else Crash("NoResult", f"A runner exited with 0 and gave no result. {logs}")
        )
    if ended.get("reason") == "OOMKilled":
        return Crash("RunnerCrashed", "A runner ran out of memory. Raise `runner.resources.limits.memory`.")
    if ended.get("reason") == "StartError":
        return Crash("RunnerCrashed", "A runner could not start. Its image needs `python`, with bakeoff installed.")
    return exited(code, said, logs, pod["status"].get("message"))


def last_words(text: str) -> _LastWords:
    try:
        return msgspec.json.decode(text, type=_LastWords)
    except msgspec.DecodeError:
        return _LastWords()


def exited(code: int | None, said: _LastWords, logs: str, cause: str | None = None) -> Crash:
    """Of a runner whose exit code is not 0."""
    if code == PERMANENT_EXIT and said.reason.isascii() and said.reason.isalpha():
        return Crash(said.reason[:64], said.message, permanent=True)
    cause = cause or f"It exited with {code}. {said.message}".strip()
    return Crash("RunnerCrashed", f"A runner crashed. {cause} {logs}")
