"""Gathers the findings, and has those about the run as a whole."""

from collections.abc import Iterable, Iterator
from functools import partial

from bakeoff_core import wording
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.planner.plan import Plan
from bakeoff_core.scorecard.findings.metrics import about_metrics, about_unknown_measures
from bakeoff_core.scorecard.findings.reuse import about_reuse
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.resolve import resolve

_some = partial(wording.some, most=5)


def findings(run: RunState, step: Plan, best: TrialState | None, about_anchors: Iterable[str]) -> Iterator[str]:
    layout, spec, winner = run.layout, run.spec, step.winner
    assert layout
    if layout.size == 1:
        yield "There is one case, so the results hold for this task only, and its repeats are the units."
    if winner and best and winner is not best:
        yield f"{winner.name} led the search but did not beat {best.name} on the holdout, so {best.name} stays."
    elif spec.search and step.phase == Phase.SUCCEEDED and best and best is run.baseline:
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
    yield from about_anchors
    yield from _about_judges(run)
    for metric in spec.metrics:
        if metric.weight and metric.name not in spec.weights:
            yield f"{metric.name} measures only some variants, so it is reported but left out of `score`."
    yield from about_metrics(run)
    yield from about_unknown_measures(run)
    if run.spent.unpriced:
        yield from _about_prices(run)
    yield from about_reuse(run)


def _about_prices(run: RunState) -> Iterator[str]:
    """Code that reported no usage has a finding of its own."""
    spec = run.spec
    proposer = spec.search.proposer if spec.search else None
    if proposer and proposer.command:
        yield "What the proposer's command spends is unknown."
    unreported = any(measure == "cost" for trial in run.trials for measure, _ in trial.tally.notes)
    checks_call = run.judges or any(metric.check.models for metric in spec.metrics)
    calls_models = checks_call or any(variant.models for variant in spec.variants)
    if calls_models or not (unreported or (proposer and proposer.command)):
        yield "The cost is unknown, since a model has no known price or reported no usage. Set its `price`."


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
            yield f"The Judge {name} is also a contestant: it may favour {_some(list(rivals))}, on the same model."
