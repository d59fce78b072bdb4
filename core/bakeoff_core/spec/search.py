"""Looking for better settings."""

import math
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from bakeoff_core.spec.base import Duration, Model, Name
from bakeoff_core.spec.variants import ModelSettings

SAMPLERS = ("tpe", "random", "grid")
MAX_CHOICES = 10_000
# What a prompt optimizer may set beside its space: worked examples, and no file where it has rewritten the prompt.
EXAMPLES = "chat.examples"
PROMPT_FILE = "chat.promptFile"


class Race(Model):
    """Pause Trials that cannot lead."""

    enabled: bool | None = Field(None, description="Default: on for a search that cares about `score` alone.")
    tolerance: float = Field(0.01, ge=0, lt=1, description="A lead smaller than this is not worth finding.")


class Text(Model):
    """A text that a prompt optimizer rewrites."""

    max_length: int = Field(8000, ge=1, description="A longer candidate is rejected before any call.")


class Dimension(Model):
    """What one path may be: values, a range, or a text."""

    values: list[Any] | None = Field(None, min_length=1, description="The choices.")
    min: float | None = Field(None, description="The lowest number.")
    max: float | None = Field(None, description="The highest number.")
    step: float | None = Field(None, gt=0, description="The distance between numbers.")
    log: bool = Field(False, description="Spread proposals evenly over orders of magnitude.")
    type: Literal["int", "float"] | None = Field(
        None, description="Default: int if the bounds, the step and the value as written are whole, except from 0 to 1."
    )
    text: Text | None = Field(None, description="Rewritten by a prompt optimizer.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.min is None) != (self.max is None):
            raise ValueError("a range needs both `min` and `max`")
        self.chosen(("values", "min", "text"))
        if self.min is None or self.max is None:
            return self
        if self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}); swap them")
        if math.isinf((self.max - self.min) / (self.step or 1)):
            raise ValueError("this range has too many steps to count; narrow it, or raise `step`")
        if self.log and (self.min <= 0 or self.step):
            raise ValueError("`log` needs a `min` above 0, and no `step`")
        if self.type == "int" and not all(float(each).is_integer() for each in (self.min, self.max, self.step or 1)):
            raise ValueError("`type: int` needs whole bounds and a whole step")
        return self


class Proposer(ModelSettings):
    """What writes new prompts: a model, or any MCP agent."""

    command: list[str] | None = Field(None, min_length=1, description="An MCP client to run, for `algorithm: agent`.")
    patience: Duration = Field(600, description="A `command` that makes no call for this long is stopped.")


class Search(Model):
    """Proposes Trials of one variant."""

    variant: Name | None = Field(None, description="The variant to tune. Default: the first.")
    algorithm: Literal["tpe", "random", "grid", "gepa", "copro", "miprov2", "fewShot", "agent"] = Field(
        "tpe", description="How to propose."
    )
    trials: int = Field(20, ge=1, le=10_000, description="The most Trials, counting the variant as written.")
    parallel: int = Field(4, ge=1, le=1000, description="Trials that run at a time.")
    space: dict[str, Dimension] = Field({}, max_length=100, description="Paths into the variant, and what each may be.")
    proposer: Proposer | None = Field(None, description="A prompt optimizer's own model or agent.")
    pareto: list[str] = Field(["score"], min_length=1, max_length=4, description="The metrics to trade off.")
    holdout: float = Field(0.3, ge=0, lt=1, description="The share of cases kept from the search, to confirm it on.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        texts = [path for path, dimension in self.space.items() if dimension.text is not None]
        if self.sampled and not self.space:
            raise ValueError("`space` is empty; name at least one path to search")
        if sum(len(dimension.values or ()) for dimension in self.space.values()) > MAX_CHOICES:
            raise ValueError(f"`space` lists over {MAX_CHOICES:,} values; give numbers as `min` and `max`")
        if self.sampled and texts:
            raise ValueError(f"{self.algorithm} cannot write the text {texts[0]}; list `values`, or use gepa")
        if not self.sampled and len(texts) < len(self.space):
            raise ValueError(f"{self.algorithm} only rewrites text; give each path in `space` as {{text: {{}}}}")
        return self

    @property
    def sampled(self) -> bool:
        """Whether the planner proposes, rather than a prompt optimizer in a pod of its own."""
        return self.algorithm in SAMPLERS
