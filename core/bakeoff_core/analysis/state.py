"""All that the planner is told about a run."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from bakeoff_core.analysis import classes
from bakeoff_core.analysis.case_order import order_key
from bakeoff_core.analysis.layout import Flags, Layout
from bakeoff_core.analysis.space import Coordinates, Observation, Space
from bakeoff_core.analysis.tally import Tally
from bakeoff_core.digests import digest
from bakeoff_core.records.evidence import Usage
from bakeoff_core.records.looks import Look, Seen
from bakeoff_core.records.notes import ANSWERED_AS
from bakeoff_core.records.stored import Conclusion, RunRecord, TrialRecord
from bakeoff_core.reuse import timed_metrics
from bakeoff_core.spec import ExperimentSpec, JudgeSpec, Variant
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.gate import Rule
from bakeoff_core.spec.judge import questions_asked
from bakeoff_core.spec.metrics import SCORE
from bakeoff_core.spec.resolve import models_of, resolve, runner_of
from bakeoff_core.spec.scorecard import RuleResult, Verdict
from bakeoff_core.spec.variants import Facts

# Past this share of missing results a Trial fails, and past this share of errors it cannot support a comparison.
TOLERATED = 0.05
# With fewer units or less confidence, a gate looks once.
FEWEST_UNITS_TO_STOP_EARLY = 200
LEAST_CONFIDENCE_TO_STOP_EARLY = 0.9


@dataclass(eq=False)
class TrialState:
    record: TrialRecord
    variant: Variant  # As written; the Trial's parameters never change its kind.
    tally: Tally
    asked: set[int] = field(default_factory=set)  # Slots that a prompt optimizer is waiting for.
    aliases: dict[str, Json] = field(default_factory=dict)  # By digest: other parameters that give the same variant.
    places: list[Coordinates] | None = None  # In the search's space, once that has been worked out.

    @property
    def name(self) -> str:
        return self.record.name

    @cached_property
    def facts(self) -> Facts:
        return self.variant.facts

    @cached_property
    def role(self) -> Literal["contestant", "anchor", "earlierRun"]:
        return self.facts.role

    @cached_property
    def absent(self) -> bool:
        """It stands for an earlier run that does not exist."""
        return self.role == "earlierRun" and self.record.source is None and self.record.failure is None

    @property
    def logged(self) -> bool:
        """It shows what a log or live traffic recorded."""
        return self.facts.is_recorded and self.role == "contestant"

    @property
    def halted(self) -> bool:
        return self.record.stop or self.record.failure is not None or self.absent

    @property
    def busy(self) -> bool:
        return self.tally.cases < self.record.target and not self.halted

    def finished(self, cases: range) -> bool:
        return self.record.failure is None and self.tally.cases >= cases.stop > 0

    def noted(self, metric: str, note: str, cases: range) -> Flags:
        """For each slot, whether it has this note."""
        flags = np.zeros(len(self.tally.state), dtype=bool)
        flags[self.tally.notes.get((metric, note), [])] = True
        return flags[self.tally.layout.slots(cases)]

    def changed_model(self) -> str | None:
        """Says so if the model behind a name changed between the runs that its outputs or calls come from."""
        ids: dict[str, dict[int, set[str]]] = {}
        for subject, note in self.tally.notes:
            if subject.startswith(ANSWERED_AS):
                run, _, model = note.partition(" ")
                ids.setdefault(subject.removeprefix(ANSWERED_AS), {}).setdefault(int(run), set()).add(model)
        for name, by_run in sorted(ids.items()):
            # A router's name has several ids, but the same ones from run to run.
            for before, after in pairwise(by_run[run] for run in sorted(by_run)):
                if before.isdisjoint(after):
                    return (
                        f"{self.name} mixes two models' outputs: {name} answered as {min(before)}, and later as "
                        f"{min(after)}. Give it a new `version`, or run with `--fresh`."
                    )
        return None

    def timed_with(self, other: "TrialState", cases: range) -> Flags:
        """For each slot, whether one run timed both, as a provider's speed drifts. A log's times stand as they are."""
        ours, theirs = (each.tally.made_in[each.tally.layout.slots(cases)] for each in (self, other))
        if self.logged or other.logged or not (self.tally.reused or other.tally.reused):
            return np.ones(len(ours), dtype=bool)
        together: Flags = (ours == theirs) & (ours > 0)
        return together

    def mean(self, metric: str, cases: range) -> float:
        def compute() -> float:
            if metric in self.tally.layout.classes:
                return classes.mean(self.tally, metric, cases)
            return self.tally.layout.mean(self.tally.by_slot(metric, cases), cases)

        return self.tally.cached(("mean", metric, cases.start), compute, cases)


@dataclass(frozen=True)
class EarlyVerdict:
    """What a look before the last decided of one candidate."""

    candidate: TrialState
    cases: int
    verdict: Verdict
    rules: list[RuleResult]
    comparisons: int
    attempt: int


@dataclass
class History:
    """What earlier runs showed of an Experiment's evidence."""

    looks: list[Look] = field(default_factory=list)  # Oldest first. This run's own may be among them.
    case_keys: list[str] = field(default_factory=list)  # This run's, by position.
    # For each stored set of cases: whether it holds the case at each of this run's positions.
    shared: dict[str, Flags] = field(default_factory=dict)

    @cached_property
    def dataset(self) -> str:
        return digest(sorted(self.case_keys))

    def at(self, cases: range) -> Iterator[Look]:
        """The looks that saw any of these cases."""
        return (look for look in self.looks if look.cases and self.shared[look.cases][cases.start : cases.stop].any())

    def of(self, trial: Seen) -> Iterator[tuple[Look, Seen]]:
        return ((look, seen) for look in self.looks for seen in look.trials if seen.same_as(trial))


@dataclass
class SetAside:
    """What the planner keeps of the Trials that it has set aside. It is a cache, and may be dropped at any time."""

    until: int  # With this many Trials in the run, all are planned again.
    active: list[TrialState] = field(default_factory=list)  # Those of the run's `first` Trials that are not set aside.
    first: int = 0
    tried: set[Coordinates] = field(default_factory=set)
    estimates: dict[TrialState, float] = field(default_factory=dict)
    observations: list[Observation] = field(default_factory=list)
    sample: Sequence[Observation] = ()  # Those of the observations that TPE is told.

    @property
    def count(self) -> int:
        return self.first - len(self.active)


@dataclass(eq=False)
class RunState:
    """An edit makes a new one, so whatever follows from `spec` may be kept."""

    record: RunRecord
    spec: ExperimentSpec
    judges: dict[str, JudgeSpec]
    layout: Layout | None = None  # None until the dataset is loaded.
    trials: list[TrialState] = field(default_factory=list)
    spent: Usage = field(default_factory=Usage)
    in_flight: bool = False
    in_outage: Collection[TrialState] = ()  # Those that wait for a provider to come back.
    now: float = 0.0
    history: History = field(default_factory=History)
    early_verdicts: dict[Hashable, EarlyVerdict | None] = field(default_factory=dict)  # Of the looks taken so far.
    aside: SetAside | None = None

    @property
    def active_trials(self) -> list[TrialState]:
        """All but those that a long search has set aside."""
        return self.aside.active + self.trials[self.aside.first :] if self.aside else self.trials

    @property
    def baseline(self) -> TrialState | None:
        name = self.spec.baseline_name
        return next((trial for trial in self.trials if trial.record.variant == name), None)

    def resolved(self, trial: TrialState) -> Variant:
        return resolve(self.spec, trial.record.variant, trial.record.params)

    def model_names(self, trial: TrialState) -> set[str]:
        return {model.model for model in models_of(self.spec, self.resolved(trial))}

    @cached_property
    def space(self) -> Space | None:
        return Space(self.spec) if self.spec.search and self.spec.search.sampled else None

    @cached_property
    def objective(self) -> str | None:
        """The metric that decides who is best."""
        if self.spec.search or self.spec.rank_by:
            return self.spec.objectives[0]
        if self.spec.weights:
            return SCORE
        gated = (rule.metric for rule in self.spec.gate.rules) if self.spec.gate else ()
        return next((name for name in gated if not self.spec.is_own_measure(name)), None)

    @cached_property
    def quality(self) -> str:
        """What says how good a Trial is: `score`, unless an F1 ranks them."""
        return self.objective if self.objective and self.objective in self.spec.classifications else SCORE

    @cached_property
    def pairwise(self) -> set[str]:
        """The metrics that depend on the baseline's outputs."""
        questions = questions_asked(self.spec.metrics, self.judges)
        names = {name for name, asked in questions.items() if asked.question.pairwise}
        return names | {SCORE} if names & self.spec.weights.keys() else names

    @cached_property
    def timed(self) -> set[str]:
        """The metrics that depend on how long an output took."""
        return timed_metrics(self.spec)

    @property
    def racing(self) -> bool:
        spec = self.spec
        by_default = spec.search is not None and spec.objectives == [SCORE]
        wanted = by_default if spec.race.enabled is None else spec.race.enabled
        return (
            wanted
            and self.objective == SCORE
            and not spec.dataset.traffic
            and bool(self.layout and self.layout.size > 1)
        )

    @cached_property
    def races_in_turns(self) -> bool:
        """Whether rivals lose no time by taking turns, as one runner asks one model for them all.

        Separate pods, processes or servers would stand idle. A search has `parallel` for this.
        """
        spec = self.spec
        if spec.search or self.record.namespace or any(runner_of(spec, each.name).ray for each in spec.variants):
            return False
        variants = [
            self.resolved(trial) for trial in self.trials if trial.facts.is_live_contestant and not trial.halted
        ]
        models = {(model.model, model.base_url) for each in variants for model in models_of(spec, each)}
        return len(models) == 1 and all(each.facts.models and not each.facts.runs_user_code for each in variants)

    def decides_early(self, rule: Rule) -> bool:
        """Whether a rule takes part before the last look. Only a mean score or a percentile of all cases does.

        The first cases may lack the rare one that sets a mean cost, or those of a small class or slice.
        """
        if rule.columns or rule.tries or rule.metric in self.spec.classifications:
            return False
        return rule.is_percentile or not self.spec.is_measure(rule.metric)

    @cached_property
    def case_order(self) -> str | None:
        """What to shuffle the loaded cases by. None if the run is of a kind that never stops early."""
        spec, layout = self.spec, self.layout
        assert layout
        if spec.gate is None or spec.search or spec.dataset.traffic or layout.tuned:
            return None
        costs = any(each.facts.role == "contestant" and not each.facts.is_free for each in spec.variants)
        return order_key(spec, self.record) if costs and layout.search_units >= FEWEST_UNITS_TO_STOP_EARLY else None

    @property
    def stops_early(self) -> bool:
        """Whether its gate looks before the last case."""
        gate, order = self.spec.gate, self.record.status.order
        if gate is None or order is None or order != self.case_order:
            return False
        if self.spec.classifications or self.spec.rank_by:  # The first cases may lack a rare class, and its F1 with it.
            return False
        # The next run compares with this one, whatever its verdict.
        is_previous = any(each.recorded and each.recorded.run == "previous" for each in self.spec.variants)
        # People labelled a sample of all the outputs, and too few of those are among the first.
        is_labelled = any(each.labels for each in self.record.definition.calibrations.values())
        if gate.all_cases or gate.confidence < LEAST_CONFIDENCE_TO_STOP_EARLY or is_previous or is_labelled:
            return False
        return any(map(self.decides_early, gate.rules))

    @property
    def is_reference(self) -> bool:
        """Whether later runs may compare with this one if it passes, and so need all of its cases."""
        return bool(self.record.tags) or any(variant.earlier_run for variant in self.spec.variants)

    @property
    def collecting(self) -> bool:
        """Whether live traffic may still add cases."""
        traffic = self.spec.dataset.traffic
        if traffic is None or self.layout is None:
            return False
        return self.layout.size < traffic.cases and self.now < self.record.created_at + traffic.wait_at_most

    @property
    def conclusion(self) -> Conclusion | None:
        """A prompt optimizer's last word on the search as it now stands."""
        said = self.record.status.conclusion
        return said if said and self.spec.search and said.search == digest(self.spec.search.filled()) else None
