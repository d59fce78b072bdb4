"""What a candidate must show to pass."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from bakeoff_core.spec.base import Model

TESTS = ("at_least", "at_most", "max_regression", "min_improvement")
Margin = Annotated[float, Field(ge=0)] | Annotated[str, Field(pattern=r"^\d+(\.\d+)?%$")]


def alpha_divisor(attempt: int) -> int:
    """A second try of one candidate gets a tenth of the chance of a false pass, and each later try a hundredth."""
    return {1: 1, 2: 10}.get(attempt, 100)


class Rule(Model):
    """One demand on one metric. A margin is absolute, or relative to the baseline when written as "50%"."""

    metric: str = Field(max_length=253, description="A metric or a measure, or score, cost, latency, tokens or errors.")
    statistic: str = Field(
        "mean", pattern=r"^(mean|p[1-9]\d(\.\d+)?)$", description="mean, or a percentile such as p95."
    )
    at_least: float | None = Field(None, description="The candidate's value is at least this.")
    at_most: float | None = Field(None, description="The candidate's value is at most this.")
    max_regression: Margin | None = Field(None, description="It is no worse than the baseline by more than this.")
    min_improvement: Margin | None = Field(None, description="It is better than the baseline by at least this.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.chosen(TESTS)
        return self

    @property
    def limit(self) -> float | str:
        """The one number or percentage that it sets."""
        limit: float | str = getattr(self, self.chosen(TESTS))
        return limit

    @property
    def relative(self) -> bool:
        return self.at_least is None and self.at_most is None


class Gate(Model):
    """Turns the results into Passed, Failed or Inconclusive."""

    candidate: str | None = Field(
        None, description="A variant or a Trial. Default: the best but the baseline, anchors and earlier runs."
    )
    confidence: float = Field(0.95, ge=0.5, lt=1, description="One-sided; 0.5 judges the plain means.")
    rules: list[Rule] = Field(min_length=1, max_length=32, description="All must hold.")
