"""Who is in the running, and who is ahead."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from bakeoff_core.analysis import classes, rules
from bakeoff_core.analysis.layout import known
from bakeoff_core.analysis.space import Coordinates
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.spec.gate import Rule
from bakeoff_core.spec.metrics import SCORE, UNBOUNDED, direction
from bakeoff_core.spec.reasons import GateVerdict


class Contest:
    """A view of one loaded run at one moment. It looks at the search's cases only, never at the holdout."""

    def __init__(self, run: RunState, trials: list[TrialState] | None = None) -> None:
        assert run.layout
        self.trials = run.trials if trials is None else trials
        self.run, self.layout = run, run.layout
        self.cases = run.layout.search
        self.baseline = run.baseline
        search, gate = run.spec.search, run.spec.gate
        self.space = run.space
        self.constraints = [rule for rule in gate.rules if not rule.relative] if gate and search else []
        self._searched_variant = run.spec.searched

    def places(self, trial: TrialState) -> list[Coordinates]:
        """Where it lies in the space: nowhere, at one point, or at several that are the same variant."""
        if self.space is None or trial.record.variant != self._searched_variant:
            return []
        if trial.places is None:
            located = map(self.space.locate, (trial.record.params, *trial.aliases.values()))
            trial.places = [place for place in located if place is not None]
        return trial.places

    def retired(self, trial: TrialState) -> bool:
        """A search proposed it, and the space has since been edited to leave it out."""
        return self.space is not None and trial.record.origin == "search" and not self.places(trial)

    @cached_property
    def contestants(self) -> list[TrialState]:
        return [trial for trial in self.trials if trial.role == "contestant" and not self.retired(trial)]

    @cached_property
    def searched(self) -> list[TrialState]:
        """The Trials that count toward `search.trials`."""
        name = self._searched_variant
        return [t for t in self.contestants if t.record.variant == name and t.record.origin != "manual"]

    @cached_property
    def candidates(self) -> list[TrialState]:
        """The Trials that the gate may choose from."""
        return self.eligible(self.contestants)

    def eligible(self, trials: list[TrialState]) -> list[TrialState]:
        if (gate := self.run.spec.gate) is None:
            return []
        named = [trial for trial in trials if gate.candidate in (None, trial.name, trial.record.variant)]
        return [trial for trial in named if trial is not self.baseline] or named

    def excess(self, trial: TrialState) -> dict[str, float]:
        """For each absolute gate rule, how far the Trial's plain value is past it."""

        def past(rule: Rule) -> float:
            result = rules.evaluate_rule(rule, trial, None, self.cases, alpha=0.5)
            if result.value is None or result.threshold is None:
                return 1.0
            gap = abs(result.value - result.threshold)
            return -gap if result.verdict == GateVerdict.PASSED else gap

        def compute() -> dict[str, float]:
            return {rules.describe(rule): past(rule) for rule in self.constraints}

        return trial.tally.cached("excess", compute) if self.constraints else {}

    def broken_rule(self, trial: TrialState) -> str | None:
        """An absolute gate rule that it surely breaks, so that it cannot be the search's answer."""

        def compute() -> str | None:
            if trial.finished(self.cases):
                return next((rule for rule, gap in self.excess(trial).items() if gap > 0), None)
            results = (rules.evaluate_rule(rule, trial, None, self.cases, alpha=0.025) for rule in self.constraints)
            return next((result.rule for result in results if result.verdict == GateVerdict.FAILED), None)

        return trial.tally.cached("broken", compute) if self.constraints else None

    def value(self, trial: TrialState, metric: str, cases: range) -> float:
        """Its mean, or NaN for a cost or a time that is too often unknown to rank by."""

        def often_unknown() -> bool:
            evaluated = len(known(trial.tally.by_slot("errors", cases)))
            return len(known(trial.tally.by_slot(metric, cases))) * 2 <= evaluated

        unknown = metric in UNBOUNDED and trial.tally.cached(("unknown", metric), often_unknown, cases)
        return math.nan if unknown else trial.mean(metric, cases)

    def shared_gap(self, trial: TrialState, other: TrialState, cases: range) -> float | None:
        """The first's mean less the second's on the results that both have, if they finished with different ones."""
        objective = self.run.objective
        if objective is None or not (trial.finished(cases) and other.finished(cases)):
            return None

        def lacking(each: TrialState) -> bytes:
            def compute() -> bytes:
                return np.packbits(np.isnan(each.tally.by_slot(objective, cases))).tobytes()

            return each.tally.cached(("lacking", objective), compute, cases)

        if lacking(trial) == lacking(other) or any(math.isnan(self.value(t, objective, cases)) for t in (trial, other)):
            return None
        if objective in self.layout.classes:
            average, ours, theirs = classes.shared(trial.tally, other.tally, objective, cases)
            gap = average.value(ours) - average.value(theirs)
        else:
            by_slot = trial.tally.by_slot(objective, cases) - other.tally.by_slot(objective, cases)
            gap = trial.tally.layout.mean(by_slot, cases)
        return None if math.isnan(gap) else gap

    def rank(self, trial: TrialState, cases: range, leader: TrialState | None = None) -> tuple[bool, float, bool, int]:
        """Sorts best first, by the results that each shares with `leader`.

        A tie goes to the baseline, since a change has to earn its place.
        """
        objective, value = self.run.objective, math.nan
        if objective:
            gap = self.shared_gap(trial, leader, cases) if leader else None
            if leader and gap is not None:
                value = -direction(objective) * (leader.mean(objective, cases) + gap)
            else:
                value = -direction(objective) * self.value(trial, objective, cases)
        value = math.inf if math.isnan(value) else round(value, 12)
        return self.broken_rule(trial) is not None, value, trial is not self.baseline, trial.record.number

    def best_of(self, trials: Iterable[TrialState], cases: range) -> TrialState | None:
        finished = [trial for trial in trials if trial.finished(cases)]
        # A Trial that only fails costs nothing and takes no time, so it would win on either.
        working = [trial for trial in finished if trial.tally.errors * 2 <= trial.tally.done]
        eligible = finished if self.run.objective == SCORE else working or finished
        leaders: list[TrialState] = []
        best = min(eligible, key=lambda trial: self.rank(trial, cases), default=None)
        while best and best not in leaders:  # Until none is ahead of it on the results that both have.
            leaders.append(best)
            best = min(eligible, key=lambda trial: self.rank(trial, cases, leaders[-1]))
        if best is None or best is leaders[-1]:
            return best
        # Missing results can make a circle in which each beats the last. The comparison with the baseline settles it.
        return min(eligible, key=lambda trial: self.rank(trial, cases, self.baseline))
