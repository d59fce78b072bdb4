"""Which of a candidate's results each gate rule may rest on."""

import numpy as np

from bakeoff_core.analysis import rules
from bakeoff_core.analysis.bounds import Corrections, Undecidable
from bakeoff_core.analysis.correction import ENOUGH_LABELS, Correction, HumanScores, poor_agreement
from bakeoff_core.analysis.layout import Flags
from bakeoff_core.analysis.state import TOLERATED, RunState, TrialState
from bakeoff_core.records import notes
from bakeoff_core.spec.gate import Rule
from bakeoff_core.spec.metrics import SCORE
from bakeoff_core.spec.reasons import GateVerdict
from bakeoff_core.spec.scorecard import RuleResult
from bakeoff_core.wording import count

_CACHE_ADVICE = "If the app caches replies, turn that off, and run with `--fresh`."


class GateEvidence:
    """What a candidate showed on some cases, and which of it each rule may rest on."""

    def __init__(self, run: RunState, candidate: TrialState, cases: range, human: HumanScores) -> None:
        self.run, self.candidate, self.baseline, self.cases, self.human = run, candidate, run.baseline, cases, human

    def compares(self, rule: Rule) -> bool:
        """A pairwise question is won wherever the baseline fails, so even an absolute rule on it leans on that."""
        return rule.relative or rule.metric in self.run.pairwise

    def evaluate(self, rule: Rule, alpha: float, next_alpha: float | None) -> RuleResult:
        """With `next_alpha`, the level of another try, an Inconclusive says what would decide."""
        result = self._evaluate(rule, alpha, next_alpha)
        is_open = result.verdict == GateVerdict.INCONCLUSIVE and result.value is not None
        if is_open and next_alpha and (advice := self.rerun_advice(rule, alpha, next_alpha)):
            result = self._evaluate(rule, alpha, None)
            return result.model_copy(update={"message": f"{result.message} {advice}"})
        return result

    def rerun_advice(self, rule: Rule, alpha: float, next_alpha: float) -> str | None:
        """If only its missing results keep an Inconclusive rule from being decided."""
        trials = [self.candidate, self.baseline] if rule.relative and self.baseline else [self.candidate]
        missing = np.array([self._retried(each, rule.metric) for each in trials])
        if not missing.any():
            return None
        # Outputs that are all made again are another try.
        is_same_try = all(each.record.key or each.facts.is_free or each.facts.sees_calls for each in trials)
        without = self._evaluate(rule, alpha if is_same_try else next_alpha, None, missing.sum(axis=0) == 0)
        if without.verdict == GateVerdict.INCONCLUSIVE:
            return None
        how = "Set the `bakeoff.dev/retry` annotation" if self.run.record.namespace else "Run it again"
        return f"{how}, which retries the {count(int(missing.sum()), 'missing result')}. That may well decide it."

    def _retried(self, trial: TrialState, metric: str) -> Flags:
        """The slots whose missing value another run would try again. What a record lacks stays missing."""
        missing, lost = (trial.tally.by_slot(name, self.cases, missing=np.inf) == np.inf for name in (metric, "errors"))
        retried: Flags = missing & ~lost if trial.facts.is_recorded else missing
        return retried

    def _evaluate(self, rule: Rule, alpha: float, next_alpha: float | None, only: Flags | None = None) -> RuleResult:
        compares = self.compares(rule)
        if compares and self.baseline and self.baseline.absent:
            return self._skip(rule)
        try:
            counted, remarks = self._comparable(rule) if compares else (None, [])
            self._require_consistent_judges(rule)
            corrections = self._corrections(rule)
        except Undecidable as cause:
            return rules.undecided(rule, str(cause))
        if only is not None:
            counted = only if counted is None else counted & only
        result = rules.evaluate_rule(
            rule, self.candidate, self.baseline, self.cases, alpha, counted, corrections, next_alpha
        )
        if result.verdict != GateVerdict.FAILED and (doubt := self._doubt_about_calls(rule)):
            return rules.undecided(rule, doubt)
        if result.verdict == GateVerdict.PASSED and (doubt := self._doubt_about_ties(rule, counted, corrections)):
            return rules.undecided(rule, doubt)
        if result.verdict == GateVerdict.PASSED and (doubt := self._doubt_about_fallback(rule, alpha, counted)):
            return rules.undecided(rule, doubt)
        if self.cases.start and not self.candidate.tally.layout.holdout:
            remarks.append(f"The {self.cases.start:,} cases that searches used are left out.")
        return result.model_copy(update={"message": " ".join([result.message, *remarks])})

    def _doubt_about_calls(self, rule: Rule) -> str | None:
        """If outputs did not come from the calls that its Trial stands for."""
        for trial in filter(None, [self.candidate, self.baseline if self.compares(rule) else None]):
            if changed := trial.changed_model():
                return changed
            is_watched = (notes.REWRITTEN, notes.NO) in trial.tally.notes
            if is_watched and not trial.noted(notes.REWRITTEN, notes.YES, self.cases).any():
                return f"The `rewrite` of {trial.name} has changed no request that was answered. Check its `only`."
            if cached := self._cached_outputs(trial):
                return (
                    f"{trial.name} gave {cached:,} outputs with no call to a model, where another repeat or variant "
                    f"of the same app made one. {_CACHE_ADVICE}"
                )
        return None

    def _cached_outputs(self, trial: TrialState) -> int:
        """0 if they are few. An app that has a fixed answer for a case never asks a model for it."""
        run, cases, repeats = self.run, self.cases, self.run.spec.repeats
        if (notes.ASKED, notes.NO) not in trial.tally.notes:
            return 0
        ours, needs_model = run.resolved(trial), np.zeros(len(cases), dtype=bool)
        for other in run.trials:
            if other.facts.sees_calls and (notes.ASKED, notes.YES) in other.tally.notes:
                theirs = run.resolved(other)
                if (theirs.settings, theirs.runner) == (ours.settings, ours.runner):
                    needs_model |= other.noted(notes.ASKED, notes.YES, cases).reshape(-1, repeats).any(axis=1)
        unasked = trial.noted(notes.ASKED, notes.NO, cases) & (trial.tally.by_slot("errors", cases) == 0)
        cached = int(unasked.reshape(-1, repeats)[needs_model].sum())
        # A call for a single case may only have warmed the app up.
        return cached if cached > max(TOLERATED * needs_model.sum(), 1) * repeats else 0

    def _doubt_about_ties(self, rule: Rule, counted: Flags | None, corrections: Corrections) -> str | None:
        """A cache that was filled before the run looks like fixed answers, and its ties would hide a worse model."""
        candidate, cases = self.candidate, self.cases
        if counted is None or not rule.relative or (notes.REWRITTEN, notes.YES) not in candidate.tally.notes:
            return None
        unasked = candidate.noted(notes.ASKED, notes.NO, cases)
        if unasked.mean() <= TOLERATED:
            return None
        means = rules.evaluate_rule(rule, candidate, self.baseline, cases, 0.5, counted & ~unasked, corrections)
        if means.verdict != GateVerdict.FAILED:
            return None
        return (
            f"It holds only thanks to {unasked.sum():,} outputs for which {candidate.name} called no model, so they "
            f"did not try its `rewrite`. {_CACHE_ADVICE} If those cases need no model, leave them out."
        )

    def _doubt_about_fallback(self, rule: Rule, alpha: float, counted: Flags | None) -> str | None:
        """What the app's fallback answered says nothing for the rewritten model."""
        candidate, cases = self.candidate, self.cases
        if (notes.FELL_BACK, notes.YES) not in candidate.tally.notes:
            return None
        fell_back = candidate.noted(notes.FELL_BACK, notes.YES, cases)
        if fell_back.sum() * 2 <= candidate.noted(notes.ASKED, notes.YES, cases).sum():
            others = ~fell_back if counted is None else counted & ~fell_back
            without = rules.evaluate_rule(rule, candidate, self.baseline, cases, alpha, others, self._corrections(rule))
            if without.verdict == GateVerdict.PASSED:
                return None
        return (
            f"It rests on {count(int(fell_back.sum()), 'output')} for which the app fell back, as a request that the "
            f"`rewrite` of {candidate.name} changed was declined or timed out. Check its `model` and `extra`."
        )

    def _skip(self, rule: Rule) -> RuleResult:
        name, tally = self.candidate.name, self.candidate.tally
        if tally.errors + tally.missing > TOLERATED * tally.done:
            return rules.undecided(rule, f"There is no earlier run to compare with, and {name} often failed.")
        message = "Skipped, as `ifNone` asks: there is no earlier run to compare with."
        return RuleResult(rule=rules.describe(rule), verdict=GateVerdict.PASSED, message=message)

    def _comparable(self, rule: Rule) -> tuple[Flags, list[str]]:
        """The slots on which the candidate may be compared with the baseline, and what to say of them."""
        candidate, baseline, cases = self.candidate, self.baseline, self.cases
        if flaw := rules.flaw_of(baseline, candidate, cases):
            raise Undecidable(flaw)
        assert baseline
        # An earlier run has no result for a case that came later.
        counted, remarks = ~np.isnan(baseline.tally.by_slot("errors", cases, missing=0)), []
        had = int(counted.reshape(len(cases), -1).any(axis=1).sum())
        if had * 2 < len(cases):
            raise Undecidable(
                f"The earlier run had only {had:,} of these {len(cases):,} cases, which is too few to stand for them. "
                "Change the dataset by under half at a time, or declare the released variant as the `baseline` for "
                "one run."
            )
        if had < len(cases):
            remarks.append(f"The earlier run had {had:,} of the {len(cases):,} cases, and only those are compared.")
        if rule.relative and rule.metric in self.run.timed:
            together = counted & candidate.timed_with(baseline, cases)
            if together.sum() * 2 <= counted.sum():
                fix = "Use an absolute rule" if baseline.role == "earlierRun" else "Measure both afresh"
                raise Undecidable(f"{candidate.name} and {baseline.name} were timed in different runs. {fix}.")
            if together.sum() < counted.sum():
                remarks.append(f"Only the {together.sum():,} outputs that were timed in one run are compared.")
            if candidate.logged or baseline.logged:
                remarks.append("The times were not taken together: some are from a log or live traffic.")
            counted = together
        return counted, remarks

    def _parts(self, rule: Rule) -> list[str]:
        return list(self.run.spec.weights) if rule.metric == SCORE else [rule.metric]

    def _require_consistent_judges(self, rule: Rule) -> None:
        """A verdict that flips with the order of the answers scores as a tie, so such a judge ties all."""
        candidate, baseline, cases = self.candidate, self.baseline, self.cases
        for metric in self._parts(rule):
            if metric not in self.run.pairwise or baseline is None:
                continue
            asked = ~np.isnan(candidate.tally.by_slot(metric, cases))
            asked &= ~candidate.noted(metric, notes.SAME_ANSWER, cases)
            for trial in (candidate, baseline):
                asked &= trial.tally.by_slot("errors", cases) == 0
            flipped = candidate.noted(metric, notes.ORDER_DECIDED, cases).sum()
            if flipped * 2 > asked.sum():
                raise Undecidable(
                    f"The judge of {metric} contradicted itself on {flipped:,} of the {asked.sum():,} pairs that "
                    "differ, when their order was swapped. Use a stronger model or a clearer question."
                )

    def _corrections(self, rule: Rule) -> Corrections:
        found = Corrections([], [])
        for metric in self._parts(rule):
            # The baseline's score on a pairwise question is a tie by definition.
            both = rule.relative and metric not in self.run.pairwise
            trials = [self.candidate, self.baseline] if both and self.baseline else [self.candidate]
            labelled = {trial: each for trial in trials if (each := self._correction(trial, metric))}
            # What calibration showed of the Judge still holds when the labelled outputs are gone.
            poor = poor_agreement(self.run, metric)
            if poor and (rule.columns or rule.tries):
                raise Undecidable(f"{poor} Labels cannot correct this figure. Mend the Judge.")
            if not (poor or any(each.binds for each in labelled.values())):
                continue
            contradicted = any(each.contradicts for each in labelled.values())
            for trial, side in zip(trials, found, strict=False):
                if (correction := labelled.get(trial)) and correction.random:
                    side.append((self._share(trial, metric) if rule.metric == SCORE else 1, correction))
                elif contradicted:
                    raise Undecidable(
                        f"People's labels contradict the Judge on {metric}, and {trial.name} has no random sample of "
                        f"labels for its present outputs. Label {ENOUGH_LABELS} with `bakeoff label`, or mend "
                        "the Judge."
                    )
                elif poor:
                    raise Undecidable(
                        f"{poor} Mend it, or label {ENOUGH_LABELS} present outputs of {trial.name} with "
                        "`bakeoff label`."
                    )
        return found

    def _correction(self, trial: TrialState, metric: str) -> Correction | None:
        labels = self.human.get((trial.name, metric))
        correction = labels and Correction(trial, metric, labels, self.cases)
        return correction if correction and correction.count else None

    def _share(self, trial: TrialState, metric: str) -> float:
        """How far `score` moves with a metric, which may apply to some cases only."""
        weights = self.run.spec.weights.items()
        applied = {name: weight * ~np.isnan(trial.tally.by_slot(name, self.cases)) for name, weight in weights}
        total = np.sum(list(applied.values()), axis=0)
        return float((applied[metric][total > 0] / total[total > 0]).mean())
