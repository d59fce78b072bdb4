"""The Trial resource: one variant with one set of parameters."""

from typing import Literal

from pydantic import Field

from bakeoff_core.spec.base import Json, Model, Name, ObjectName, Resource
from bakeoff_core.spec.status import TrialStatus


class TrialSpec(Model):
    """Which point to evaluate."""

    experiment: ObjectName = Field(description="The Experiment whose current run it joins.")
    variant: Name = Field(description="The variant to start from.")
    params: Json = Field({}, description="Paths into the variant, and their values.")
    stop: bool = Field(False, description="Evaluate no more cases.")


class Trial(Resource):
    """One variant with one set of parameters. The operator makes them, and you may add or stop one."""

    kind: Literal["Trial"] = "Trial"
    spec: TrialSpec
    status: TrialStatus | None = None
