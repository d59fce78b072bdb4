"""The Judge resource: a model that answers questions about outputs."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.spec.base import Model, Name, Resource, added, require_unique
from bakeoff_core.spec.dataset import TableSource
from bakeoff_core.spec.experiment import Budget
from bakeoff_core.spec.metrics import Asking, JudgeCheck, Metric
from bakeoff_core.spec.runner import FileSource, Runner
from bakeoff_core.spec.status import JudgeStatus
from bakeoff_core.spec.variants import ModelSettings, Tool

_PRESET_QUESTIONS = {
    "faithful": "Does the context support every claim in the output?",
    "relevant": "Does the output address what the input asks?",
    "correct": "Does the output give the expected answer?",
}


class Question(Asking):
    """A yes/no question, unless it has levels or is pairwise."""

    name: Name = Field(description="Unique in its Judge.")
    pairwise: bool = Field(False, description="Compare with the baseline's output, in both orders.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.levels and self.pairwise:
            raise ValueError("a question has `levels` or is `pairwise`, not both")
        if self.pairwise and (self.preset or self.context):
            raise ValueError("`preset` and `context` are about one output; remove them or `pairwise`")
        self.check_question()
        return self

    @property
    def wording(self) -> str:
        return _PRESET_QUESTIONS[self.preset] if self.preset else self.ask

    @property
    def counts_claims(self) -> bool:
        """Whether its value is a share of the output's claims."""
        return self.preset == "faithful"

    @property
    def sees_expected(self) -> bool:
        """The right answer would tempt a judge to mark a wrong one as unfaithful, or as off the subject."""
        return self.preset in (None, "correct")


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
        for preset in filter(None, (question.preset for question in self.questions)):
            needed = {"output", *{"relevant": ["input"], "correct": ["expected"]}.get(preset, ())}
            if unseen := needed.difference(self.sees):
                raise ValueError(f"the preset {preset} needs to see the {min(unseen)}; add that to `sees`")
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
        if (name := metric.judge.name) is None:
            judge = _written_in(metric.name, metric.judge)
            asked[metric.name] = JudgeQuestion(inline_name(metric), judge, judge.questions[0])
            continue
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


def inline_name(metric: Metric) -> str:
    """Of the Judge that is written in a metric, as in "the Judge of polite". No resource can have this name."""
    return f"of {metric.name}"


def _written_in(metric: str, check: JudgeCheck) -> JudgeSpec:
    written = check.model_dump(exclude_unset=True, exclude={"name", "question"})
    question = {field: written.pop(field) for field in Asking.model_fields if field in written}
    return JudgeSpec.model_validate(written | {"questions": [{"name": metric} | question]})


class Judge(Resource):
    """A model that answers questions about outputs, and how far it agrees with people."""

    kind: Literal["Judge"] = "Judge"
    spec: JudgeSpec
    status: JudgeStatus | None = None
