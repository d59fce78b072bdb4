"""The Judge resource: a model that answers questions about outputs."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.spec.base import Model, Name, Resource, added, require_unique
from bakeoff_core.spec.dataset import TableSource
from bakeoff_core.spec.experiment import Budget
from bakeoff_core.spec.metrics import Metric
from bakeoff_core.spec.runner import FileSource, Runner
from bakeoff_core.spec.status import JudgeStatus
from bakeoff_core.spec.variants import ModelSettings, Tool


class Question(Model):
    """A yes/no question, unless it has levels or is pairwise."""

    name: Name = Field(description="Unique in its Judge.")
    ask: str = Field(min_length=1, description="A template for the question.")
    levels: list[str] | None = Field(None, min_length=2, max_length=20, description="Its answers, from worst to best.")
    pairwise: bool = Field(False, description="Compare with the baseline's output, in both orders.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.levels and self.pairwise:
            raise ValueError("a question has `levels` or is `pairwise`, not both")
        require_unique((level.casefold() for level in self.levels or ()), "levels")
        return self


class CalibrationSpec(Model):
    """Measures the Judge against people's labels."""

    labels: TableSource = Field(description="Rows of input, output (and other, if pairwise), question and label.")
    min_kappa: float | None = Field(None, ge=-1, le=1, description="Below this the Judge is not Ready.")
    tune: bool = Field(False, description="Pick worked examples from half the labels, if they help on the other half.")
    budget: Budget | None = added(None, description="The most that one calibration may spend, in all its tries.")
    files: list[FileSource] = Field([], max_length=64, description="As in an Experiment.")
    runner: Runner = Field(default_factory=Runner, description="As in an Experiment.")

    @property
    def caps(self) -> Budget:
        return self.budget or Budget()


class JudgeSpec(ModelSettings):
    """A model, and what to ask it."""

    model: str = Field(min_length=1, description="Any LiteLLM name.")
    version: str | None = Field(None, description="Names what is behind a `baseUrl` or tools, so verdicts are reused.")
    instructions: str = Field("", description="What the judge is reviewing, and how.")
    sees: list[Literal["input", "expected", "output", "trajectory", "usage"]] = Field(
        ["input", "expected", "output"], description="What it is shown of each case."
    )
    tools: list[Tool] = Field([], max_length=64, description="What it may call before it answers.")
    questions: list[Question] = Field(min_length=1, max_length=64, description="Each can be a metric.")
    calibration: CalibrationSpec | None = Field(None, description="Check it against people's labels.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_unique((question.name for question in self.questions), "questions")
        return self


class JudgeQuestion(NamedTuple):
    """What a metric asks, and of which Judge."""

    judge_name: str
    judge: JudgeSpec
    question: Question


def questions_asked(metrics: Iterable[Metric], judges: Mapping[str, JudgeSpec]) -> dict[str, JudgeQuestion]:
    """By the name of each metric that asks a Judge. Raises InvalidInput for an unknown Judge or question."""
    asked = {}
    for metric in metrics:
        if metric.judge is None:
            continue
        name = metric.judge.name
        if name not in judges:
            raise InvalidInput(
                f"spec.metrics.{metric.name}.judge.name: there is no Judge {name!r}. {suggest(name, judges)} "
                "A Judge goes in the same file as the Experiment, or in another given with it."
            )
        questions = {question.name: question for question in judges[name].questions}
        wanted = metric.judge.question or (next(iter(questions)) if len(questions) == 1 else metric.name)
        if wanted not in questions:
            raise InvalidInput(
                f"spec.metrics.{metric.name}.judge.question: the Judge {name} has no question "
                f"{wanted!r}. {suggest(wanted, questions)}"
            )
        asked[metric.name] = JudgeQuestion(name, judges[name], questions[wanted])
    return asked


class Judge(Resource):
    """A model that answers questions about outputs, and how far it agrees with people."""

    kind: Literal["Judge"] = "Judge"
    spec: JudgeSpec
    status: JudgeStatus | None = None
