"""Where and how a variant's work runs."""

import re
from typing import Self

from pydantic import Field, model_validator

from bakeoff_core.spec.base import Json, Model, ObjectName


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

    labels: dict[str, str] = Field({}, description="Extra pod labels.")
    annotations: dict[str, str] = Field({}, description="Extra pod annotations.")
    node_selector: dict[str, str] = Field({}, description="As in a pod.")
    tolerations: list[Json] = Field([], description="As in a pod.")
    affinity: Json = Field({}, description="As in a pod.")
    service_account_name: str = Field("", description="As in a pod. Its API token is mounted only when this is set.")
    image_pull_secrets: list[Json] = Field([], description="As in a pod.")
    priority_class_name: str = Field("", description="As in a pod.")
    runtime_class_name: str = Field("", description="As in a pod.")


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
        return self.model_dump(mode="json", include={"image", "env", "env_from"})
