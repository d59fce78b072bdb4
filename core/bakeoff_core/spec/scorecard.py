"""What a run returns: results.json. It holds no case text."""

import math
from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from bakeoff_core.spec.base import Json, Model, added
from bakeoff_core.spec.metrics import RESERVED

RunPhase = Literal["Pending", "Running", "Suspended", "Stalled", "Succeeded", "Failed"]
TrialPhase = Literal["Pending", "Running", "Paused", "Succeeded", "Pruned", "Failed"]
Verdict = Literal["Passed", "Failed", "Inconclusive"]
UNCLASSED = "(no class)"  # In a confusion table: an error, or a reply that names no class.


class Estimate(Model):
    """A mean with its 95% interval. A bound is null where too few cases give none."""

    mean: float = Field(description="The mean over cases, or groups.")
    stderr: float = Field(description="Its standard error.")
    low: float | None = Field(None, description="The interval's lower end.")
    high: float | None = Field(None, description="The interval's upper end.")


class Difference(Model):
    """A paired difference, with its interval corrected for the number of comparisons."""

    delta: float = Field(description="This Trial's mean less the baseline's, on the cases that both have.")
    stderr: float = Field(description="Its standard error.")
    low: float | None = Field(None, description="The interval's lower end.")
    high: float | None = Field(None, description="The interval's upper end.")
    fixed: int = Field(description="Cases that got better.")
    broke: int = Field(description="Cases that got worse.")


class ClassResult(Model):
    """One class of a `classification` metric."""

    cases: int = Field(description="The cases that truly have it.")
    precision: Estimate | None = Field(None, description="The share of its predictions that are right, if it has any.")
    recall: Estimate = Field(description="The share of its cases that were found.")
    f1: Estimate = Field(description="The harmonic mean of the two.")


class MetricResult(Estimate):
    """One metric of one Trial."""

    cases: int = Field(description="The cases that it was measured on.")
    groups: int | None = Field(None, description="If some of those form groups: how many units the mean is over.")
    case_mean: float | None = Field(None, description="With groups: the mean with each case counting once.")
    vs_baseline: Difference | None = Field(None, description="Against the baseline.")
    p50: float | None = Field(None, description="The median, for a measure.")
    p95: float | None = Field(None, description="The 95th percentile, for a measure.")
    pass_at_k: list[float] | None = Field(None, description="With repeats: any of k tries passes, for k = 1, 2, ...")
    pass_all_k: list[float] | None = Field(None, description="With repeats: all of k tries pass (pass^k).")
    corrected: Estimate | None = Field(None, description="A judge's mean, corrected by people's labels.")
    average: Literal["macro", "weighted"] | None = added(None, description="If `mean` is an F1: how it is averaged.")
    class_count: int | None = added(None, description="How many classes that average is over.")
    classes: dict[str, ClassResult] = added({}, description="For leading Trials: up to 200 classes, worst first.")
    confusion: dict[str, dict[str, int]] = added(
        {}, description="Their outputs by true class, then by prediction. Only the 200 commonest mistakes are listed."
    )

    @property
    def is_measure(self) -> bool:
        """Whether it is an amount, such as cost, and not a score."""
        return self.p50 is not None


class SliceResult(Estimate):
    """`score` on the cases that share one value of a column."""

    column: str = Field(description="The column.")
    value: str = Field(description="Its value.")
    cases: int = Field(description="How many cases have it.")


class TrialResult(Model):
    """One variant with one set of parameters."""

    name: str = Field("", description="The variant's name, then its parameters in brackets.")
    variant: str = Field("", description="The variant.")
    params: Json = Field({}, description="What was set over it.")
    phase: TrialPhase = Field("Pending", description="Pending, Running, Paused, Succeeded, Pruned or Failed.")
    message: str | None = Field(None, description="Why it failed or was pruned.")
    role: Literal["contestant", "anchor", "earlierRun"] = Field("contestant", description="An anchor never wins.")
    number: int = Field(0, description="Its place in the order in which Trials were made.")
    split: Literal["search", "holdout"] | None = Field(None, description="With a holdout: where it was measured.")
    search_score: float | None = Field(None, description="Its score on the search's cases, or the F1 that ranks it.")
    vs_best: float | None = Field(
        None, description="If it and `best` lack different results: its mean less the best's, on those that both have."
    )
    parent: str | None = Field(None, description="The Trial that a prompt optimizer derived it from.")
    cases: int = Field(0, description="Cases evaluated.")
    errors: int = Field(0, description="Outputs that the variant failed to give. Each scores 0.")
    missing: int = Field(0, description="Outputs or scores lost to a fault around the variant.")
    truncated: int = Field(0, description="Replies that `maxTokens` cut short.")
    metrics: dict[str, MetricResult] = Field({}, description="By name.")
    slices: list[SliceResult] = Field([], description="`score` for each value of `dataset.slices`.")


class Spent(Model):
    """What the run used."""

    usd: float | None = Field(0, description="Dollars; null when a price is unknown, or usage was not reported.")
    calls: int = Field(0, description="Model and HTTP requests.")
    tokens: int = Field(0, description="Input and output tokens.")
    reserved: dict[str, float] = added(
        {}, description="The `usd`, `calls` and `tokens` that the budget counts besides, for usage that never came."
    )
    evaluated: int = Field(0, description="Outputs produced.")
    reused: int = Field(0, description="Outputs taken from earlier runs.")

    @property
    def nothing(self) -> bool:
        """Whether it is known that no call was made."""
        return not (self.calls or self.tokens) and self.usd == 0


class Progress(Model):
    """In (Trial, case, repeat) outputs."""

    done: int = Field(0, description="Outputs scored.")
    planned: int = Field(0, description="Outputs asked for so far. A search or a race adds more.")
    saved: int = Field(0, description="Outputs that racing skipped.")


class DatasetSummary(Model):
    """The snapshot that all Trials saw."""

    cases: int = Field(0, description="How many cases.")
    digest: str | None = Field(None, description="Of their content.")
    unit: Literal["case", "group", "repeat"] = Field("case", description="What intervals treat as independent.")
    holdout: int = Field(0, description="Cases kept from the search.")


class RuleResult(Model):
    """One rule of the gate, with its evidence."""

    rule: str = Field(description="The rule, in words.")
    verdict: Verdict = Field(description="Passed, Failed or Inconclusive.")
    value: float | None = Field(None, description="What was measured.")
    low: float | None = Field(None, description="Its lower bound, at the gate's confidence.")
    high: float | None = Field(None, description="Its upper bound.")
    threshold: float | None = Field(None, description="What the bounds are compared with.")
    cases_needed: int | None = Field(None, description="If Inconclusive: about how many cases would decide.")
    message: str = Field(description="The evidence, in words.")
    slices: list[str] = added([], description="For `eachSlice`: the values that did not pass, worst first.")


class StoppedEarly(Model):
    """A gate that was decided before the last case. The results are of the cases that decided it."""

    cases: int = Field(description="How many cases decided it.")
    of: int = Field(description="How many the dataset has.")
    saved: int = Field(description="Outputs that a run of every case would have needed besides.")
    saved_share: float = Field(description="Their share of all that it would have needed.")

    @property
    def sentence(self) -> str:
        saved = f"{self.saved:,} outputs ({math.floor(self.saved_share * 100)}%)"
        return f"Decided after {self.cases:,} of {self.of:,} cases, which saved {saved}."


class GateResult(Model):
    """The evidence for the verdict."""

    candidate: str | None = Field(None, description="The Trial that was judged.")
    comparisons: int = Field(1, description="How many Trials it was chosen from. Bounds are widened to match.")
    attempt: int = Field(1, description="Which try on new evidence this is, since it last passed or changed.")
    rules: list[RuleResult] = Field([], description="Each rule.")
    early: StoppedEarly | None = Field(None, description="Set if the gate stopped before the last case.")


class LedgerEntry(Model):
    """One call that an agent made to its tool."""

    id: str = Field(description="What the agent names its choice by.")
    trial: str | None = Field(None, description="The Trial that it evaluated.")
    cases: int = Field(0, description="On how many of the search's cases.")
    score: float | None = Field(None, description="The mean on those cases.")
    refused: str | None = Field(None, description="Why it gave no score.")


class SearchResult(Model):
    """How the search went."""

    variant: str = Field(description="The variant that was tuned.")
    algorithm: str = Field(description="What proposed.")
    trials: int = Field(description="Trials made.")
    stopped: str | None = Field(None, description="Why it ended.")
    front: list[str] = Field([], description="The Trials that no other beats on every `pareto` metric.")
    importances: dict[str, float] = Field({}, description="How much each path matters; they sum to 1.")
    original: Json = Field({}, description="The value, as written, of each path that the winner changes.")
    ledger: list[LedgerEntry] = Field([], description="For `algorithm: agent`: its calls, or the last 500 of them.")


class Scorecard(Model):
    """A run's results so far."""

    experiment: str = Field(description="The Experiment's name.")
    run: int = Field(0, description="The run's number, from 1.")
    phase: RunPhase = Field("Pending", description="Succeeded means that the work ended, whatever the verdict.")
    reason: str = Field("Pending", description="Why it is in that phase, as a CamelCase constant.")
    message: str = Field("", description="Why it stalled or failed, and what to do.")
    description: str = Field("", description="The Experiment's own.")
    verdict: Verdict | None = Field(None, description="The gate's verdict; null with no gate.")
    best: str | None = Field(None, description="The `name` of the best finished Trial.")
    baseline: str | None = Field(None, description="The `name` of the Trial that the others are compared with.")
    chosen_from: int = Field(1, description="How many Trials `best` was picked from. Its interval allows for that.")
    tied: list[str] = Field([], description="Finished Trials that `best` is not clearly above.")
    tied_with_floor: bool = Field(False, description="Whether `best` is not shown to be above a floor anchor.")
    ranked_by: str | None = Field(None, description="The metric that orders the results.")
    dataset: DatasetSummary = Field(default_factory=DatasetSummary, description="The cases.")
    spent: Spent = Field(default_factory=Spent, description="What the run used.")
    progress: Progress = Field(default_factory=Progress, description="How far it has come.")
    gate: GateResult | None = Field(None, description="The evidence for the verdict.")
    search: SearchResult | None = Field(None, description="How the search went.")
    findings: list[str] = Field([], description="What a reader should know before trusting the table.")
    best_variant: Json | None = Field(None, description="The candidate that passed, or else `best`, to paste.")
    results: list[TrialResult] = Field([], description="Best first.")

    @property
    def ended(self) -> bool:
        """Whether nothing more happens unless something is changed."""
        return self.phase not in ("Pending", "Running")

    @property
    def ready(self) -> bool:
        return self.phase == "Succeeded" and self.verdict in (None, "Passed")

    @property
    def searched_by(self) -> str:
        """The metric of each Trial's `search_score`."""
        ranked = (each.metrics.get(self.ranked_by or "") for each in self.results)
        return self.ranked_by if self.ranked_by and any(each and each.average for each in ranked) else "score"

    def result(self, name: str | None) -> TrialResult | None:
        return next((result for result in self.results if result.name == name), None)


def own_measures(results: Iterable[TrialResult]) -> list[str]:
    """The names of the measures that these Trials' variants reported themselves."""
    names = {name for result in results for name, found in result.metrics.items() if found.is_measure}
    return sorted(names.difference(RESERVED))
