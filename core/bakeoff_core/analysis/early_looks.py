"""Judges a candidate on the first cases of a run. docs/details/statistics.md has the method."""

from dataclasses import replace

from bakeoff_core.analysis import rules
from bakeoff_core.analysis.evidence import GateEvidence
from bakeoff_core.analysis.looks import Looks
from bakeoff_core.analysis.state import TOLERATED, EarlyVerdict, RunState, TrialState
from bakeoff_core.spec.gate import Rule
from bakeoff_core.spec.reasons import GateVerdict
from bakeoff_core.spec.scorecard import RuleResult, Verdict
from bakeoff_core.stats.curtailment import look_levels


def early_verdict(run: RunState, candidate: TrialState, cases: int, rivals: int) -> EarlyVerdict | None:
    """None means "go on". The candidate and the baseline have finished these cases, so the answer can be kept."""
    key = (candidate.tally, run.baseline and run.baseline.tally, cases, rivals)
    if key not in run.early_verdicts:
        run.early_verdicts[key] = _EarlyLook(run, candidate, range(cases)).verdict()
    found = run.early_verdicts[key]
    return None if found and found.verdict == GateVerdict.PASSED and run.is_reference else found


class _EarlyLook:
    def __init__(self, run: RunState, candidate: TrialState, cases: range) -> None:
        assert run.layout
        assert run.spec.gate
        self.run, self.layout, self.gate, self.candidate, self.cases = run, run.layout, run.spec.gate, candidate, cases
        self.looks = Looks(run)
        self.level = self.looks.level(candidate, cases)
        self.alpha = self.level.alpha(self.gate.confidence)
        self.share = self.layout.units_in(len(cases)) / self.layout.search_units
        self.strict, self.loose = look_levels(self.share, self.alpha)
        self.evidence = GateEvidence(run, candidate, cases, {})

    def verdict(self) -> EarlyVerdict | None:
        if self.looks.repeats_a_longer_try(self.candidate, self.cases):
            return None
        strictly = [self._result(rule, self.strict) for rule in self.gate.rules]
        verdicts = {result.verdict for result in strictly}
        if GateVerdict.FAILED in verdicts:
            return self._decided(GateVerdict.FAILED, strictly)
        if verdicts == {GateVerdict.PASSED}:
            return self._decided(GateVerdict.PASSED, strictly) if self._may_pass() else None
        # Giving up pays for the false passes that early looks add, so it is not optional.
        is_hopeless = self.loose < 0.5 and any(map(self._is_out_of_reach, self.gate.rules))
        if is_hopeless and not self.looks.may_repeat_a_try(self.candidate, self.cases):
            return self._decided(GateVerdict.INCONCLUSIVE, list(map(self._explained, self.gate.rules, strictly)))
        return None

    def _result(self, rule: Rule, alpha: float, next_alpha: float | None = None) -> RuleResult:
        if not self.run.decides_early(rule):
            return rules.undecided(rule, "It can be judged only on all of the cases.")
        return self.evidence.evaluate(rule, alpha, next_alpha)

    def _is_out_of_reach(self, rule: Rule) -> bool:
        """A rule that cannot be judged yet has no value, and may have one later."""
        result = self._result(rule, self.loose)
        return result.verdict == GateVerdict.INCONCLUSIVE and result.value is not None

    def _may_pass(self) -> bool:
        if self.looks.edited_in_place(self.candidate, self.cases):  # Its author may have seen these very cases fail.
            return False
        baseline = self.run.baseline
        if baseline is None or not any(map(self.evidence.compares, self.gate.rules)):
            return True
        # A lucky start must not hide a baseline that fails too often to be compared with.
        errors = baseline.tally.by_slot("errors", self.cases) == 1
        return bool(errors.mean() <= TOLERATED * self.share)

    def _explained(self, rule: Rule, strictly: RuleResult) -> RuleResult:
        """A rule that is out of reach shows the usual bounds, and how many cases it would take."""
        if not self._is_out_of_reach(rule):
            return strictly
        result = self._result(rule, self.alpha)
        next_alpha = replace(self.level, attempt=self.level.attempt + 1).alpha(self.gate.confidence)
        message = f"{result.message} The remaining cases are unlikely to decide it."
        if advice := self.evidence.rerun_advice(
            rule, *(look_levels(self.share, a)[1] for a in (self.alpha, next_alpha))
        ):
            return result.model_copy(update={"message": f"{message} {advice}"})
        if needed := self._result(rule, self.alpha, next_alpha).cases_needed:
            needed = max(needed, self.layout.size + 1)
            message += f" About {needed:,} cases would; the dataset has {self.layout.size:,}."
        return result.model_copy(update={"message": message, "cases_needed": needed})

    def _decided(self, verdict: Verdict, results: list[RuleResult]) -> EarlyVerdict:
        level = self.level
        return EarlyVerdict(self.candidate, len(self.cases), verdict, results, level.comparisons, level.attempt)
