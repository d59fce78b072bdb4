"""The resources that users write, as pydantic models. The CRDs are generated from these."""

from bakeoff_core.spec.experiment import Experiment, ExperimentSpec
from bakeoff_core.spec.judge import Judge, JudgeSpec
from bakeoff_core.spec.scorecard import Scorecard
from bakeoff_core.spec.trial import Trial
from bakeoff_core.spec.variants import Variant

__all__ = ["Experiment", "ExperimentSpec", "Judge", "JudgeSpec", "Scorecard", "Trial", "Variant"]
