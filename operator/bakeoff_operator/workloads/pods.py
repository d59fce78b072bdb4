"""A runner's pod, whatever kind of workload starts it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import msgspec

from bakeoff_core.digests import child_name
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import GROUP, Json
from bakeoff_core.spec.paths import merged
from bakeoff_core.spec.reasons import Reason
from bakeoff_core.spec.runner import FileSource, PodSettings, Runner
from bakeoff_operator.kube.objects import Kind
from bakeoff_operator.kube.ownership import child, child_metadata
from bakeoff_operator.settings import AUDIENCE, Settings
from bakeoff_operator.stalls import NEVER_STALLS, Blocker
from bakeoff_operator.workloads.sources import Sources

SCOPE = f"{GROUP}/duty"
CONTAINER = "runner"
AGENT = "agent"
CALIBRATE = "calibrate"
IDENTITY_VOLUME = "identity"
_OUR_VOLUMES = r"identity|tmp|files|claim-\d+|invitation|agent-tmp"
_KUEUE = "kueue.x-k8s.io/"
_QUEUE = f"{_KUEUE}queue-name"
# Kueue reads these from a Job or a RayJob, and not from its pods.
_QUEUE_LABELS = (_QUEUE, f"{_KUEUE}priority-class")
_NOT_COPIED = {"labels", "annotations", "volume_mounts", "init_containers"}
_FILES = PurePosixPath("/bakeoff/files")
_IDENTITY = PurePosixPath("/bakeoff/identity")
# The user id has no entry in /etc/passwd, where many libraries would look these up.
_ACCOUNT = {"HOME": "/tmp", "USER": "bakeoff"}


class RunnerScope(msgspec.Struct, frozen=True):
    """What a workload's pods may do. It is written on the workload, where no pod can change it."""

    role: str  # A pool's role, or CALIBRATE.
    variant: str | None = None
    run: int = 0  # The run's id in the store.
    key: str = ""  # The run's fingerprint, or the calibration's key.
    retry: str = ""  # A new value makes a new workload, with no history of crashes.


@dataclass(frozen=True)
class PodRequest:
    """All that is needed to build a workload."""

    scope: RunnerScope
    runner: Runner
    files: Sequence[FileSource]
    sources: Sources
    agent: Sequence[str] | None = None  # An optimizer's `proposer.command`.

    def workload(self, kind: Kind, spec: Json, longest_name: int) -> Json:
        """The start of its name changes with anything in it, so an edit replaces it.

        The API server adds five characters, so that it need not wait for a finalizer to release the last one's name.
        """
        owner, scope = self.sources.owner, self.scope
        name, uid = owner["metadata"]["name"], owner["metadata"]["uid"]
        # A RayJob's name must begin with a letter.
        start = name if name[0].isalpha() else f"run-{name}"
        stem = child_name(start, scope.variant or scope.role, unique=(uid, scope, spec), limit=longest_name - 6)
        body = child(owner, kind, stem, {SCOPE: msgspec.json.encode(scope).decode()}, spec=spec)
        body["metadata"]["generateName"] = body["metadata"].pop("name") + "-"
        body["metadata"]["labels"] |= {
            key: value for key, value in self.runner.pod.labels.items() if key in _QUEUE_LABELS
        }
        return body


def queued(workload: Json, *, shows_suspended: bool) -> Blocker | None:
    """Kueue keeps a Job or a RayJob suspended until its turn, and suspends it again to preempt it.

    Just after its turn has come, its status still `shows_suspended`, and has no new start time to count from.
    """
    metadata = workload["metadata"]
    queue = metadata.get("labels", {}).get(_QUEUE)
    if not (queue and (shows_suspended or workload.get("spec", {}).get("suspend"))):
        return None
    message = f"A runner waits in the queue {queue}. `kubectl describe -n {metadata['namespace']} kwl` says why."
    return Blocker(Reason.QUEUED, message, NEVER_STALLS)


def pod_template(request: PodRequest, settings: Settings) -> Json:
    """It meets the `restricted` Pod Security level, unless `runner.pod` asks for more. The API server judges that."""
    runner, defaults = request.sources.pinned(request.runner), settings.runner
    pod, ours = runner.pod, child_metadata(request.sources.owner)
    _refuse_taken_names(pod)
    volumes, mounts = _volumes(request)
    variables = {
        "BAKEOFF_API": settings.url,
        "BAKEOFF_TOKEN_FILE": str(_IDENTITY / "token"),
        "BAKEOFF_IDLE_SECONDS": f"{defaults.idle:g}",
    }
    if runner.ray:
        variables["BAKEOFF_RAY"] = runner.ray.model_dump_json()
    image = defaults.ray if runner.ray else defaults
    own = [each for each in runner.env if str(each.get("name")) not in variables]
    unless_set = _ACCOUNT | defaults.env
    variables |= {name: value for name, value in unless_set.items() if all(each.get("name") != name for each in own)}
    arguments = [CALIBRATE] if request.scope.role == CALIBRATE else []
    container = {
        "name": CONTAINER,
        "image": runner.image or image.image,
        "imagePullPolicy": None if runner.image else image.image_pull_policy,
        # -P: a user's file named like a standard module must not replace it.
        "command": ["python", "-P", "-m", "bakeoff_runners", *arguments],
        "workingDir": str(_FILES) if request.files else None,
        "env": [*({"name": name, "value": value} for name, value in variables.items()), *own],
        "envFrom": runner.env_from,
        "resources": runner.resources or defaults.resources,
        "volumeMounts": [*mounts, *pod.volume_mounts],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    labels = {f"{GROUP}/role": request.scope.role, f"{GROUP}/variant": (request.scope.variant or "").rstrip("_-")}
    restricted = {"runAsNonRoot": True, "runAsUser": defaults.run_as_user, "seccompProfile": {"type": "RuntimeDefault"}}
    spec = {name: value for name, value in pod.filled(exclude=_NOT_COPIED).items() if value} | {
        "restartPolicy": "Never",
        "automountServiceAccountToken": bool(pod.service_account_name),
        "enableServiceLinks": False,
        "securityContext": restricted | pod.security_context,
        "containers": [container],
        "volumes": [*volumes, *pod.volumes],
    }
    if pod.init_containers:
        spec["initContainers"] = [_init_container(each, container) for each in pod.init_containers]
    metadata = {"labels": pod.labels | ours["labels"] | labels, "annotations": pod.annotations | ours["annotations"]}
    return {"metadata": metadata, "spec": spec}


def _init_container(own: Json, runner: Json) -> Json:
    """With no resources, a ResourceQuota would refuse the pod."""
    inherited = ("resources",) if "image" in own else ("resources", "image", "imagePullPolicy")
    return {name: runner[name] for name in inherited} | merged({"securityContext": runner["securityContext"]}, own)


def _refuse_taken_names(pod: PodSettings) -> None:
    for volume in pod.volumes:
        if re.fullmatch(_OUR_VOLUMES, name := str(volume.get("name"))):
            raise InvalidInput(f"runner.pod.volumes: bakeoff has a volume named {name!r}. Choose another name.")
    for container in pod.init_containers:
        if (name := str(container.get("name"))) in (CONTAINER, AGENT):
            raise InvalidInput(
                f"runner.pod.initContainers: bakeoff has a container named {name!r}. Choose another name."
            )
    for mount in pod.volume_mounts:
        if (path := PurePosixPath(str(mount.get("mountPath")))).is_relative_to(_FILES.parent) or str(path) == "/tmp":
            raise InvalidInput(
                f"runner.pod.volumeMounts: bakeoff uses {path}. Choose a folder that is not /tmp or under /bakeoff."
            )


def _volumes(request: PodRequest) -> tuple[list[Json], list[Json]]:
    token = {"serviceAccountToken": {"audience": AUDIENCE, "expirationSeconds": 3600, "path": "token"}}
    volumes: list[Json] = [
        {"name": IDENTITY_VOLUME, "projected": {"sources": [token]}},
        {"name": "tmp", "emptyDir": {}},
    ]
    mounts: list[Json] = [
        {"name": IDENTITY_VOLUME, "mountPath": str(_IDENTITY), "readOnly": True},
        {"name": "tmp", "mountPath": "/tmp"},
    ]
    if request.files:
        volumes.append({"name": "files", "projected": {"sources": _projections(request)}})
        mounts.append({"name": "files", "mountPath": str(_FILES), "readOnly": True})
    claims = dict.fromkeys(source.claim for source in request.files if source.claim)
    names = {claim: f"claim-{place}" for place, claim in enumerate(claims)}
    for claim, name in names.items():
        volumes.append({"name": name, "persistentVolumeClaim": {"claimName": claim, "readOnly": True}})
    for source in request.files:
        if source.claim:
            mounts.append({"name": names[source.claim], "mountPath": str(_FILES / source.at), "readOnly": True})
    return volumes, mounts


def _projections(request: PodRequest) -> list[Json]:
    sources, placed = request.sources, []
    for source in request.files:
        if name := source.config_map:
            keys = sorted(key for part in sources.content[name].values() for key in part)
            # With no items, the kubelet would project every key.
            if items := [{"key": key, "path": str(PurePosixPath(source.at, key))} for key in keys]:
                placed.append((name, items))
    for path, count in Counter(item["path"] for _, items in placed for item in items).items():
        if count > 1:
            raise InvalidInput(f"files: {count} ConfigMaps hold {path}. Rename one, or give it a folder with `at`.")
    return [{"configMap": {"name": sources.copy_name(name), "items": items}} for name, items in placed]
