"""The Experiment resource."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from bakeoff_core.errors import suggest
from bakeoff_core.spec.base import Duration, Model, Name, Resource, added, require_unique
from bakeoff_core.spec.dataset import Dataset
from bakeoff_core.spec.gate import Gate, Rule
from bakeoff_core.spec.metrics import FIRST_TOKEN, RESERVED, SCORE, UNBOUNDED, Metric, direction
from bakeoff_core.spec.runner import FileSource, Runner
from bakeoff_core.spec.search import Race, Search
from bakeoff_core.spec.status import ExperimentStatus
from bakeoff_core.spec.teams import ModelEndpoint
from bakeoff_core.spec.variants import Defaults, ModelSettings, Price, Variant

MAX_VARIANTS = 200


class Budget(Model):
    """One cap over variants, judges and optimizers, in all pods. Raising it continues a stalled run."""

    usd: float | None = Field(None, ge=0, description="Dollars. Every model then needs a price and `maxTokens`.")
    calls: int | None = Field(None, ge=0, description="Model and HTTP requests, with retries, but for throttled ones.")
    tokens: int | None = Field(None, ge=0, description="Input and output tokens. Every model then needs `maxTokens`.")
    time: Duration | None = Field(None, description="Time spent running, such as 2h.")


class Limits(Model):
    """Shared by all of an Experiment's pods."""

    concurrency: int = Field(16, ge=1, le=10_000, description="Cases in flight at once.")
    requests_per_minute: float | None = Field(None, gt=0, description="Model and HTTP requests a minute.")
    case_timeout: Duration = Field(120, description="How long one case, or one request to a model, may take.")
    max_tokens: int | None = added(
        None, ge=1, description="Written into an app's request that has no limit on its reply, if a budget needs one."
    )


class SimulatedUser(ModelSettings):
    """A model that plays the user, and talks with each variant until it is done."""

    model: str = Field(min_length=1, description="Any LiteLLM name.")
    version: str | None = Field(None, description="Names the weights behind a `baseUrl`, so that outputs are reused.")
    instructions: str = Field(min_length=1, description="A template for who it is, what it knows and what it wants.")
    max_turns: int = Field(10, ge=1, le=100, description="The most replies that a variant gives in one conversation.")


class ExperimentSpec(Model):
    """What to compare, on which cases, by which metrics."""

    description: str = Field("", description="The question that it answers.")
    files: list[FileSource] = Field([], max_length=64, description="What a runner's working directory holds.")
    dataset: Dataset = Field(description="The cases.")
    repeats: int = Field(1, ge=1, le=1000, description="How many times each case is run.")
    seed: int = Field(0, ge=0, description="Fixes the order of cases, samples, the holdout and the search.")
    defaults: Defaults = Field(default_factory=Defaults, description="Merged under each variant of the same kind.")
    variants: list[Variant] = Field(min_length=1, max_length=MAX_VARIANTS, description="The contestants.")
    baseline: Name | None = Field(None, description="What the others are compared with. Default: the first variant.")
    metrics: list[Metric] = Field([], max_length=100, description="Each gives 0..1; `score` is their weighted mean.")
    rank_by: str | None = added(None, max_length=253, description="The metric that says who is best. Default: score.")
    user: SimulatedUser | None = added(None, description="Makes each case a conversation with a simulated user.")
    race: Race = Field(default_factory=Race, description="Pause Trials that cannot lead.")
    search: Search | None = Field(None, description="Look for better settings of one variant.")
    gate: Gate | None = Field(None, description="What a candidate must show to pass.")
    prices: dict[str, Price] = added({}, description="For an app's calls and captured traffic, by the request's model.")
    budget: Budget = Field(default_factory=Budget, description="The most that a run may spend.")
    limits: Limits = Field(default_factory=Limits, description="How fast a run may go.")
    runner: Runner = Field(default_factory=Runner, description="The pods that do the work.")
    schedule: str | None = Field(None, description="Measure afresh at these times: five cron fields, in UTC.")
    suspend: bool = Field(False, description="Stop the pods, and keep the results so far.")
    # No manifest has this. A run records here what each cluster/NAME stood for.
    cluster_models: SkipJsonSchema[dict[str, ModelEndpoint]] = added({})

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str | None) -> str | None:
        if schedule is not None:
            from datetime import UTC, datetime

            from cronsim import CronSim, CronSimError

            try:
                if len(schedule.split()) != 5:  # cronsim would take a sixth, for seconds.
                    raise CronSimError("Wrong number of fields")
                CronSim(schedule, datetime.now(UTC))
            except CronSimError as error:
                raise ValueError(f'{error}; write five cron fields, such as "0 3 * * *"') from None
        return schedule

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        variants = [variant.name for variant in self.variants]
        metrics = [metric.name for metric in self.metrics]
        require_unique(variants, "variants")
        require_unique(metrics, "metrics")
        _known("baseline", self.baseline, variants, "variant")
        measured = [*metrics, *(name for name in RESERVED if name != SCORE or self.weights)]
        for metric in self.metrics:
            for name in metric.variants or ():
                _known(f"metrics.{metric.name}.variants", name, variants, "variant")
        _known("rankBy", self.rank_by, measured, "metric")
        if self.dataset.traffic and (self.classifications or self.slice_columns):
            raise ValueError("live traffic has no classes or slices to judge; export it, and use that file")
        if self.search:
            if self.rank_by not in (None, self.objectives[0]):
                raise ValueError(f"rankBy: a search ranks by the first of `search.pareto`; put {self.rank_by} first")
            _known("search.variant", self.search.variant, variants, "variant")
            tuned = self.variant(self.search.variant or variants[0])
            if tuned.matrix or not tuned.facts.is_live_contestant:
                raise ValueError(f"search.variant: {tuned.name} has a matrix, or nothing to tune; name another variant")
            if self.dataset.traffic:
                raise ValueError("search: live traffic cannot be searched; export it, and search that file")
            for name in self.search.pareto:
                _known("search.pareto", name, measured, "metric")
        if self.gate:
            # A Trial is named variant[...], and a field of a `fields` check metric.field.
            _known("gate.candidate", self.gate.candidate and self.gate.candidate.split("[")[0], variants, "variant")
            for rule in self.gate.rules:
                if not self._may_be_reported(rule.metric, measured):
                    _known("gate.rules.metric", rule.metric.split(".")[0], measured, "metric")
                self._check_rule(rule)
        return self

    def _check_rule(self, rule: Rule) -> None:
        if rule.class_ is not None and rule.metric not in self.classifications:
            raise ValueError(f"gate.rules.class: {rule.metric} has no classes; check it with `classification: {{}}`")
        if rule.tries and rule.tries > self.repeats:
            raise ValueError(f"gate.rules.statistic: {rule.statistic} needs `repeats: {rule.tries}` or more")
        if rule.is_percentile and not self.is_measure(rule.metric):
            raise ValueError(
                f"gate.rules: percentiles are for {', '.join(UNBOUNDED)} and other measures; "
                f"leave `statistic` out for {rule.metric}"
            )
        if rule.tries and self.is_own_measure(rule.metric):
            raise ValueError(f"gate.rules: {rule.statistic} is for a metric that passes or fails, not for a measure")
        self._check_direction(rule)

    def _check_direction(self, rule: Rule) -> None:
        must_be_stated = self.is_own_measure(rule.metric) and rule.metric != FIRST_TOKEN
        if rule.better and not must_be_stated:
            raise ValueError(f"gate.rules.better: it is for measures of your own; leave it out for {rule.metric}")
        if must_be_stated and rule.relative and not rule.better:
            raise ValueError(
                f"gate.rules: {rule.metric} is no metric, so it is taken for a measure of your own. "
                "To compare it with the baseline's, add `better: higher` or `better: lower` to the rule"
            )
        if rule.better and rule.direction != self.stated_direction(rule.metric):
            raise ValueError(f"gate.rules.better: the rules on {rule.metric} disagree; give them all the same")

    def stated_direction(self, name: str) -> int | None:
        """1 where more is better, and -1 where less is. None for a variant's own measure, unless a rule says which."""
        if not self.is_own_measure(name):
            return direction(name)
        if name == FIRST_TOKEN:
            return -1
        rules = self.gate.rules if self.gate else []
        return next((rule.direction for rule in rules if rule.metric == name and rule.better), None)

    def direction(self, name: str) -> int:
        """For sorting and counting cases, never for a verdict: an unstated one is taken as less is better."""
        return self.stated_direction(name) or -1

    def _may_be_reported(self, name: str, known: Collection[str]) -> bool:
        """Whether a variant may report a measure of this name. One that is a slip of a known name is taken for that."""
        if name in RESERVED or "." in name:
            return False
        if name == FIRST_TOKEN:
            return True
        alike = get_close_matches(name, [each for each in known if abs(len(each) - len(name)) <= 1], cutoff=0.8)
        return not alike and any(variant.facts.has_own_measures for variant in self.variants)

    def is_own_measure(self, name: str) -> bool:
        """Whether a figure of this name can only be one that a variant reported."""
        return name not in RESERVED and all(metric.name != name.split(".")[0] for metric in self.metrics)

    def is_measure(self, name: str) -> bool:
        """Whether it is an amount, and not a score from 0 to 1."""
        return name in UNBOUNDED or self.is_own_measure(name)

    @model_validator(mode="after")
    def _check_user(self) -> Self:
        for field in ("turns", "traffic"):
            if self.user and getattr(self.dataset, field):
                raise ValueError(f"user: `dataset.{field}` already gives what the user says; remove one of the two")
        return self

    def variant(self, name: str) -> Variant:
        return next(variant for variant in self.variants if variant.name == name)

    @property
    def baseline_name(self) -> str:
        return self.baseline or self.variants[0].name

    @property
    def searched(self) -> str | None:
        """The name of the variant that a search tunes."""
        return (self.search.variant or self.variants[0].name) if self.search else None

    @property
    def objectives(self) -> list[str]:
        """The metrics that a search trades off. The first one ranks its Trials."""
        if self.search and self.search.pareto != [SCORE]:
            return self.search.pareto
        return [self.rank_by or SCORE]

    @property
    def classifications(self) -> dict[str, Literal["macro", "weighted"]]:
        """The metrics whose mean is an F1, each with its average."""
        return {metric.name: metric.classification.average for metric in self.metrics if metric.classification}

    @property
    def slice_columns(self) -> list[str]:
        """`dataset.slices`, and then any other column that a rule slices by."""
        named = {column for rule in self.gate.rules for column in rule.columns} if self.gate else set()
        return [*self.dataset.slices, *sorted(named.difference(self.dataset.slices))]

    @property
    def judge_names(self) -> list[str]:
        return sorted({metric.judge.name for metric in self.metrics if metric.judge and metric.judge.name})

    @property
    def weights(self) -> dict[str, float]:
        """The metrics that make up `score`. One that skips a contestant would rank them by different yardsticks."""
        contestants = [variant.name for variant in self.variants if variant.facts.role != "anchor"]
        return {m.name: m.weight for m in self.metrics if m.weight and all(map(m.measures, contestants))}


def _known(field: str, name: str | None, known: Collection[str], what: str) -> None:
    if name is not None and name not in known:
        raise ValueError(f"{field}: there is no {what} {name!r}. {suggest(name, known)}")


class Experiment(Resource):
    """Compares prompts, models, agent teams or code on a dataset, and returns a verdict."""

    kind: Literal["Experiment"] = "Experiment"
    spec: ExperimentSpec
    status: ExperimentStatus | None = None
