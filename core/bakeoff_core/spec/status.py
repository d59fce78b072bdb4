"""The status of each resource. It holds summaries only, and stays small however large the run."""

from typing import Literal

from pydantic import Field

from bakeoff_core.spec.base import Model, added
from bakeoff_core.spec.scorecard import Estimate, RunPhase, Spent, TrialResult, Verdict


class Condition(Model):
    """A standard Kubernetes condition."""

    type: str = Field(description="What it is about.")
    status: Literal["True", "False", "Unknown"] = Field(description="Whether it holds.")
    reason: str = Field(description="Why, as a CamelCase constant.")
    message: str = Field("", description="Why, in words.")
    observed_generation: int = Field(description="The generation that it speaks of.")
    last_transition_time: str = Field(description="When its status last changed.")


class Status(Model):
    observed_generation: int = Field(-1, description="The generation that this status speaks of.")
    conditions: list[Condition] = Field([], description="The standard conditions.")


class ExperimentStatus(Status):
    """The current run, in short. The ConfigMap NAME-results holds the scorecard."""

    run: int | None = Field(None, description="The run's number.")
    phase: RunPhase | None = Field(None, description="Pending, Running, Suspended, Stalled, Succeeded or Failed.")
    progress: str | None = Field(None, description="Outputs scored, of those asked for.")
    best: str | None = Field(None, description="The best finished Trial.")
    score: float | None = Field(None, description="Its score.")
    verdict: Verdict | None = Field(None, description="The gate's verdict.")
    spent: Spent | None = Field(None, description="What the run used.")
    judged: dict[str, str] | None = Field(
        None,
        description="By kind/name, a digest of each ConfigMap, Judge and ClusterModel as it was read, and of the "
        "annotations.",
    )
    first_passed: str | None = Field(None, description="When the first run that passed began.")


class TrialStatus(TrialResult):
    """The Trial's entry in the scorecard."""

    score: float | None = Field(None, description="The mean of its `score`, rounded.")


class Tuning(Model):
    """Whether worked examples from half the labels helped on the other half."""

    outcome: Literal["Kept", "NoBetter", "NoExamples", "NoVerdicts", "TooFewLabels"] = Field(
        description="If Kept, the Judge is shown the examples, and the question's figures are of the other half."
    )
    examples: int = Field(0, description="The worked examples that were tried.")
    kappa_before: float | None = Field(None, description="Kappa on the other half, without the examples.")
    kappa_after: float | None = Field(None, description="Kappa on the other half, with the examples.")


_POOR_KAPPA = 0.2
_NEARLY_ALWAYS, _MOSTLY = 0.99, 0.9
_STRAY_LABELS = 2


class QuestionAgreement(Model):
    """How far a Judge agrees with people on one question."""

    name: str = Field(description="The question.")
    labels: int = Field(description="The labels that it was measured on.")
    missing: int = Field(0, description="Labels on which the judge gave no verdict.")
    accuracy: Estimate = Field(description="The share of verdicts that equal the label.")
    kappa: Estimate = Field(description="Cohen's kappa.")
    weighted_kappa: float | None = added(None, description="Levels: kappa in which a near miss counts little.")
    level_bias: float | None = added(None, description="Levels: by how many its mean verdict is above the labels'.")
    confusion: dict[str, dict[str, int]] = Field(description="Counts by label, then by verdict.")
    position_bias: Estimate | None = Field(
        None, description="Pairwise: 1 if the answer shown first always wins, -1 if the second does, 0 with no bias."
    )
    consistency: Estimate | None = Field(None, description="Pairwise: the share judged alike in both orders.")
    kappa_original: Estimate | None = Field(None, description="Pairwise: kappa with `output` shown first.")
    kappa_swapped: Estimate | None = Field(None, description="Pairwise: kappa with `other` shown first.")
    tuning: Tuning | None = Field(None, description="What `tune` found.")

    @property
    def fair_kappa(self) -> float:
        """Near misses are forgiven only if they go both ways."""
        if self.weighted_kappa is None:
            return self.kappa.mean
        return self.weighted_kappa if abs(self.level_bias or 0) <= 0.5 else min(self.weighted_kappa, self.kappa.mean)

    @property
    def is_poor(self) -> bool:
        """Little better than chance. Where nearly all labels are alike, a good Judge has a low kappa too."""
        commonest = max((sum(row.values()) for row in self.confusion.values()), default=0)
        if self.labels - commonest <= _STRAY_LABELS and self.accuracy.mean >= _MOSTLY:
            return False
        return self.fair_kappa < _POOR_KAPPA and self.accuracy.high is not None and self.accuracy.high < _NEARLY_ALWAYS


class JudgeStatus(Status):
    """Whether the Judge may be used, and its agreement with people."""

    questions: list[QuestionAgreement] = Field([], description="For each question that has labels.")
