"""Sets a long search's idle Trials aside, so that a plan takes no longer as the search grows.

That can only delay a Trial. All of them are planned again each time the run has grown by a tenth, and before it ends.
"""

from bakeoff_core.analysis.contest import Contest
from bakeoff_core.analysis.state import SetAside, TrialState
from bakeoff_core.planner import sampling
from bakeoff_core.planner.plan import Plan

MOST_IDLE = 48
_BEST_KEPT = 16
_GROWTH = 1.1


def set_aside(contest: Contest, step: Plan) -> None:
    """The best stay, as the race measures each new Trial against its leader."""
    run, search = contest.run, contest.run.spec.search
    assert search
    idle = [
        trial
        for trial in contest.searched
        if trial.record.origin == "search" and not (trial.busy or trial in step.targets or trial in step.queued)
    ]
    if len(idle) <= MOST_IDLE:
        return

    def merit(trial: TrialState) -> tuple[bool, bool, float]:
        is_racing = not (trial.halted or contest.broken_rule(trial))
        return is_racing, trial.finished(contest.cases), step.estimates.get(trial, 0)

    kept = set(sorted(idle, key=merit)[-_BEST_KEPT:])
    leaving = [trial for trial in idle if trial not in kept]
    aside = run.aside = run.aside or SetAside(until=int(len(run.trials) * _GROWTH))
    aside.active, aside.first = sorted({*contest.trials} - {*leaving}, key=lambda t: t.record.number), len(run.trials)
    aside.tried.update(place for trial in leaving for place in contest.places(trial))
    aside.estimates |= {trial: step.estimates[trial] for trial in leaving if trial in step.estimates}
    if search.algorithm == "tpe":
        aside.observations += sampling.observations(contest, step.estimates, leaving)
        aside.sample = sampling.thinned(run.spec.objectives, aside.observations)
