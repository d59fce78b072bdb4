"""What a runner's pod says of itself: why it has not started, or how it ended."""

from collections.abc import Mapping

import msgspec

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_operator.kube.objects import created, is_deleted, true_condition
from bakeoff_operator.settings import GracePeriods
from bakeoff_operator.stalls import Blocker
from bakeoff_operator.workloads.plan import Crash
from bakeoff_operator.workloads.pods import CONTAINER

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


class _TerminationMessage(msgspec.Struct):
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


def refused(message: str, grace: GracePeriods) -> Blocker:
    """Why the API server would not create a pod, a Job or a ConfigMap."""
    cause = message.partition("is forbidden: ")[2] or message  # What comes before names a new pod each time.
    if "exceeded quota" in cause:
        return Blocker(Reason.QUOTA_EXCEEDED, f"The namespace has no room for a runner: {cause}", grace.capacity)
    reason = Reason.POD_SECURITY_REFUSED if "violates PodSecurity" in cause else Reason.RUNNER_REFUSED
    return Blocker(reason, f"The cluster refused a runner: {cause}", grace.missing)


def blocked(pod: Json, warnings: Mapping[str, str], grace: GracePeriods, now: float) -> Blocker | None:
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
            return Blocker(Reason.IMAGE_PULL_FAILED, message, grace.missing)
        if reason in ("CreateContainerConfigError", "CreateContainerError"):
            missing = message.startswith("secret ") or " in Secret " in message
            reason = Reason.SECRET_MISSING if missing else Reason.CONTAINER_INVALID
            return Blocker(reason, f"The pod {name} cannot start: {message}", grace.missing)
    for each in status.get("conditions", ()):
        if each.get("reason") == Reason.UNSCHEDULABLE:
            message = f"The pod {name} cannot be scheduled: {each.get('message', '')}"
            if "persistentvolumeclaim" in message and "not found" in message:
                return Blocker(Reason.CLAIM_MISSING, message, grace.missing)
            return Blocker(Reason.UNSCHEDULABLE, message, grace.capacity)
    if now - created(pod) > grace.capacity:
        cause = warnings.get(pod["metadata"]["uid"], "")
        if (init := _unfinished_init(pod)) and not cause:
            cause = f"It waits for its init container {init['name']}."
        return Blocker(
            Reason.POD_NOT_STARTED, f"The pod {name} has not started in {grace.capacity:g} s. {cause}".strip()
        )
    return None


def _unfinished_init(pod: Json) -> Json | None:
    """The first init container that is not ready. One that succeeded is, and so is a sidecar that has started."""
    return next((each for each in pod["status"].get("initContainerStatuses", ()) if not each.get("ready")), None)


def _failed_init(pod: Json) -> Json | None:
    """The last one that ran. A sidecar that started earlier is stopped with the pod, and shows an error too."""
    ended = [each for each in pod["status"].get("initContainerStatuses", ()) if "terminated" in each["state"]]
    return ended[-1] if ended and ended[-1]["state"]["terminated"]["exitCode"] else None


def crash(pod: Json) -> Crash | None:
    """None for a pod that left in good order, or that was taken away through no fault of its own."""
    # The kubelet evicts a pod for what it uses, so that may well happen again.
    if true_condition(pod, "DisruptionTarget") and pod["status"].get("reason") != "Evicted":
        return None
    ended = termination(pod)
    said, code = termination_message(ended.get("message", "")), ended.get("exitCode")
    show_logs = f"kubectl logs -n {pod['metadata']['namespace']} {pod['metadata']['name']}"
    logs = f"See `{show_logs}`."
    if (init := _failed_init(pod)) and not ended and not pod["status"].get("message"):
        cause = f"The init container {init['name']} exited with {init['state']['terminated']['exitCode']}."
        return Crash(Reason.RUNNER_CRASHED, f"{cause} See `{show_logs} -c {init['name']}`.")
    if code == 0 and said.reason == Reason.IDLE:
        return None
    if code == 0:
        return Crash(Reason.NO_RESULT, f"A runner exited with 0 and gave no result. {logs}")
    if ended.get("reason") == "OOMKilled":
        return Crash(Reason.RUNNER_CRASHED, "A runner ran out of memory. Raise `runner.resources.limits.memory`.")
    if ended.get("reason") == "StartError":
        message = "A runner could not start. Its image needs `python`, with bakeoff installed."
        return Crash(Reason.RUNNER_CRASHED, message)
    return exited(code, said, logs, pod["status"].get("message"))


def termination_message(text: str) -> _TerminationMessage:
    try:
        return msgspec.json.decode(text, type=_TerminationMessage)
    except msgspec.DecodeError:
        return _TerminationMessage()


def exited(code: int | None, said: _TerminationMessage, logs: str, cause: str | None = None) -> Crash:
    """Of a runner whose exit code is not 0."""
    if code == PERMANENT_EXIT and said.reason.isascii() and said.reason.isalpha():
        return Crash(said.reason[:64], said.message, permanent=True)
    cause = cause or f"It exited with {code}. {said.message}".strip()
    return Crash(Reason.RUNNER_CRASHED, f"A runner crashed. {cause} {logs}")
