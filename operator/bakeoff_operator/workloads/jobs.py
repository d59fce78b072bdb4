"""Runners as a Job: how to build one, and how to read what became of it."""

import copy
from collections.abc import Mapping, Sequence

from bakeoff_core.spec.base import Json
from bakeoff_core.spec.reasons import Reason
from bakeoff_operator.kube.objects import JOB, created, seconds, true_condition
from bakeoff_operator.kube.ownership import controller
from bakeoff_operator.settings import GracePeriods, Settings
from bakeoff_operator.stalls import Blocker, worst
from bakeoff_operator.workloads import diagnosis
from bakeoff_operator.workloads.plan import Crash, Workload, started
from bakeoff_operator.workloads.pods import AGENT, CALIBRATE, PodRequest, pod_template, queued

_LONGEST_NAME = 57  # Its pods' names then hold all of it.
_CALIBRATION_SECONDS = 6 * 3600
# Failed waits until every pod has stopped, and one on a lost node never does. FailureTarget does not wait.
_ENDS = ("Complete", "Failed", "FailureTarget")
_POD_COUNTS = ("active", "terminating", "succeeded", "failed")
_AGENT_FOLDER = "/bakeoff/agent"
_INVITATION = {"name": "BAKEOFF_AGENT_INVITATION", "value": f"{_AGENT_FOLDER}/invitation.json"}


def build(request: PodRequest, settings: Settings) -> Json:
    replicas = 1 if request.runner.ray else request.runner.replicas
    template = pod_template(request, settings)
    spec = {
        "parallelism": replicas,
        "completions": replicas,
        # The operator tries again itself: at once after a disruption, and only a few times after a crash.
        "backoffLimit": replicas - 1,
        "activeDeadlineSeconds": _CALIBRATION_SECONDS if request.scope.role == CALIBRATE else None,
        "template": with_agent(template, request.agent) if request.agent else template,
    }
    return request.workload(JOB, spec, _LONGEST_NAME)


def with_agent(template: Json, command: Sequence[str]) -> Json:
    """Runs `proposer.command` in a container beside the runner, with its image but no token, file or variable of its.

    The runner writes the MCP server's address and token to a volume that the two share, and the agent can only read.
    """
    template = copy.deepcopy(template)
    pod = template["spec"]
    runner = pod["containers"][0]
    # The kubelet would expand $(NAME), and read $$ as $.
    literal = [word.replace("$", "$$") for word in command]
    agent = {name: runner.get(name) for name in ("image", "imagePullPolicy", "resources", "securityContext")} | {
        "name": AGENT,
        "restartPolicy": "Always",  # Among the init containers, this makes it one that ends with the runner.
        "command": ["python", "-P", "-m", "bakeoff_runners.optimizers.agent.launcher", *literal],
        "workingDir": "/tmp",
        "env": [_INVITATION, {"name": "HOME", "value": "/tmp"}],
        "volumeMounts": [
            {"name": "invitation", "mountPath": _AGENT_FOLDER, "readOnly": True},
            {"name": "agent-tmp", "mountPath": "/tmp"},
        ],
    }
    runner["env"] = [*(each for each in runner["env"] if each.get("name") != _INVITATION["name"]), _INVITATION]
    runner["volumeMounts"].append({"name": "invitation", "mountPath": _AGENT_FOLDER})
    pod["volumes"] += [{"name": "invitation", "emptyDir": {"medium": "Memory"}}, {"name": "agent-tmp", "emptyDir": {}}]
    pod["initContainers"] = [*pod.get("initContainers", ()), agent]
    pod["automountServiceAccountToken"] = False  # It would be mounted in every container.
    return template


def pods_of(job: Json, pods: Sequence[Json]) -> list[Json]:
    return [pod for pod in pods if controller(pod).get("uid") == job["metadata"]["uid"]]


def read(job: Json, pods: Sequence[Json], warnings: Mapping[str, str], grace: GracePeriods, now: float) -> Workload:
    """`warnings` holds the latest warning Event of the Job or a pod, by UID."""
    name, status = job["metadata"]["name"], job.get("status", {})
    if end := next(filter(None, (true_condition(job, each) for each in _ENDS)), None):
        timed_out = Crash(Reason.RUNNER_TIMED_OUT, f"The Job {name} ran out of time.", permanent=True)
        crash = timed_out if end.get("reason") == "DeadlineExceeded" else _last_crash(pods)
        return Workload(job, ended_at=seconds(end["lastTransitionTime"]), crash=crash)
    if waiting := queued(job, shows_suspended=bool(true_condition(job, "Suspended"))):
        return Workload(job, blocked=waiting)
    if any(map(diagnosis.is_running, pods)):
        return Workload(job, running=True)
    if alive := list(filter(diagnosis.is_alive, pods)):
        return Workload(job, blocked=worst(diagnosis.blocked(pod, warnings, grace, now) for pod in alive))
    if lingering := list(filter(_has_sidecar_left, pods)):
        ended_at = max(seconds(diagnosis.termination(pod)["finishedAt"]) for pod in lingering)
        return Workload(job, ended_at=ended_at, crash=_last_crash(pods))
    if refusal := warnings.get(job["metadata"]["uid"]):
        return Workload(job, blocked=diagnosis.refused(refusal, grace))
    if now - started(job) > grace.capacity and not pods and not any(map(status.get, _POD_COUNTS)):
        return Workload(job, blocked=Blocker(Reason.POD_NOT_STARTED, f"The Job {name} has made no pod."))
    return Workload(job)


def _has_sidecar_left(pod: Json) -> bool:
    """A mesh's proxy does not end with the runner, and so the Job never would."""
    containers = pod["status"].get("containerStatuses", ())
    return bool(diagnosis.termination(pod)) and any("running" in each["state"] for each in containers)


def _last_crash(pods: Sequence[Json]) -> Crash | None:
    ended = (pod for pod in sorted(pods, key=created, reverse=True) if not diagnosis.is_alive(pod))
    return next(filter(None, map(diagnosis.crash, ended)), None)
