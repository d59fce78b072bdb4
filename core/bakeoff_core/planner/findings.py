"""What a reader should know before trusting the table."""

from collections.abc import Iterator
from functools import partial

from bakeoff_core.planner import estimates
from bakeoff_core.planner.plan import Plan
from bakeoff_core.planner.state import RunState, TrialState
from bakeoff_core.resources.metrics import SCORE
from bakeoff_core.resources.resolve import resolve

_MOST_NAMES = 5
_FLOORS = {"majority": "always giving the commonest answer", "zeroShot": "asking the model with no prompt of yours"}


def findings(run: RunState, step: Plan, best: TrialState | None) -> Iterator[str]:
    layout, spec, winner = run.layout, run.spec, step.winner
    assert layout
    if layout.size == 1:
        yield "There is one case, so the results hold for this task only, and its repeats are the units."
    if winner and best and winner is not best:
        yield f"{winner.name} led the search but did not beat {best.name} on the holdout, so {best.name} stays."
    elif spec.search and step.phase == "Succeeded" and best and best is run.baseline:
        yield f"The search found nothing better than the baseline, so {best.name} stays."
    for count, what in (
        ("errors", "failed on some cases, which score 0"),
        ("missing", "lost some results to faults around it; they are left out, and count against it in a gate"),
        ("truncated", "had replies cut short by `maxTokens`"),
    ):
        if affected := [f"{t.name} ({getattr(t.tally, count):,})" for t in run.trials if getattr(t.tally, count)]:
            yield f"{_some(affected)} {what}."
    if failed := [trial.name for trial in run.trials if trial.record.failure and trial.record.origin != "declared"]:
        yield f"{_some(failed)} failed, and so had no chance to win."
    yield from _about_anchors(run)
    yield from _about_judges(run)
    for metric in spec.metrics:
        if metric.weight and metric.name not in spec.weights:
            yield f"{metric.name} measures only some variants, so it is reported but left out of `score`."
    if run.spent.unpriced:
        yield "The cost is unknown, since a model has no known price or reported no usage. Set its `price`."
    if run.record.number > run.record.epoch:
        unseen = {t.record.variant: None for t in run.trials if t.record.key is None and t.tally.done}
        if paid := [name for name in unseen if _is_paid_for(run, name)]:
            yield f"{_some(paid)} ran again: your own code or model can change unseen. Set `version` to reuse outputs."


def _is_paid_for(run: RunState, name: str) -> bool:
    variant = run.spec.variant(name)
    return not variant.recorded and variant.anchor in (None, "zeroShot")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _about_anchors(run: RunState) -> Iterator[str]:
    """The report's headline knows those about a floor by their first words."""
    assert run.layout
    cases = run.layout.search
    finished = [trial for trial in run.trials if trial.finished(cases)]
    floors = {t: f"{_FLOORS[kind]} ({t.name})" for t in finished if (kind := t.variant.anchor or "") in _FLOORS}
    ceilings = [trial for trial in finished if trial.variant.anchor == "oracle"]
    contestants = [trial for trial in finished if trial.role == "contestant"]

    def beats(trial: TrialState, floor: TrialState) -> bool:
        gap = estimates.difference(trial, floor, SCORE, cases, 1)
        return gap is None or (gap.low or 0) > 0

    for ceiling in ceilings:
        if (score := ceiling.mean(SCORE, cases)) < 0.95:
            yield f"The expected answers themselves score only {score:.2f}: the metrics mark right answers as wrong."
    leader = max(contestants, key=lambda trial: trial.mean(SCORE, cases), default=None)
    for floor, what in floors.items():
        if not all(beats(ceiling, floor) for ceiling in ceilings):
            yield (
                f"The metrics cannot tell {what} from the expected answers ({ceilings[0].name}) on these cases, "
                "so they cannot rank anything between. Use stricter metrics, or more or harder cases."
            )
        elif leader and (ours := leader.mean(SCORE, cases)) < (theirs := floor.mean(SCORE, cases)) - estimates.NOISE:
            yield f"Every variant scores below {what}: at best {ours:.2f}, against {theirs:.2f}."
        elif leader and not beats(leader, floor):
            yield f"No variant is clearly better than {what}."


def _about_judges(run: RunState) -> Iterator[str]:
    def bare(model: str) -> str:
        return model.rpartition("/")[2]

    def models(trial: TrialState) -> set[str]:
        return {bare(each.model) for each in resolve(run.spec, trial.record.variant, trial.record.params).models}

    for name, judge in run.judges.items():
        rivals = {
            trial.record.variant: None
            for trial in run.trials
            if trial.record.failure is None
            and trial.variant.models
            and bare(judge.model) in trial.tally.cached("models", partial(models, trial))
        }
        if rivals:
            yield f"The Judge {name} is also a contestant: {_some(list(rivals))} use its model, and it may favour them."
