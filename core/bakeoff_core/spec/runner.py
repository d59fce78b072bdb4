"""Where and how a variant's work runs."""

import re
from typing import Self

from pydantic import Field, model_validator

from bakeoff_core.spec.base import Json, Model, ObjectName, added
from bakeoff_core.spec.paths import merged

# The lists of a pod that add up when settings are laid over others, and the field that names an entry of each.
_KEYED = {"volumes": "name", "volumeMounts": "mountPath", "initContainers": "name"}


class FileSource(Model):
    """Files for a runner's working directory. Locally, that directory is the manifest's folder."""

    config_map: ObjectName | None = Field(None, description="A ConfigMap whose keys become files.")
    claim: ObjectName | None = Field(None, description="A PersistentVolumeClaim, mounted read-only. Needs `at`.")
    at: str = Field("", max_length=253, description="The folder that holds them, under the working directory.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.chosen(("config_map", "claim")) == "claim" and not self.at:
            raise ValueError("a claim needs `at`, the folder to mount it in")
        if self.at.startswith("/") or ".." in self.at.split("/"):
            raise ValueError("`at` must be a relative path inside the working directory")
        return self


class PodSettings(Model):
    """Copied to each runner pod."""

    labels: dict[str, str] = Field({}, description="Extra pod labels. Kueue's go on the Job or RayJob.")
    annotations: dict[str, str] = Field({}, description="Extra pod annotations.")
    node_selector: dict[str, str] = Field({}, description="As in a pod.")
    tolerations: list[Json] = Field([], description="As in a pod.")
    affinity: Json = Field({}, description="As in a pod.")
    service_account_name: str = Field("", description="As in a pod. Its API token is mounted only when this is set.")
    image_pull_secrets: list[Json] = Field([], description="As in a pod.")
    priority_class_name: str = Field("", description="As in a pod.")
    runtime_class_name: str = Field("", description="As in a pod.")
    security_context: Json = added({}, description="As in a pod. Laid over settings that meet `restricted`.")
    volumes: list[Json] = added([], description="As in a pod.")
    volume_mounts: list[Json] = added([], description="As in a container. Only the runner's container gets them.")
    init_containers: list[Json] = added(
        [], description="As in a pod. By default, each has the runner's image, resources and security context."
    )

    def contents(self) -> Json:
        """The settings that put files or processes in the pod, if any are set."""
        return self.model_dump(mode="json", include={"volumes", "volume_mounts", "init_containers"})


class RaySettings(Model):
    """Evaluate on Ray: a RayJob in a cluster, a local Ray on a laptop, or an existing Ray by address."""

    workers: int = Field(2, ge=1, le=1000, description="How many actors evaluate. They share `limits.concurrency`.")
    address: str = Field(
        "", max_length=300, description="An existing Ray to use: ray://HOST:10001, or HOST:6379 or auto on its nodes."
    )
    cpus: float = Field(1, gt=0, description="CPUs for each actor.")
    gpus: float = Field(0, ge=0, description="GPUs for each actor.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not re.fullmatch(r"|auto|(ray://)?([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", self.address):
            raise ValueError("write `address` as ray://HOST:10001, HOST:6379 or auto; the dashboard's URL will not do")
        if any(amount > 1 and amount % 1 for amount in (self.cpus, self.gpus)):
            raise ValueError("above 1, Ray takes only whole numbers of `cpus` and `gpus`")
        return self


class Runner(Model):
    """The pods that do the work. A variant's settings are laid over the Experiment's."""

    image: str = Field("", description="An image with bakeoff installed. Default: the chart's runner image.")
    env: list[Json] = Field([], description="Environment variables, as in a container.")
    env_from: list[Json] = Field([], description="Secrets and ConfigMaps to read variables from, as in a container.")
    resources: Json = Field({}, description="Requests and limits, as in a container.")
    replicas: int = Field(1, ge=1, le=1000, description="Pods for each variant.")
    pod: PodSettings = Field(default_factory=PodSettings, description="Scheduling and identity of the pods.")
    ray: RaySettings | None = Field(None, description="Use Ray in place of a plain Job.")

    def behaviour(self) -> Json:
        """The settings that can change an output. The rest is sizing."""
        return self.model_dump(mode="json", include={"image", "env", "env_from"}) | self.pod.contents()

    def over(self, under: "Runner") -> "Runner":
        """Variables, volumes, mounts and init containers add up. Where both set something, these settings win."""
        body = merged(under.written(), self.written())
        body["env"] = _by_key("name", under.env, self.env)
        body["envFrom"] = [*under.env_from, *self.env_from]
        below, above = under.pod.contents(), self.pod.contents()
        for field in below:
            body["pod"][field] = _by_key(_KEYED[field], below[field], above.get(field, []))
        return Runner.model_validate(body)


def _by_key(key: str, under: list[Json], over: list[Json]) -> list[Json]:
    return list({str(each.get(key)): each for each in (*under, *over)}.values())
