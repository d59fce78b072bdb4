"""The planner: from a run as it stands, to what should happen next. It does no I/O."""

import math
from dataclasses import dataclass, field

from bakeoff_core.digests import digest
from bakeoff_core.planner import racing, sampling
from bakeoff_core.planner.contest import Contest
from bakeoff_core.planner.layout import Floats
from bakeoff_core.planner.state import TOLERATED, RunState, TrialState
from bakeoff_core.records import Origin
from bakeoff_core.resources.base import Json
from bakeoff_core.resources.metrics import SCORE
from bakeoff_core.resources.resolve import declared_points
from bakeoff_core.resources.scorecard import RunPhase

MOST_GRID_TRIALS = 10_000


@dataclass(frozen=True)
class NewTrial:
    variant: str
    params: Json
    origin: Origin
    parent: str | None = None
    reason: str = ""


@dataclass
class Plan:
    phase: RunPhase = "Running"
    reason: str = "Evaluating"
    message: str = ""
    halted: bool = False  # Hand out no more work. What is in flight may still land.
    new: list[NewTrial] = field(default_factory=list)
    targets: dict[TrialState, int] = field(default_factory=dict)
    too_many_missing: list[TrialState] = field(default_factory=list)
    estimates: dict[TrialState, float] = field(default_factory=dict)
    search_stopped: str | None = None
    decided: bool = False  # The race and the search are over, so whoever has not finished is Pruned.
    winner: TrialState | None = None
    candidate: TrialState | None = None

    @property
    def changes(self) -> bool:
        return bool(self.new or self.targets or self.too_many_missing)

    def extend(self, trial: TrialState, cases: int) -> None:
        if not trial.halted and cases > self.targets.get(trial, trial.record.target):
            self.targets[trial] = cases


def plan(run: RunState) -> Plan:
    """Apply its changes and ask again, until it has none."""
    status = run.record.status
    if run.layout is None:
        step = Plan("Pending", "LoadingDataset", "Waiting for a runner to load the dataset.")
    elif not run.trials:
        step = Plan(new=[NewTrial(name, params, "declared") for name, params in declared_points(run.spec)])
    else:
        step = _next_step(Contest(run), propose=not (status.failure or status.superseded or _pause(run)))
    if status.failure:
        return _halt(step, "Failed", *status.failure)
    if step.phase in ("Succeeded", "Failed"):
        return step
    if status.superseded:
        return _halt(step, "Failed", "Superseded", "Its Experiment was changed or deleted before it finished.")
    if pause := _pause(run):
        return (
            _halt(step, "Running", "Stopping", "Waiting for the calls in flight.")
            if run.in_flight
            else _halt(step, *pause)
        )
    return step


def _pause(run: RunState) -> tuple[RunPhase, str, str] | None:
    budget, status = run.spec.budget, run.record.status
    if run.spec.suspend:
        return "Suspended", "Suspended", "Set `suspend: false` to go on."
    if budget.time is not None and status.seconds >= budget.time:
        return (
            "Stalled",
            "BudgetExhausted",
            f"It has run for its `budget.time` of {budget.time:g} s. Raise it to go on.",
        )
    if status.exhausted == digest(budget.filled()):
        caps = ", ".join(f"{name}: {cap:g}" for name, cap in budget.filled().items() if cap is not None)
        return "Stalled", "BudgetExhausted", f"The budget ({caps}) has no room for another call. Raise it to go on."
    return None


def _halt(step: Plan, phase: RunPhase, reason: str, message: str) -> Plan:
    step.phase, step.reason, step.message, step.halted = phase, reason, message, True
    step.targets.clear()
    return step


def _next_step(contest: Contest, propose: bool) -> Plan:
    run, step = contest.run, Plan()
    assert run.layout
    step.too_many_missing = [trial for trial in run.trials if _too_many_missing(run, trial)]
    if step.too_many_missing:
        return step
    racers = _racers(contest)
    for trial in run.trials:
        if trial in racers:
            continue
        if contest.retired(trial):
            if trial.busy:
                step.targets[trial] = 0
        elif not _left_to_optimizer(run, trial):
            step.extend(trial, len(contest.cases))
    if racers:
        _race(contest, racers, step)
    if run.spec.search:
        _search(contest, step, propose)
    on_search_cases = any(trial.busy and trial.tally.cases < len(contest.cases) for trial in run.trials)
    searching = run.spec.search is not None and step.search_stopped is None
    if run.collecting:
        step.reason, step.message = (
            "CollectingTraffic",
            f"{run.layout.size:,} of {run.layout.planned:,} cases have come.",
        )
    elif not (step.changes or on_search_cases or searching):
        _conclude(contest, step)
    return step


def _too_many_missing(run: RunState, trial: TrialState) -> bool:
    assert run.layout
    tally = trial.tally
    if trial.record.failure or not tally.missing:
        return False
    # Against all that it is asked for. Under a race that grows, so a broken Trial is found out at its first rung.
    asked = run.layout.planned if run.collecting else trial.record.target or run.layout.search_size
    if run.racing and tally.missing * 2 < tally.done:
        asked = max(asked, run.layout.search_size)
    return tally.missing > TOLERATED * asked * run.layout.repeats


def _left_to_optimizer(run: RunState, trial: TrialState) -> bool:
    """A prompt optimizer says which cases its candidates meet. Only its choice meets them all."""
    if run.space or trial.record.origin != "search":
        return False
    return (conclusion := run.conclusion) is None or conclusion.choice != trial.name


def _racers(contest: Contest) -> dict[TrialState, bool]:
    """The Trials whose targets the race sets, each with whether it finishes whatever the race says."""
    run = contest.run
    if not run.racing:
        return {}
    optimized = run.spec.searched if run.spec.search and not run.spec.search.sampled else None
    certain = [contest.baseline, *(contest.candidates if len(contest.candidates) == 1 else ())]
    return {t: t in certain for t in contest.contestants if not t.halted and t.record.variant != optimized}


def _race(contest: Contest, racers: dict[TrialState, bool], step: Plan) -> None:
    layout, spec = contest.run.layout, contest.run.spec
    assert layout

    def scores(trial: TrialState) -> Floats:
        def of_whole_units() -> Floats:
            units = layout.units_in(min(trial.tally.cases, layout.search_size))
            return trial.tally.by_unit(SCORE, range(layout.cases_in(units)))

        return trial.tally.cached("race", of_whole_units)

    advancing: dict[TrialState, int] = {}
    for trial, finishes in racers.items():
        if finishes:
            step.extend(trial, layout.search_size)
        elif not trial.record.target:
            step.extend(trial, layout.cases_in(racing.first_rung(layout.search_units)))
    # The gate needs the best of its own candidates to finish, even if the baseline leads them all.
    heats = [list(racers)]
    if len(contest.candidates) > 1:
        heats.append([trial for trial in contest.candidates if trial in racers])
    for heat in filter(None, heats):
        entered = [trial for trial in heat if not contest.broken_rule(trial)] or heat
        entrants = [
            racing.Entrant(scores(t), (t.busy or t in step.targets) and t.tally.cases < layout.search_size, racers[t])
            for t in entered
        ]
        standing = racing.race(entrants, layout.search_units, spec.race.tolerance)
        for index, units in standing.advance.items():
            advancing[entered[index]] = max(units, advancing.get(entered[index], 0))
        for trial, estimate in zip(entered, standing.estimates, strict=True):
            if not math.isnan(estimate):
                step.estimates.setdefault(trial, estimate)
    for trial in racers:
        if (
            trial not in step.estimates
            and len(scores(trial))
            and not math.isnan(mean := trial.mean(SCORE, contest.cases))
        ):
            step.estimates[trial] = mean
    room = _room(contest, step)
    searched = set(contest.searched)
    for trial in sorted(advancing, key=lambda trial: -step.estimates.get(trial, 0)):
        if trial not in searched or (room := room - 1) >= 0:
            step.extend(trial, layout.cases_in(advancing[trial]))


def _room(contest: Contest, step: Plan) -> int:
    """How many more of the search's Trials may run now."""
    search = contest.run.spec.search
    return search.parallel - sum(t.busy or t in step.targets for t in contest.searched) if search else 0


def _search(contest: Contest, step: Plan, propose: bool) -> None:
    run, space = contest.run, contest.space
    search = run.spec.search
    assert search
    assert run.spec.searched
    if space is None:
        step.search_stopped = run.conclusion.why if run.conclusion else None
        return
    whole_grid = search.algorithm == "grid" and "trials" not in search.model_fields_set
    left = (MOST_GRID_TRIALS if whole_grid else search.trials) - len(contest.searched)
    tried = {place for trial in contest.contestants for place in contest.places(trial)}
    if space.size is not None and len(tried) >= space.size:
        step.search_stopped = f"All {space.size:,} points of the space were tried."
    elif left <= 0:
        step.search_stopped = f"It reached its {len(contest.searched):,} `trials`."
    elif propose and (count := min(left, _room(contest, step))) > 0:
        seen = contest.observations(step.estimates) if search.algorithm == "tpe" else []
        points = sampling.propose(run.spec, space, seen, tried, count)
        step.new = [NewTrial(run.spec.searched, params, "search") for params in points]
        if not points:
            step.search_stopped = "The sampler found no point that had not been tried."


def _conclude(contest: Contest, step: Plan) -> None:
    run = contest.run
    assert run.layout
    step.decided = True
    step.winner = contest.best_of(contest.contestants, contest.cases)
    step.candidate = contest.best_of(contest.candidates, contest.cases)
    for trial in (step.winner, step.candidate, contest.baseline):
        if trial:
            step.extend(trial, run.layout.size)
    if step.changes or any(trial.busy for trial in run.trials):
        step.reason, step.message = "Confirming", "Measuring the winner and the baseline on the holdout."
        return
    # A proposal may fail alone. A variant that somebody asked for may not, or the table would hide a contestant.
    needed = (t for t in run.trials if t.record.origin == "declared" and t.role != "earlierRun")
    if failed := next((trial for trial in needed if trial.record.failure), None):
        step.phase, step.reason, step.message = "Failed", "TrialFailed", f"{failed.name}: {failed.record.failure}"
    elif run.layout.size < run.layout.planned and not run.spec.gate:
        step.phase, step.reason = "Failed", "TooLittleTraffic"
        step.message = f"Only {run.layout.size:,} of the planned {run.layout.planned:,} cases came within `waitAtMost`."
    else:
        step.phase, step.reason = "Succeeded", "Finished"
