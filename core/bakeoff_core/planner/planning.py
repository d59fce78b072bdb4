"""The planner: from a run as it stands, to what should happen next. It does no I/O."""

from collections import ChainMap

from bakeoff_core.analysis.contest import Contest
from bakeoff_core.analysis.state import TOLERATED, EarlyVerdict, RunState, SetAside, TrialState
from bakeoff_core.digests import digest
from bakeoff_core.planner import long_search, race_targets, sampling
from bakeoff_core.planner.budget_stop import no_room
from bakeoff_core.planner.early_stop import EarlyStop, may_stop_early
from bakeoff_core.planner.plan import NewTrial, Plan
from bakeoff_core.records.traffic import skips_in_words
from bakeoff_core.spec.reasons import COMPLETE_PHASES, Phase, Reason
from bakeoff_core.spec.resolve import declared_points
from bakeoff_core.spec.scorecard import RunPhase

MOST_GRID_TRIALS = 10_000
_STOPPING: tuple[RunPhase, str, str] = (Phase.RUNNING, Reason.STOPPING, "Waiting for the calls in flight.")


def plan(run: RunState) -> Plan:
    """Apply its changes and ask again, until it has none."""
    status = run.record.status
    if run.layout is None:
        step = Plan(Phase.PENDING, Reason.LOADING_DATASET, "Waiting for a runner to load the dataset.")
    elif not run.trials:
        step = Plan(new=[NewTrial(name, params, "declared") for name, params in declared_points(run.spec)])
    else:
        propose = not (status.failure or status.superseded or _pause(run))
        if run.aside and (len(run.trials) >= run.aside.until or not propose):
            run.aside = None
        step = _next_step(Contest(run, run.active_trials), propose)
    if status.failure:
        return _halt(step, Phase.FAILED, *status.failure)
    if step.phase in COMPLETE_PHASES or step.reason == Reason.ALL_OUTPUTS_FAILED:
        return step
    if status.superseded:
        return _halt(step, Phase.FAILED, Reason.SUPERSEDED, "Its Experiment was changed or deleted before it finished.")
    if pause := _pause(run):
        return _halt(step, *(_STOPPING if run.in_flight else pause))
    return step


def _pause(run: RunState) -> tuple[RunPhase, str, str] | None:
    budget, status = run.spec.budget, run.record.status
    if run.spec.suspend:
        return Phase.SUSPENDED, Reason.SUSPENDED, "Set `suspend: false` to go on."
    if budget.time is not None and status.seconds >= budget.time:
        message = f"Its `budget.time` of {budget.time:g} s is up. Raise it to go on."
        return Phase.STALLED, Reason.BUDGET_EXHAUSTED, message
    if status.exhausted == digest(budget.filled()):
        message = no_room(budget, run.spent, status.needed)
        return Phase.STALLED, Reason.BUDGET_EXHAUSTED, message
    if status.quota_stall:
        return Phase.STALLED, *status.quota_stall
    return None


def _halt(step: Plan, phase: RunPhase, reason: str, message: str) -> Plan:
    step.phase, step.reason, step.message, step.halted = phase, reason, message, True
    step.targets.clear()
    return step


def _next_step(contest: Contest, propose: bool) -> Plan:
    run, layout, step = contest.run, contest.layout, Plan()
    if run.aside:
        step.estimates = ChainMap({}, run.aside.estimates)
    step.too_many_missing = [trial for trial in contest.trials if _too_many_missing(run, trial)]
    if step.too_many_missing:
        return step
    if run.spec.search and (failure := _failure(run)):  # Nothing that it could still find would be used.
        return _halt(step, *failure)
    early = EarlyStop(contest) if may_stop_early(contest) else None
    if early:
        step.eliminated = early.eliminated
    elif run.spec.gate:
        step.look = layout.size if run.record.status.order else 0
    racers = race_targets.racers_of(contest, step)
    for trial in contest.trials:
        if trial in racers:
            continue
        if contest.retired(trial):
            if trial.busy:
                step.targets[trial] = 0
        elif not _left_to_optimizer(run, trial):
            step.extend(trial, len(contest.cases))
    if racers:
        race_targets.race(contest, racers, step)
    if early:
        if verdict := early.decision(step):
            return _stop_early(contest, step, verdict)
        early.limit_targets(step)
    if run.spec.search:
        _search(contest, step, propose)
    on_search_cases = any(trial.busy and trial.tally.cases < len(contest.cases) for trial in contest.trials)
    searching = run.spec.search is not None and step.search_stopped is None
    if run.collecting:
        step.reason = Reason.COLLECTING_TRAFFIC
        step.message = f"{layout.size:,} of {layout.planned:,} cases have come."
        step.message += skips_in_words(run.record.status.skipped)
    elif step.changes or on_search_cases or searching:
        if contest.space:
            long_search.set_aside(contest, step)
    elif run.aside:
        run.aside = None
        return _next_step(Contest(run), propose)
    else:
        _conclude(contest, step)
    return step


def _stop_early(contest: Contest, step: Plan, verdict: EarlyVerdict) -> Plan:
    """The other Trials go to the same look, so that the table compares like with like. Those in a race stay."""
    run, cases = contest.run, range(verdict.cases)
    raced = {trial for trial, finishes in race_targets.racers_of(contest, Plan()).items() if not finishes}
    step.look = verdict.cases if len(contest.candidates) == 1 else 0
    step.targets.clear()
    behind = False
    for trial in (trial for trial in run.trials if not trial.halted):
        target = min(trial.tally.cases, verdict.cases) if trial in raced else verdict.cases
        behind |= trial.tally.cases < target
        if target != trial.record.target:
            step.targets[trial] = target
    if behind:
        return step
    if run.in_flight:  # They are paid for, so they are counted and kept.
        return _halt(step, *_STOPPING)
    step.decided, step.candidate, step.early = True, verdict.candidate, verdict
    step.winner = contest.best_of(contest.contestants, cases)
    step.phase, step.reason, step.message = _failure(run) or (Phase.SUCCEEDED, Reason.FINISHED, "")
    return step


def _failure(run: RunState) -> tuple[RunPhase, str, str] | None:
    """A proposal may fail alone. A variant that somebody asked for may not, or the table would hide a contestant."""
    for trial in run.active_trials:
        if trial.record.failure and trial.record.origin == "declared" and trial.role != "earlierRun":
            return Phase.FAILED, Reason.TRIAL_FAILED, f"{trial.name}: {trial.record.failure}"
    return None


def _too_many_missing(run: RunState, trial: TrialState) -> bool:
    tally, layout = trial.tally, trial.tally.layout
    if trial.record.failure or not tally.missing:
        return False
    # Against all that it is asked for. Under a race that grows, so a broken Trial is found out at its first rung.
    asked = layout.planned if run.collecting else trial.record.target or layout.search_size
    if run.stops_early or (run.racing and tally.missing * 2 < tally.done):
        asked = max(asked, layout.search_size)
    return tally.missing > TOLERATED * asked * layout.repeats


def _left_to_optimizer(run: RunState, trial: TrialState) -> bool:
    """A prompt optimizer says which cases its candidates meet. Only its choice meets them all."""
    if run.space or trial.record.origin != "search":
        return False
    return (conclusion := run.conclusion) is None or conclusion.choice != trial.name


def _search(contest: Contest, step: Plan, propose: bool) -> None:
    run, space = contest.run, contest.space
    search = run.spec.search
    assert search
    assert run.spec.searched
    if space is None:
        step.search_stopped = run.conclusion.why if run.conclusion else None
        return
    whole_grid = search.algorithm == "grid" and "trials" not in search.model_fields_set
    aside = run.aside or SetAside(until=0)
    searched, tried = len(contest.searched) + aside.count, aside.tried
    left = (MOST_GRID_TRIALS if whole_grid else search.trials) - searched
    tried.update(place for trial in contest.contestants for place in contest.places(trial))
    if space.size is not None and len(tried) >= space.size:
        step.search_stopped = f"All {space.size:,} points of the space were tried."
    elif left <= 0:
        step.search_stopped = f"It reached its {searched:,} `trials`."
    elif propose and (count := min(left, race_targets.room(contest, step))) > 0:
        seen = sampling.observations(contest, step.estimates) if search.algorithm == "tpe" else []
        points = sampling.propose(run.spec, space, [*aside.sample, *seen], tried, count)
        step.new = [NewTrial(run.spec.searched, params, "search") for params in points]
        if not points:
            step.search_stopped = "The sampler found no point that had not been tried."


def _conclude(contest: Contest, step: Plan) -> None:
    run, layout = contest.run, contest.layout
    step.decided = True
    step.winner = contest.best_of(contest.contestants, contest.cases)
    step.candidate = contest.best_of([t for t in contest.candidates if t not in step.eliminated], contest.cases)
    for trial in (step.winner, step.candidate, contest.baseline):
        if trial:
            step.extend(trial, layout.size)
    if step.changes or any(trial.busy for trial in run.trials):
        step.reason, step.message = Reason.CONFIRMING, "Measuring the winner and the baseline on the holdout."
        return
    if failure := _failure(run):
        step.phase, step.reason, step.message = failure
    elif layout.size < layout.planned and not run.spec.gate:
        step.phase, step.reason = Phase.FAILED, Reason.TOO_LITTLE_TRAFFIC
        step.message = f"Only {layout.size:,} of the planned {layout.planned:,} cases came within `waitAtMost`."
        step.message += skips_in_words(run.record.status.skipped)
    elif not run.spec.gate and _only_errors(contest):  # A gate fails or doubts such a candidate by itself.
        _halt(step, Phase.STALLED, Reason.ALL_OUTPUTS_FAILED, "Every output is an error.")
    else:
        step.phase, step.reason = Phase.SUCCEEDED, Reason.FINISHED


def _only_errors(contest: Contest) -> bool:
    tallies = [trial.tally for trial in contest.contestants]
    return any(each.errors for each in tallies) and all(each.errors + each.lost == each.done for each in tallies)
