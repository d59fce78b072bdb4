"""The resources that users write, as pydantic models. The CRDs are generated from these."""

from bakeoff_core.resources.experiment import Experiment, ExperimentSpec
from bakeoff_core.resources.judge import Judge, JudgeSpec
from bakeoff_core.resources.scorecard import Scorecard
from bakeoff_core.resources.trial import Trial
from bakeoff_core.resources.variants import Variant

__all__ = ["Experiment", "ExperimentSpec", "Judge", "JudgeSpec", "Scorecard", "Trial", "Variant"]
