"""What a candidate must show to pass."""

from collections.abc import Collection
from typing import Annotated, Final, Literal, Self

from pydantic import Field, StrictInt, model_validator

from bakeoff_core.spec.base import Model, added
from bakeoff_core.spec.metrics import FIRST_TOKEN, LOWER_IS_BETTER, direction

TESTS = ("at_least", "at_most", "max_regression", "min_improvement")
Margin = Annotated[float, Field(ge=0)] | Annotated[str, Field(pattern=r"^\d+(\.\d+)?%$")]
Label = Annotated[str, Field(max_length=253)] | StrictInt
OF_A_CLASS: Final = ("precision", "recall", "f1")


def alpha_divisor(attempt: int) -> int:
    """A second try of one candidate gets a tenth of the chance of a false pass, and each later try a hundredth."""
    return {1: 1, 2: 10}.get(attempt, 100)


def matching(wanted: str | int, names: Collection[str]) -> str | None:
    """The class or the slice that a rule means: the one of that name, or the only one in another letter case."""
    if str(wanted) in names:
        return str(wanted)
    alike = [name for name in names if name.casefold() == str(wanted).casefold()]
    return alike[0] if len(alike) == 1 else None


class Rule(Model):
    """One demand on one metric. A margin is absolute, or relative to the baseline when written as "50%"."""

    metric: str = Field(max_length=253, description="A metric or a measure, or score, cost, latency, tokens or errors.")
    statistic: str = Field(
        "mean",
        max_length=32,
        pattern=r"^(mean|p[1-9]\d(\.\d+)?|pass[@^][1-9]\d{0,3}|precision|recall|f1)$",
        description="mean, a percentile such as p95, pass^4 or pass@4, or a class's precision, recall or f1.",
    )
    class_: Label | None = added(None, alias="class", description="Judge one class of a `classification` metric.")
    slice: dict[str, Label] = added({}, max_length=8, description="Judge only the cases with these columns' values.")
    each_slice: str | None = added(None, description="A column. The rule must hold for each of its values.")
    at_least: float | None = Field(None, description="The candidate's value is at least this.")
    at_most: float | None = Field(None, description="The candidate's value is at most this.")
    max_regression: Margin | None = Field(None, description="It is no worse than the baseline by more than this.")
    min_improvement: Margin | None = Field(None, description="It is better than the baseline by at least this.")
    better: Literal["higher", "lower"] | None = added(
        None, description="Which way a measure of your own improves. A relative rule on one needs it."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.chosen(TESTS)
        if self.tries and self.metric in LOWER_IS_BETTER:
            raise ValueError(f"{self.statistic} is for a metric that passes or fails, and {self.metric} is none")
        if self.class_ is None and self.statistic in OF_A_CLASS:
            raise ValueError(f"{self.statistic} is that of one class; name it in `class`, or leave `statistic` out")
        if self.class_ is not None and self.statistic not in ("mean", *OF_A_CLASS):
            raise ValueError(f"a class has no {self.statistic}; set `statistic` to one of {', '.join(OF_A_CLASS)}")
        if self.each_slice in self.slice:
            raise ValueError(f"{self.each_slice!r} is in both `slice` and `eachSlice`; remove one")
        return self

    @property
    def is_percentile(self) -> bool:
        return self.statistic[1].isdecimal() and self.statistic[0] == "p"

    @property
    def tries(self) -> int | None:
        """The k of pass^k or pass@k."""
        return int(self.statistic[len("pass^") :]) if self.statistic.startswith("pass") else None

    @property
    def columns(self) -> list[str]:
        """Those that it slices by."""
        return [*self.slice, *([] if self.each_slice is None else [self.each_slice])]

    @property
    def limit(self) -> float | str:
        """The one number or percentage that it sets."""
        limit: float | str = getattr(self, self.chosen(TESTS))
        return limit

    @property
    def direction(self) -> int:
        """Of a relative rule: 1 where more is better, and -1 where less is."""
        if self.better:
            return 1 if self.better == "higher" else -1
        return -1 if self.metric == FIRST_TOKEN else direction(self.metric)

    @property
    def relative(self) -> bool:
        return self.at_least is None and self.at_most is None


class Gate(Model):
    """Turns the results into Passed, Failed or Inconclusive."""

    candidate: str | None = Field(
        None, description="A variant or a Trial. Default: the best but the baseline, anchors and earlier runs."
    )
    confidence: float = Field(0.95, ge=0.5, lt=1, description="One-sided; 0.5 judges the plain means.")
    all_cases: bool = added(False, description="Run every case, even when the verdict is clear before the last.")
    rules: list[Rule] = Field(min_length=1, max_length=32, description="All must hold.")
