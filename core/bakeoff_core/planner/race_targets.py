"""Enters a run's Trials in the race, and turns its standing into their targets."""

import math
from collections.abc import Iterator

from bakeoff_core.analysis.contest import Contest
from bakeoff_core.analysis.layout import Floats
from bakeoff_core.analysis.state import TrialState
from bakeoff_core.planner import racing
from bakeoff_core.planner.plan import Plan
from bakeoff_core.spec.metrics import SCORE

# The Trials whose targets the race sets, each with whether it finishes whatever the race says.
Racers = dict[TrialState, bool]
_FEWEST_RUNNING = 4  # The leader and three rivals.


def racers_of(contest: Contest, step: Plan) -> Racers:
    run = contest.run
    if not run.racing:
        return {}
    optimized = run.spec.searched if run.spec.search and not run.spec.search.sampled else None
    certain = [contest.baseline, *(contest.candidates if len(contest.candidates) == 1 else ())]
    running = [trial for trial in contest.contestants if not trial.halted and trial not in step.eliminated]
    return {trial: trial in certain for trial in running if trial.record.variant != optimized}


def race(contest: Contest, racers: Racers, step: Plan) -> None:
    layout = contest.layout
    for trial, finishes in racers.items():
        if finishes:
            step.extend(trial, layout.search_size)
        elif not trial.record.target:
            step.extend(trial, layout.cases_in(racing.first_rung(layout.search_units)))
    advancing = _advancing(contest, racers, step)
    if len(contest.candidates) > 1:
        # The gate needs the best of its own candidates to finish, even if the baseline leads them all.
        candidates = {trial: racers[trial] for trial in contest.candidates if trial in racers}
        for trial, units in _advancing(contest, candidates, step).items():
            advancing[trial] = max(units, advancing.get(trial, 0))
    elif contest.run.races_in_turns:
        advancing = dict(_next_few(contest, racers, advancing))
    for trial in racers:  # Those that break a rule were not raced.
        if (
            trial not in step.estimates
            and len(_scores(trial))
            and not math.isnan(mean := trial.mean(SCORE, contest.cases))
        ):
            step.estimates[trial] = mean
    left, searched = room(contest, step), set(contest.searched)
    for trial in sorted(advancing, key=lambda trial: -step.estimates.get(trial, 0)):
        if trial not in searched or (left := left - 1) >= 0:
            step.extend(trial, layout.cases_in(advancing[trial]))
        else:
            step.queued.add(trial)


def room(contest: Contest, step: Plan) -> int:
    """How many more of the search's Trials may run now."""
    search = contest.run.spec.search
    return search.parallel - sum(t.busy or t in step.targets for t in contest.searched) if search else 0


def _next_few(contest: Contest, racers: Racers, advancing: dict[TrialState, int]) -> Iterator[tuple[TrialState, int]]:
    """Enough to keep every connection busy. The others wait, and a better leader may pause them for good meanwhile."""
    layout = contest.layout
    running = [trial for trial, finishes in racers.items() if trial.busy and not finishes]
    outputs = [trial.record.target * layout.repeats - trial.tally.done for trial in running]
    for trial, units in advancing.items():
        if len(outputs) >= _FEWEST_RUNNING and sum(outputs) >= 2 * contest.run.spec.limits.concurrency:
            return
        outputs.append(layout.cases_in(units) * layout.repeats - trial.tally.done)
        yield trial, units


def _advancing(contest: Contest, racers: Racers, step: Plan) -> dict[TrialState, int]:
    """Notes their estimates, and gives the units that each should advance to."""
    layout = contest.layout
    entered = [trial for trial in racers if not contest.broken_rule(trial)] or list(racers)
    entrants = [
        racing.Entrant(_scores(t), (t.busy or t in step.targets) and t.tally.cases < layout.search_size, racers[t])
        for t in entered
    ]
    standing = racing.race(entrants, layout.search_units, contest.run.spec.race.tolerance)
    for trial, estimate in zip(entered, standing.estimates, strict=True):
        if not math.isnan(estimate):
            step.estimates.setdefault(trial, estimate)
    return {entered[index]: units for index, units in standing.advance.items()}


def _scores(trial: TrialState) -> Floats:
    tally, layout = trial.tally, trial.tally.layout

    def of_whole_units() -> Floats:
        units = layout.units_in(min(tally.cases, layout.search_size))
        return tally.by_unit(SCORE, range(layout.cases_in(units)))

    return tally.cached("race", of_whole_units)
