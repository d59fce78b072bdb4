"""The models that an Experiment names."""

from collections.abc import Mapping

from bakeoff_core.spec import ExperimentSpec, JudgeSpec
from bakeoff_core.spec.resolve import models_of, possible_variants
from bakeoff_core.spec.variants import ModelSettings


def models_called(spec: ExperimentSpec, judges: Mapping[str, JudgeSpec]) -> list[ModelSettings]:
    """Those of its variants, Judges, embeddings, proposer and simulated user."""
    proposer = spec.search and spec.search.proposer
    named = [
        *(model for variant in possible_variants(spec) for model in models_of(spec, variant)),
        *judges.values(),
        *(model for metric in spec.metrics for model in metric.check.models),
        proposer,
        spec.user,
    ]
    return [each for each in named if isinstance(each, ModelSettings) and each.model]
