"""How outputs are scored. Each metric gives 0..1 for a case.

A kind of check is a field of `Metric`, whose settings state what it needs. bakeoff_runners.checks.kinds does the work.
"""

import re
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from bakeoff_core.spec.base import FunctionName, Json, Model, Name, ObjectName, added, require_unique, yaml_name
from bakeoff_core.spec.variants import ModelSettings

SCORE = "score"
LOWER_IS_BETTER = ("cost", "latency", "tokens", "errors")
UNBOUNDED = ("cost", "latency", "tokens")
RESERVED = (SCORE, *LOWER_IS_BETTER)
FIRST_TOKEN = "firstToken"  # One of a variant's own measures, which a streamed call adds.
_TIME_WORDS = r"s|secs?|seconds?|ms|millis|milliseconds|minutes?|time|latency|duration|elapsed|delay|wait|ttf[bt]"


def direction(metric: str) -> int:
    """1 where more is better, and -1 where less is. For a variant's own measure, ask the spec."""
    return -1 if metric in LOWER_IS_BETTER else 1


@lru_cache(maxsize=1024)
def is_time(measure: str) -> bool:
    """Whether a measure's name says that it depends on the clock, as searchSeconds and wait_ms do."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", measure)
    return measure == FIRST_TOKEN or any(re.fullmatch(_TIME_WORDS, word.lower()) for word in words)


def checked_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(checked_pattern)]


Evidence = Literal["inputs", "output", "trajectory", "latency", "cost"]


class CheckSettings(Model):
    """What the settings of every kind of check state."""

    reads: ClassVar[tuple[Evidence, ...]] = ("output",)

    @property
    def models(self) -> list[ModelSettings]:
        """The models that it calls. A Judge's model is the Judge's."""
        return []

    @property
    def functions(self) -> list[str]:
        """The user's functions that it calls, as module:name."""
        return []

    @property
    def files(self) -> list[str]:
        """The project's files that it opens."""
        return []


class ModelCheckSettings(ModelSettings, CheckSettings):
    """A check that calls a model of its own."""

    version: str | None = Field(None, description="Names the weights behind a `baseUrl`, so that scores are reused.")

    @property
    def models(self) -> list[ModelSettings]:
        return [self]


class NoSettings(CheckSettings):
    """This check has no settings: write {}."""


class Equality(CheckSettings):
    """Values are equal if they differ only in form."""

    strict: bool = Field(False, description="Also compare case, spacing, a final stop, and quotes or marks around it.")


class Alternatives(CheckSettings):
    """A list in `expected` holds the acceptable answers."""

    match: Literal["any", "all"] = added("any", description="Of a list in `expected`, ask for any one or for all.")


class Normalized(Model):
    """Texts can be compared by a benchmark's own rules."""

    normalize: Literal["squad"] | None = added(
        None, description="`squad` compares as SQuAD's script does: without case, punctuation, a, an and the."
    )


class Exact(Normalized, Alternatives, Equality):
    """The output equals `expected`."""

    options: str | None = added(
        None, description="A template that lists options, as in `A. Lima`. The output must pick the expected label."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.strict and self.normalize:
            raise ValueError("set `strict` or `normalize`, not both")
        return self


class Allowed(Equality):
    """The output is one of `values`."""

    values: list[Any] = Field(min_length=1, description="The allowed outputs.")


class Classification(CheckSettings):
    """The output names the class in `expected`. The metric's mean is an F1, and only rightness enters `score`."""

    average: Literal["macro", "weighted"] = Field(
        "macro", description="Each class's F1 counts once, or as often as the class has cases."
    )


class Contains(Alternatives):
    """The output holds a text."""

    text: str | None = Field(None, description="A template. Default: `expected`.")
    negate: bool = Field(False, description="Score 1 when it is absent.")
    strict: bool = Field(False, description="Also compare letter case.")
    partial: bool = added(False, description="Also find it inside a word or a number, as `negate` always does.")
    as_answer: bool = added(False, description="The output must give it as its answer, not only mention it.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.as_answer and (self.negate or self.strict or self.partial):
            raise ValueError("`asAnswer` does not go with `negate`, `strict` or `partial`; remove one")
        return self


class Regex(CheckSettings):
    """The output matches a pattern somewhere."""

    pattern: Pattern = Field(description="A Python regular expression.")
    negate: bool = Field(False, description="Score 1 when it does not match.")


class Number(CheckSettings):
    """The output's marked or last number is close to `expected`."""

    tolerance: float = Field(0, ge=0, description="The largest difference that is still right.")


class Graded(Alternatives):
    """How close the output is to `expected`, from 0 to 1."""

    at_least: float | None = Field(None, ge=0, le=1, description="Makes it pass or fail at this value.")


class Fuzzy(Normalized, Graded):
    """The overlap of the output's tokens with those of `expected`."""


class Similarity(ModelCheckSettings, Graded):
    """The cosine between the embeddings of the output and `expected`."""


class JsonCheck(CheckSettings):
    """The output parses as JSON, code fences aside."""

    schema_: Json | None = Field(None, alias="schema", description="A JSON Schema that it must also fit.")


class ToolCalls(CheckSettings):
    """The trajectory has the right tool calls."""

    reads = ("trajectory",)

    required: list[str] = Field([], description="Tools that must be called.")
    forbidden: list[str] = Field([], description="Tools that must not be called.")
    at_most: int | None = Field(None, ge=0, description="The most calls in all.")
    expected: str | None = added(None, description="A column of the right calls, with their arguments. No others pass.")
    order: bool = added(False, description="The calls in `expected` must also be made in that order.")
    ignore: list[str] = added([], description="Tools that are not compared with `expected`, such as look-ups.")


class Ceiling(CheckSettings):
    """A limit on seconds or dollars."""

    at_most: float | None = Field(None, ge=0, description="Scores 1 within this, and 0 past it.")
    zero_at: float | None = Field(None, gt=0, description="Falls from 1 at nothing to 0 at this.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.chosen(("at_most", "zero_at"))
        return self


class Latency(Ceiling):
    """A limit on seconds."""

    reads = ("latency",)


class Cost(Ceiling):
    """A limit on dollars."""

    reads = ("cost",)


class PythonCheck(CheckSettings):
    """Your own function of a bakeoff.Sample."""

    reads = ("inputs", "output")

    function: FunctionName = Field(description="module:name.")
    config: Json = Field({}, description="Passed to it as keyword arguments.")

    @property
    def functions(self) -> list[str]:
        return [self.function]


class Asking(Model):
    """What a Judge is asked: your own question, or a preset."""

    ask: str = Field("", description="A template for the question.")
    levels: list[str] | None = Field(None, min_length=2, max_length=20, description="Its answers, from worst to best.")
    preset: Literal["faithful", "relevant", "correct"] | None = added(None, description="In place of `ask`.")
    context: str | None = added(
        None, description="What the answer should rest on: a column, or else JMESPath into the output."
    )

    def check_question(self) -> None:
        if bool(self.ask) == bool(self.preset):
            raise ValueError("set exactly one of `ask` and `preset`")
        if self.preset and self.levels:
            raise ValueError("a preset has its own answers; remove `levels`")
        if self.preset == "faithful" and not self.context:
            raise ValueError("`faithful` needs `context`: a column, or a path into the output, such as sources")
        require_unique((level.casefold() for level in self.levels or ()), "levels")


class JudgeCheck(ModelCheckSettings, Asking):
    """A Judge's answer. Name a Judge, or write one here as `model` with `ask` or `preset`."""

    reads = ("inputs", "output")

    name: ObjectName | None = Field(None, description="The Judge.")
    question: Name | None = Field(None, description="Its question. Default: the one named as this metric, or its only.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_what_needs_a_resource(cls, written: Any) -> Any:
        for field in ("calibration", "tools", "sees", "instructions", "pairwise"):
            if isinstance(written, dict) and field in written:
                raise ValueError(f"`{field}` needs a `kind: Judge`. Move the model and the question to one")
        return written

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name:
            if own := sorted(self.model_fields_set - {"name", "question"}):
                raise ValueError(f"the Judge {self.name} has its own settings; remove `{yaml_name(own[0])}` or `name`")
        elif self.question or not self.model:
            raise ValueError("set `name` to a Judge's, or else `model` with `ask` or `preset`")
        else:
            self.check_question()
        return self

    @model_serializer(mode="wrap")
    def _without_unused_fields(self, dump: SerializerFunctionWrapHandler) -> Any:
        """One that names a Judge keeps the digest that it had when that was all it could do."""
        return {field: value for field, value in dump(self).items() if not self.name or field in ("name", "question")}

    @property
    def models(self) -> list[ModelSettings]:
        return [] if self.name else [self]


class PluginCheck(CheckSettings):
    """A check that an installed package offers under the entry point group bakeoff.checks."""

    reads = ("inputs", "output")

    name: str = Field(description="The entry point's name.")
    config: Json = Field({}, description="Passed to it as keyword arguments.")


class Extract(Model):
    """Picks the part of the output to check: `path` first, then `regex`, then `oneOf`."""

    regex: Pattern | None = Field(None, description="Takes a match: its first group, or all of it.")
    match: Literal["first", "last"] = added("first", description="Which match of `regex` to take.")
    path: str | None = Field(None, description="JMESPath into the output, parsed as JSON.")
    one_of: list[str] = added([], description="Takes the one of these labels that the output picks.")
    expected: bool = Field(False, description="Pick the same part of `expected` too.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.match == "last" and self.regex is None:
            raise ValueError("`match` chooses among the matches of `regex`; set that too")
        if not all(label.strip() for label in self.one_of):
            raise ValueError("a label in `oneOf` is empty; remove it")
        return self


class Metric(Model):
    """One check, and its weight in `score`."""

    name: Name = Field(description="Unique in its Experiment.")
    weight: float = Field(1, ge=0, description="Its weight in `score`; 0 only reports it.")
    expected: str | None = Field(None, description="The column to compare with. Default: `dataset.expected`.")
    extract: Extract | None = Field(None, description="Check only a part of the output.")
    when: str | None = Field(None, description="A column. Rows where it is empty or false are not applicable.")
    variants: list[Name] | None = Field(
        None, description="Measure only these variants. If that leaves a contestant out, it does not count in `score`."
    )
    exact: Exact | None = Field(None, description="The output equals `expected`.")
    allowed: Allowed | None = Field(None, description="The output is one of `values`.")
    classification: Classification | None = added(None, description="F1, with each class's precision and recall.")
    contains: Contains | None = Field(None, description="The output holds a text.")
    regex: Regex | None = Field(None, description="The output matches a pattern.")
    number: Number | None = Field(None, description="The output's marked or last number is close to `expected`.")
    math: NoSettings | None = added(None, description="The output's answer is mathematically equal to `expected`.")
    fuzzy: Fuzzy | None = Field(None, description="Token overlap with `expected`.")
    similarity: Similarity | None = Field(None, description="The cosine of embeddings of the output and `expected`.")
    json_: JsonCheck | None = Field(None, alias="json", description="The output parses as JSON and fits a schema.")
    fields: Equality | None = Field(
        None, description="The share of the expected fields that match, each also reported."
    )
    recall: NoSettings | None = Field(None, description="The share of the expected list that the output holds.")
    precision: NoSettings | None = Field(None, description="The share of the output's list that was expected.")
    tool_calls: ToolCalls | None = Field(None, description="The trajectory has the right tool calls.")
    latency: Latency | None = Field(None, description="The case took little enough time, in seconds.")
    cost: Cost | None = Field(None, description="The case cost little enough, in dollars.")
    value: NoSettings | None = Field(None, description="The output is itself the score.")
    python: PythonCheck | None = Field(None, description="Your own function.")
    judge: JudgeCheck | None = Field(None, description="A Judge's answer.")
    plugin: PluginCheck | None = Field(None, description="A check from an installed package.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.chosen(list(CHECKS))
        if self.name in RESERVED:
            raise ValueError(f"{self.name!r} is always measured under that name; call this metric something else")
        return self

    @property
    def kind(self) -> str:
        return self.chosen(list(CHECKS))

    @property
    def check(self) -> CheckSettings:
        settings: CheckSettings = getattr(self, self.kind)
        return settings

    def measures(self, variant: str) -> bool:
        return self.variants is None or variant in self.variants


# Each kind's field in Metric, and the class of its settings.
CHECKS: dict[str, type[CheckSettings]] = {
    name: option
    for name, field in Metric.model_fields.items()
    for option in get_args(field.annotation)
    if isinstance(option, type) and issubclass(option, CheckSettings)
}
