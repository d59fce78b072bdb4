"""What a runner's pod says of itself: why it has not started, or how it ended."""

from collections.abc import Mapping

import msgspec

from bakeoff_core.spec.base import Json
from bakeoff_operator.kube import created, is_deleted, true_condition
from bakeoff_operator.pods import CONTAINER
from bakeoff_operator.settings import Patience
from bakeoff_operator.staffing import Crash
from bakeoff_operator.trouble import Trouble

# With this exit code a runner says that trying again at once cannot help.
PERMANENT_EXIT = 2

_IMAGE_FAULTS = (
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
)


class _LastWords(msgspec.Struct):
    """A runner's termination message. Logs are never quoted in its place, since they may hold a key."""

    reason: str = ""
    message: str = ""


def termination(pod: Json) -> Json:
    """How the runner's container ended; empty if it has not."""
    containers = pod["status"].get("containerStatuses", ())
    return next((each["state"].get("terminated", {}) for each in containers if each["name"] == CONTAINER), {})


def is_alive(pod: Json) -> bool:
    """The phase is not enough: a mesh's sidecar keeps a pod Running after its runner has left."""
    return pod["status"].get("phase") not in ("Succeeded", "Failed") and not termination(pod)


def is_running(pod: Json) -> bool:
    """On a node that was lost, a deleted pod shows as Running for ever."""
    return pod["status"].get("phase") == "Running" and is_alive(pod) and not is_deleted(pod)


def refused(message: str, patience: Patience) -> Trouble:
    """Why the API server would not create a pod, a Job or a ConfigMap."""
    cause = message.partition("is forbidden: ")[2] or message  # What comes before names a new pod each time.
    if "exceeded quota" in cause:
        return Trouble("QuotaExceeded", f"The namespace has no room for a runner: {cause}", patience.capacity)
    reason = "PodSecurityRefused" if "violates PodSecurity" in cause else "RunnerRefused"
    return Trouble(reason, f"The cluster refused a runner: {cause}", patience.missing)


def blocked(pod: Json, warnings: Mapping[str, str], patience: Patience, now: float) -> Trouble | None:
    """Why it is Pending. `warnings` holds the latest warning Event of a pod, by UID."""
    name, status = pod["metadata"]["name"], pod["status"]
    if status.get("phase") != "Pending":
        return None
    # An agent, and KubeRay's wait for the head, are init containers. They meet a fault before the runner does.
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting = container["state"].get("waiting", {})
        reason, message = waiting.get("reason"), waiting.get("message", "")
        if reason in _IMAGE_FAULTS:
            message = f"The image {container['image']} cannot be pulled: {message}"
            return Trouble("ImagePullFailed", message, patience.missing)
        if reason in ("CreateContainerConfigError", "CreateContainerError"):
            missing = message.startswith("secret ") or " in Secret " in message
            reason = "SecretMissing" if missing else "ContainerInvalid"
            return Trouble(reason, f"The pod {name} cannot start: {message}", patience.missing)
    for each in status.get("conditions", ()):
        if each.get("reason") == "Unschedulable":
            message = f"The pod {name} cannot be scheduled: {each.get('message', '')}"
            if "persistentvolumeclaim" in message and "not found" in message:
                return Trouble("ClaimMissing", message, patience.missing)
            return Trouble("Unschedulable", message, patience.capacity)
    if now - created(pod) > patience.capacity:
        cause = warnings.get(pod["metadata"]["uid"], "")
        return Trouble("PodNotStarted", f"The pod {name} has not started in {patience.capacity:g} s. {cause}".strip())
    return None


def crash(pod: Json) -> Crash | None:
    """None for a pod that left in good order, or that was taken away through no fault of its own."""
    # The kubelet evicts a pod for what it uses, so that may well happen again.
    if true_condition(pod, "DisruptionTarget") and pod["status"].get("reason") != "Evicted":
        return None
    ended = termination(pod)
    said, code = last_words(ended.get("message", "")), ended.get("exitCode")
    logs = f"See `kubectl logs -n {pod['metadata']['namespace']} {pod['metadata']['name']}`."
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
