"""What the chart tells the operator, as JSON in BAKEOFF_SETTINGS."""

from typing import TypeVar

from pydantic import Field

from bakeoff_core.spec import ExperimentSpec
from bakeoff_core.spec.base import Duration, Json, Model
from bakeoff_core.spec.judge import CalibrationSpec
from bakeoff_core.spec.runner import Runner

AUDIENCE = "bakeoff.dev"
RESYNC_SECONDS = 30.0

WithRunner = TypeVar("WithRunner", ExperimentSpec, CalibrationSpec)


class RayDefaults(Model):
    image: str = "bakeoff-ray:dev"
    image_pull_policy: str = "IfNotPresent"
    head_resources: Json = Field({})
    worker_resources: Json = Field({})


class RunnerDefaults(Model):
    image: str = "bakeoff-runner:dev"
    image_pull_policy: str = "IfNotPresent"
    resources: Json = Field({})
    run_as_user: int | None = None
    idle: Duration = 10
    env: dict[str, str] = Field({}, description="For every runner whose Experiment does not set them.")
    ray: RayDefaults = Field(default_factory=RayDefaults)
    defaults: Runner = Field(default_factory=Runner)

    def under(self, holder: WithRunner) -> WithRunner:
        """The Experiment's spec or the Judge's calibration, as if it had written the defaults itself."""
        if not self.defaults.model_fields_set:
            return holder
        return holder.model_copy(update={"runner": holder.runner.over(self.defaults)})


class GracePeriods(Model):
    """How long a cause may last before it is a stall. Flux gives up on a stall, so a passing cause must not be one."""

    missing: Duration = 15
    capacity: Duration = 300
    rollout: Duration = 900


class Settings(Model):
    url: str = Field(description="Where pods reach the API.")
    namespace: str | None = Field(None, description="The only namespace to serve.")
    api_port: int = 8080
    metrics_port: int = 9090
    retention: Duration | None = None
    runner: RunnerDefaults = Field(default_factory=RunnerDefaults)
    stall_after: GracePeriods = Field(default_factory=GracePeriods)
