"""Holds a gate's Trials to its next look, and ends the run at the look that decides."""

from bakeoff_core.analysis.contest import Contest
from bakeoff_core.analysis.early_looks import early_verdict
from bakeoff_core.analysis.state import EarlyVerdict, RunState, TrialState
from bakeoff_core.planner.plan import Plan
from bakeoff_core.spec.reasons import GateVerdict
from bakeoff_core.stats.curtailment import FIRST_LOOK, look_sizes


def may_stop_early(contest: Contest) -> bool:
    """Several candidates that are not raced were asked for as a whole table."""
    run, baseline = contest.run, contest.baseline
    if not run.stops_early or (baseline and baseline.halted and not baseline.absent):
        return False
    running = [trial for trial in contest.candidates if not trial.halted]
    return bool(running) and (len(contest.candidates) == 1 or run.racing)


class EarlyStop:
    """Looks are taken in order, each on its own cases alone, so the verdict does not depend on which call was quick."""

    def __init__(self, contest: Contest) -> None:
        self.run, self.layout, self.candidates = contest.run, contest.layout, contest.candidates
        sizes = map(self.layout.cases_in, look_sizes(self.layout.search_units))
        # An edit to the gate judges the look that the run had reached, and not those that it had left behind.
        self._looks = [cases for cases in sizes if cases >= self.run.record.status.look]
        self.verdicts = {trial: found for trial in self.candidates if (found := self._verdict(trial))}
        self.eliminated = {t: found for t, found in self.verdicts.items() if found.verdict != GateVerdict.PASSED}

    def decision(self, step: Plan) -> EarlyVerdict | None:
        """`step` holds the race's targets. A candidate that has no more cases to do is paused."""
        left = [trial for trial in self.candidates if trial not in self.eliminated and not trial.halted]
        if not left:
            return max(self.verdicts.values(), key=lambda each: (each.verdict != GateVerdict.FAILED, each.cases))
        if len(self.candidates) > 1:
            left = [t for t in left if t.busy or t in step.targets or t.finished(self.layout.search)]
        return self.verdicts.get(left[0]) if len(left) == 1 else None

    def limit_targets(self, step: Plan) -> None:
        """No Trial goes further than the next verdict needs, but for what keeps the runners busy meanwhile."""
        if len(self.candidates) == 1:
            step.look = next(cases for cases in self._looks if cases > self._completed(self.candidates[0]))
            limit = step.look + self._cases_ahead()
        else:  # The race sets the pace.
            limit = max(step.targets.get(trial, trial.record.target) for trial in self.candidates)
        wanted, step.targets = step.targets, {}
        for trial, cases in wanted.items():
            # Only further cases can show whether a server is down, or the few that a look waits for are at fault.
            probing = trial.tally.done // self.layout.repeats + FIRST_LOOK if trial in self.run.in_outage else 0
            step.extend(trial, min(cases, max(limit, probing)))

    def _completed(self, candidate: TrialState) -> int:
        """How many cases a look can judge now. The last look is the gate's usual one, so it is never among them."""
        compared = [trial for trial in (candidate, self.run.baseline) if trial and not trial.absent]
        return min(self.layout.size - 1, *(trial.tally.cases for trial in compared))

    def _verdict(self, candidate: TrialState) -> EarlyVerdict | None:
        """The first that ends its run. In a race a pass does not, so it stands only until the next look."""
        rivals, found = len(self.candidates), None
        for cases in self._looks:
            if candidate.halted or cases > self._completed(candidate):
                break
            found = early_verdict(self.run, candidate, cases, rivals)
            if found and (rivals == 1 or found.verdict != GateVerdict.PASSED):
                return found
        return None if candidate.finished(self.layout.search) else found

    def _cases_ahead(self) -> int:
        run = self.run
        calling = [trial for trial in run.trials if not (trial.halted or trial.facts.is_free)]
        if not calling or not _is_paying(run, calling):
            return 0
        return run.spec.limits.concurrency // (len(calling) * self.layout.repeats)


def _is_paying(run: RunState, calling: list[TrialState]) -> bool:
    """A run that has only reused may be unchanged, and must then ask for no case past its verdict."""
    if run.record.number == run.record.epoch:
        return True
    if run_again := [trial for trial in calling if trial.record.key is None]:
        may_reuse_calls = run.record.status.order_from and all(trial.facts.sees_calls for trial in run_again)
        return not may_reuse_calls or run.spent.calls > len(calling)
    # Even an unchanged run tries errors again, and may call each model once to see that it is the same.
    tallies = [trial.tally for trial in calling]
    fresh = sum(each.done - each.reused for each in tallies)
    retried = sum(each.errors + each.missing for each in tallies)
    scoring_calls = 0 if fresh else run.spent.calls
    return max(fresh - retried, scoring_calls) > len(calling)
