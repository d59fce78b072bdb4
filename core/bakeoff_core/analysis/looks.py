"""Counts the chances that a candidate has had to pass by luck, and sets the gate's level by them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from bakeoff_core.analysis.contest import Contest
from bakeoff_core.analysis.layout import Flags, Floats
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.digests import digest
from bakeoff_core.records.looks import Look, Seen, Split
from bakeoff_core.records.stored import WRITTEN
from bakeoff_core.reuse import ANY_FILE, output_key
from bakeoff_core.spec.gate import alpha_divisor
from bakeoff_core.spec.reasons import GateVerdict
from bakeoff_core.spec.scorecard import Scorecard

_MISSING = -np.inf
Places = dict[str, list[int]]  # By metric: some places among a look's values.


@dataclass(frozen=True)
class Level:
    """What the gate judges a candidate on, and how strictly."""

    cases: range
    comparisons: int
    attempt: int

    def alpha(self, confidence: float) -> float:
        return 0.5 if confidence == 0.5 else (1 - confidence) / self.comparisons / alpha_divisor(self.attempt)


class Looks:
    """One loaded run, beside its Experiment's history."""

    def __init__(self, run: RunState) -> None:
        assert run.layout
        self.run, self.layout, self.history = run, run.layout, run.history
        # Every try counts, even one that an edit has since left out of the space.
        self._contestants = [trial for trial in run.trials if trial.role == "contestant"]
        self._eligible = set(Contest(run).eligible(self._contestants))

    def level(self, candidate: TrialState, judged: range | None = None) -> Level:
        """`judged` is the first cases, for a look before the last."""
        cases = self.cases_for(candidate)
        identity = self._identity(candidate)
        before = [seen.among for look in self.history.at(cases) for seen in look.trials if seen.same_as(identity)]
        now = len({candidate, *(self._eligible & self._contenders(cases))})
        if self.layout.holdout:
            now += self.earlier_turns()
        return Level(cases, max([now, *before]), self._attempt(candidate, judged or cases))

    def expected_level(self) -> Level:
        """Before any result: the strictest that a candidate may meet. With no gate, it is that of the table."""
        run, layout = self.run, self.layout
        if run.spec.gate is None:
            rivals = 1 if layout.holdout else sum(trial is not run.baseline for trial in self._contestants)
            return Level(layout.holdout or layout.search, max(rivals, 1), 1)
        # Proposals are all alike until they are made, so one stands for them.
        candidates = {trial.record.point: trial for trial in self._eligible}.values()
        unknown = Level(layout.holdout or layout.search, 1, 1)
        return min(map(self.level, candidates), key=lambda level: level.alpha(0.95), default=unknown)

    def cases_for(self, candidate: TrialState) -> range:
        """Text that an optimizer wrote from some cases may hold their answers, so it is judged on the others."""
        layout, search = self.layout, self.run.spec.search
        if layout.holdout:
            return layout.holdout
        written_now = search and search.holdout and not search.sampled and candidate.record.origin == "search"
        written_before = not search and any(seen.written for _, seen in self.history.of(self._identity(candidate)))
        return range(layout.tuned if written_now or written_before else 0, layout.size)

    def repeats_a_longer_try(self, candidate: TrialState, cases: range) -> bool:
        """Whether an earlier try had these same results and went further, so that more are there at no cost."""
        tries = self._longer_tries(candidate, cases)
        return any(
            look.scoring == self._scoring and self._same_evidence(look, seen, candidate, cases) for look, seen in tries
        )

    def may_repeat_a_try(self, candidate: TrialState, cases: range) -> bool:
        """Whether further cases may show that this is an earlier try over again, and so should end as that did."""
        is_retry, tries = self._attempt(candidate, cases) > 1, self._longer_tries(candidate, cases)
        is_unsure = is_retry or self._order_from(candidate) is not None
        return any(is_unsure or self._same_evidence(look, seen, candidate, cases) for look, seen in tries)

    def _longer_tries(self, candidate: TrialState, cases: range) -> list[tuple[Look, Seen]]:
        return [
            (look, seen)
            for look, seen in self._tries(candidate)
            if look.run != self.run.record.number and self._had_these_cases(look) and self._went_further(look, cases)
        ]

    def edited_in_place(self, candidate: TrialState, cases: range) -> bool:
        """Whether it may have changed since an earlier run in a way that leaves it that run's order of cases."""
        identity, record = self._identity(candidate), self.run.record

        def since(run: int) -> list[tuple[Look, Seen]]:
            looks = (look for look in self.history.looks if look.run >= run)
            return [(look, seen) for look in looks for seen in look.trials if seen.key == identity.key]

        if candidate.record.key is not None:
            return any(not seen.same_as(identity) for _, seen in since(record.epoch))
        if (first := self._order_from(candidate)) is None:
            return False
        # Nothing vouches for an app that is run again, but for its giving every result that it gave before.
        assert self.run.spec.gate
        metrics = {rule.metric for rule in self.run.spec.gate.rules}
        return any(
            self._went_further(look, cases)
            or not self._same_results(look, seen, candidate, cases, metrics, seen.missing)
            for look, seen in since(first)
            if look.run != record.number
        )

    def _order_from(self, candidate: TrialState) -> int | None:
        """The earlier run whose order of cases it has kept, if it is an app whose outputs are all made again."""
        kept = self.run.record.status.order_from
        return kept[0] if kept and candidate.record.key is None and candidate.facts.sees_calls else None

    def earlier_turns(self) -> int:
        """How many other candidates earlier searches have tried on this holdout."""
        looks = [look for look in self.history.at(self.layout.holdout) if look.split == "holdout"]
        known = [self._identity(trial) for trial in self._contenders(self.layout.holdout)]
        own = len(known)
        for seen in (seen for look in looks for seen in look.trials if not seen.baseline):
            if not any(map(seen.same_as, known)):
                known.append(seen)
        return len(known) - own

    def taken(self, card: Scorecard | None) -> Iterator[tuple[Look, range]]:
        """What this run has shown, with the cases of each look. `card` holds its verdict, if it has one."""
        layout = self.layout
        splits: dict[Split, range] = {"search" if self.run.spec.search else "all": layout.search}
        splits["holdout"] = layout.holdout
        early = card.gate.early if card and card.gate else None
        for split, cases in splits.items():
            if cases and (trials := self._shown(split, range(early.cases) if early else cases)):
                look = Look(
                    self.run.record.number, split, len(cases), self._scoring, trials, dataset=self.history.dataset
                )
                yield self._with_verdict(look, card), cases

    def _contenders(self, cases: range) -> set[TrialState]:
        """On a holdout, only those that had a turn there."""
        if cases != self.layout.holdout or not cases:
            return set(self._contestants)
        return {trial for trial in self._contestants if trial.tally.cases > cases.start}

    def _shown(self, split: Split, cases: range) -> list[Seen]:
        run, search = self.run, self.run.spec.search
        contenders = self._contenders(cases)
        rivals, eligible = contenders - {run.baseline}, contenders & self._eligible
        judged = bool(run.spec.gate) and (split == "holdout" or not self.layout.holdout)
        earlier = defaultdict(list)
        for look in self.history.looks:
            if (look.run, look.split) == (run.record.number, split):
                for seen in look.trials:
                    earlier[seen.key].append(seen)

        def shown(trial: TrialState) -> Seen:
            identity = self._identity(trial)
            # Whoever the gate was not told to choose from can only be picked from the whole table.
            among = len(eligible if judged and trial in eligible else rivals) or 1
            values = self._values(trial, cases) if judged else {}
            missing = {name: np.flatnonzero(each == _MISSING).tolist() for name, each in values.items()}
            return replace(
                identity,
                among=max([among, *(seen.among for seen in earlier[identity.key])]),
                eligible=(judged and trial in eligible) or any(seen.eligible for seen in earlier[identity.key]),
                baseline=trial is run.baseline,
                written=bool(search and not search.sampled and trial.record.origin == "search"),
                results={name: _digest_of(each) for name, each in values.items()},
                missing={name: at for name, at in missing.items() if at},
            )

        if not any(trial.tally.done for trial in contenders):
            return []
        return [shown(trial) for trial in run.trials if trial in contenders or trial is run.baseline]

    def _with_verdict(self, look: Look, card: Scorecard | None) -> Look:
        if look.split == "search" and self.layout.holdout:
            return look
        gate = card and card.gate
        if card and gate and gate.candidate:
            passed = card.verdict == GateVerdict.PASSED
            # A rule that could not be judged left no chance to pass, and a loosened gate's pass proves nothing.
            decided = any(rule.verdict != GateVerdict.PASSED and rule.value is not None for rule in gate.rules)
            if decided or (passed and not self.run.record.status.loosened):
                return replace(look, attempt=gate.attempt, passed=passed)
        own = next((each for each in self.history.looks if (each.run, each.split) == (look.run, look.split)), look)
        return replace(look, attempt=own.attempt, passed=own.passed)

    def _tries(self, candidate: TrialState) -> list[tuple[Look, Seen]]:
        shown = self.history.of(self._identity(candidate))
        return [(look, seen) for look, seen in shown if look.attempt and seen.eligible]

    def _had_these_cases(self, look: Look) -> bool:
        """One that was stored by an earlier release has only its size to go by."""
        return look.dataset == self.history.dataset if look.dataset else look.size == self.layout.size

    def _judged_by(self, look: Look) -> Flags:
        return self.history.shared[look.judged] if look.judged else np.ones(self.layout.size, dtype=bool)

    def _went_further(self, look: Look, cases: range) -> bool:
        return bool(self._judged_by(look)[cases.stop :].any())

    def _attempt(self, candidate: TrialState, cases: range) -> int:
        tries = self._tries(candidate)
        for look, seen in reversed(tries):
            if self._same_evidence(look, seen, candidate, cases):
                return look.attempt
        failed = 0
        for look, _ in tries:
            failed = 0 if look.passed else max(failed, look.attempt)
        return failed + 1

    def _same_evidence(self, look: Look, seen: Seen, candidate: TrialState, cases: range) -> bool:
        run = self.run
        assert run.spec.gate
        if look.run == run.record.number:
            return True
        is_partial = look.judged is not None or cases != self.cases_for(candidate)
        if look.size != len(self.cases_for(candidate)) or (is_partial and not self._had_these_cases(look)):
            return False
        is_latest = look is self._tries(candidate)[-1][0]
        rules = run.spec.gate.rules
        compared = [(candidate, seen, {rule.metric for rule in rules})]
        if run.baseline and (relative := {rule.metric for rule in rules if rule.relative}):
            compared.append((run.baseline, next((each for each in look.trials if each.baseline), seen), relative))

        def unchanged(trial: TrialState, before: Seen, metrics: set[str]) -> bool:
            if look.scoring != self._scoring and trial.tally.done and trial.tally.reused == trial.tally.done:
                return True  # The same outputs, under an edited metric.
            # What was missing counted against passing, so to fill it in, once, is no second chance.
            missing = before.missing if is_latest else {}
            if self._went_further(look, cases):
                return self._had_been_made(look, trial, cases, None, missing)
            is_rescored = is_partial and look.scoring != self._scoring
            if is_rescored and self._had_been_made(look, trial, cases, self._judged_by(look), missing):
                return True
            return trial.absent or self._same_results(look, before, trial, cases, metrics, missing)

        return all(unchanged(*each) for each in compared)

    def _same_results(
        self, look: Look, before: Seen, trial: TrialState, cases: range, metrics: set[str], but_for: Places
    ) -> bool:
        now = self._values(trial, cases, self._judged_by(look))
        for name in now.keys() & but_for.keys():
            now[name][np.isin(np.arange(len(now[name])), but_for[name])] = _MISSING
        digests = {name: _digest_of(now[name]) for name in metrics & now.keys()}
        return bool(now) and all(digests.get(name) == before.results.get(name) for name in metrics)

    def _had_been_made(self, look: Look, trial: TrialState, cases: range, only: Flags | None, but_for: Places) -> bool:
        """Whether its outputs for these cases date from that run or before. One call may check a model's id."""
        tally, everything = trial.tally, range(self.layout.size)
        is_new = (tally.made_in[self.layout.slots(everything)] > look.run) & (tally.by_slot("errors", everything) == 0)
        if only is not None:
            is_new &= only.repeat(self.layout.repeats)
        if places := [at for each in but_for.values() for at in each]:
            slots = self._slots_by_key(everything, self._judged_by(look))
            is_new[slots[np.isin(np.arange(len(slots)), places)]] = False
        return trial.facts.is_free or bool(is_new[self.layout.slots(cases)].sum() <= 1)

    @cached_property
    def _scoring(self) -> str:
        judges = {name: judge.filled(exclude={"calibration"}) for name, judge in self.run.judges.items()}
        return digest([metric.filled() for metric in self.run.spec.metrics], judges)

    def _identity(self, trial: TrialState) -> Seen:
        run, record = self.run, trial.record
        assert run.record.snapshot
        if record.failure or not record.point:  # It gives no variant, or is yet to be proposed.
            return Seen(record.point)
        # An edit to the dataset does not make a candidate with worked examples another one.
        snapshot = replace(run.record.snapshot, digest="")
        key = output_key(run.spec, run.resolved(trial), snapshot)
        provenance = record.provenance
        reads = {name: content for name, content in provenance.reads.items() if name != ANY_FILE and content != WRITTEN}
        return Seen(key, reads, sorted(provenance.models))

    def _slots_by_key(self, cases: range, only: Flags | None) -> NDArray[np.intp]:
        """Counted from the first of these cases. They go by key, so that another `seed` does not make results new."""
        order = np.argsort(self.history.case_keys[cases.start : cases.stop])
        if only is not None:
            order = order[only[cases.start + order]]
        return (order[:, None] * self.layout.repeats + np.arange(self.layout.repeats)).ravel()

    def _values(self, trial: TrialState, cases: range, only: Flags | None = None) -> dict[str, Floats]:
        """Of each metric, if it has finished these cases."""
        if not trial.finished(cases):
            return {}
        slots = self._slots_by_key(cases, only)
        return {name: trial.tally.by_slot(name, cases, missing=_MISSING)[slots] for name in trial.tally.metrics}


def _digest_of(values: Floats) -> str:
    return hashlib.blake2b(np.nan_to_num(values, nan=-2, neginf=-1).tobytes(), digest_size=8).hexdigest()
