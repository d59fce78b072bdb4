"""How far a run, and each of its Trials, has come."""

from bakeoff_core.analysis.contest import Contest
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.planner.plan import Plan
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import Progress, TrialPhase


def progress(run: RunState, step: Plan) -> Progress:
    if run.layout is None:
        return Progress()
    layout = run.layout

    def planned(trial: TrialState) -> int:
        target = 0 if trial.halted else layout.planned if run.collecting else trial.record.target
        return max(target * layout.repeats, trial.tally.done)

    pruned = [trial for trial in step.estimates if step.decided and not trial.finished(layout.search)]
    return Progress(
        done=sum(trial.tally.done for trial in run.trials),
        planned=sum(map(planned, run.trials)),
        saved=sum(max(layout.search_size * layout.repeats - trial.tally.done, 0) for trial in pruned),
    )


def trial_phase(contest: Contest, step: Plan, trial: TrialState) -> tuple[TrialPhase, str | None]:
    """With why it failed or was pruned."""
    record, finished = trial.record, trial.finished(contest.cases)
    waiting: TrialPhase = Phase.PAUSED if trial.tally.done else Phase.PENDING
    if record.failure:
        return Phase.FAILED, record.failure
    if contest.retired(trial):
        return Phase.PRUNED, "The space no longer holds it."
    if step.phase == Phase.FAILED and step.halted and (trial.busy or not finished):
        return Phase.PRUNED, "The run ended first."
    if trial.busy or contest.run.collecting:
        return Phase.RUNNING if trial.tally.done and not step.halted else waiting, None
    if finished or not trial.tally.layout.size:
        return Phase.SUCCEEDED, _broken_rule(contest, trial)
    if found := step.eliminated.get(trial):
        return Phase.PRUNED, f"Its gate was {found.verdict} after {found.cases:,} cases."
    if record.stop:
        return Phase.PRUNED, "It was stopped."
    if not step.decided:
        return Phase.RUNNING if trial.asked else waiting, None
    outcome = "It could not lead." if trial in step.estimates else "The optimizer did not choose it."
    return Phase.PRUNED, _broken_rule(contest, trial) or outcome


def _broken_rule(contest: Contest, trial: TrialState) -> str | None:
    rule = contest.broken_rule(trial)
    return rule and f"It breaks the gate's rule: {rule}."
