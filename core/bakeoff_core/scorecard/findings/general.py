"""Gathers the findings, and has those about the run as a whole."""

from collections.abc import Iterable, Iterator
from functools import partial

from bakeoff_core import wording
from bakeoff_core.analysis.correction import poor_agreement
from bakeoff_core.analysis.layout import Layout
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.planner.plan import Plan
from bakeoff_core.records import notes
from bakeoff_core.records.evidence import Usage
from bakeoff_core.scorecard.findings.collapses import about_collapses
from bakeoff_core.scorecard.findings.metrics import about_metrics, about_unknown_measures
from bakeoff_core.spec.judge import questions_asked
from bakeoff_core.spec.metrics import SCORE
from bakeoff_core.spec.reasons import Phase

_MOST_CHANGED = 3
_HOUR, _DAY = 3600, 86400
_some = partial(wording.some, most=5)


def findings(
    run: RunState, step: Plan, best: TrialState | None, about_anchors: Iterable[str], earlier_turns: int
) -> Iterator[str]:
    layout, spec, winner = run.layout, run.spec, step.winner
    assert layout
    if layout.size == 1:
        yield "There is one case, so the results hold for this task only, and its repeats are the units."
    if earlier := run.record.status.earlier_requests:
        yield (
            f"{earlier:,} of the {layout.size:,} requests came before this run began. "
            "To judge only new ones, use `--fresh` or `bakeoff rerun`."
        )
    if step.early:
        yield (
            f"The gate stopped early, so the scores are of {layout.size:,} cases and lean a little toward its verdict. "
            "`--all-cases` or `gate.allCases: true` runs the rest."
        )
    if winner and best and winner is not best:
        yield f"{winner.name} led the search but did not beat {best.name} on the holdout, so {best.name} stays."
    elif spec.search and step.phase == Phase.SUCCEEDED and best and best is run.baseline:
        yield f"The search found nothing better than the baseline, so {best.name} stays."
    for count, what in (
        ("errors", "failed on some cases, which score 0"),
        ("missing", "lost some results to faults around it; they are left out, and count against it in a gate"),
        ("truncated", "had replies cut short by `maxTokens`"),
    ):
        counts = ((trial.name, getattr(trial.tally, count)) for trial in run.trials)
        if affected := [f"{name} ({wording.count(number, 'result')})" for name, number in counts if number]:
            yield f"{_some(affected)} {what}."
    if failed := [trial.name for trial in run.trials if trial.record.failure and trial.record.origin != "declared"]:
        yield f"{_some(failed)} failed, and so had no chance to win."
    yield from about_collapses(run, [step.candidate, best])
    if spec.race.enabled and run.quality != SCORE:
        yield f"No Trial was raced, as a race goes by `score` and they are ranked by {run.quality}."
    yield from about_anchors
    yield from _about_judges(run)
    yield from _about_fallbacks(run)
    yield from filter(None, (poor_agreement(run, metric.name) for metric in spec.metrics))
    for metric in spec.metrics:
        if metric.weight and metric.name not in spec.weights:
            yield f"{metric.name} measures only some variants, so it is reported but left out of `score`."
    yield from about_metrics(run)
    yield from about_unknown_measures(run)
    if run.spent.unpriced:
        yield from _about_prices(run)
    if reserved := run.spent.reserved:
        yield from _about_reserved(reserved)
    yield from _about_reuse(run)
    yield from _about_the_holdout(layout, earlier_turns)
    yield from _about_times(run, layout.search)
    if layout.copies and not layout.means_count_copies:
        yield (
            f"{layout.copies:,} of the {layout.size:,} rows repeat another's inputs. Each set of equal rows "
            "counts once in every mean."
        )


def _about_reserved(reserved: Usage) -> Iterator[str]:
    amounts = [wording.dollars(reserved.usd)] if reserved.usd > 1e-10 else []
    amounts += [wording.count(n, unit) for n, unit in ((reserved.calls, "call"), (reserved.tokens, "token")) if n]
    if amounts:
        yield (
            f"Besides what was spent, the budget counts {' and '.join(amounts)}. That was reserved for calls whose "
            "usage never came, and the provider may bill up to so much for them."
        )


def _about_prices(run: RunState) -> Iterator[str]:
    """Code that reported no usage has a finding of its own."""
    spec = run.spec
    proposer = spec.search.proposer if spec.search else None
    if proposer and proposer.command:
        yield "What the proposer's command spends is unknown."
    unreported = any(measure == "cost" for trial in run.trials for measure, _ in trial.tally.notes)
    checks_call = run.judges or any(metric.check.models for metric in spec.metrics)
    calls_models = checks_call or spec.user or any(variant.models for variant in spec.variants)
    a_case_has_no_cost = any(trial.tally.lacks("cost") for trial in run.trials if trial.role != "anchor")
    if not (checks_call or spec.user or proposer or a_case_has_no_cost):
        yield "The total spent is unknown, as a call broke off, or was made outside any case, with no known cost."
    elif calls_models or not (unreported or (proposer and proposer.command)):
        yield "The cost is unknown, since a model has no known price or reported no usage. Set its `price`."


def _about_judges(run: RunState) -> Iterator[str]:
    def bare(model: str) -> str:
        return model.rpartition("/")[2]

    def models(trial: TrialState) -> set[str]:
        return {bare(each.model) for each in run.resolved(trial).models}

    judges = {asked.judge_name: asked.judge for asked in questions_asked(run.spec.metrics, run.judges).values()}
    for name, judge in judges.items():
        rivals = {
            trial.record.variant: None
            for trial in run.trials
            if trial.record.failure is None
            and trial.variant.models
            and bare(judge.model) in trial.tally.cached("models", partial(models, trial))
        }
        if rivals:
            yield f"The Judge {name} is also a contestant: it may favour {_some(list(rivals))}, on the same model."


def _about_fallbacks(run: RunState) -> Iterator[str]:
    counts = ((trial.name, len(trial.tally.notes.get((notes.FELL_BACK, notes.YES), ()))) for trial in run.trials)
    if affected := [f"{name} ({wording.count(number, 'output')})" for name, number in counts if number]:
        yield f"{_some(affected)} used the app's fallback, as a rewritten request was declined or timed out."


def _about_reuse(run: RunState) -> Iterator[str]:
    """Results that were not all made just now, or not by one model."""
    record = run.record
    if kept := record.status.continued:
        yield f"This run was continued after a stop: {wording.count(kept, 'result')} came from before it."
    ages = {t.name: record.created_at - at for t in run.trials if (at := t.record.provenance.oldest_reused) is not None}
    if old := [name for name, age in ages.items() if age >= _HOUR]:
        oldest = max(ages.values())
        length, unit = (_DAY, "day") if oldest >= _DAY else (_HOUR, "hour")
        age = wording.count(int(oldest // length), unit)
        yield f"{_some(old)} reused outputs that are up to {age} old."
    changed = {trial: said for trial in run.trials if (said := trial.changed_model())}
    yield from list(changed.values())[:_MOST_CHANGED]
    if mixed := [trial for trial in run.trials if trial not in changed and _has_more_models_than_names(run, trial)]:
        ids = _some(sorted(mixed[0].record.provenance.models))
        yield f"More than one model answered under the same name for {mixed[0].name}: {ids}."
    if record.number > record.epoch:
        unseen = {t.record.variant: t.facts for t in run.trials if t.record.key is None and t.tally.done}
        if paid := [name for name, each in unseen.items() if each.reuse != "never"]:
            names = _some(paid)
            yield f"{names} reused no outputs, as your own code or model can change unseen. Set `version`."


def _has_more_models_than_names(run: RunState, trial: TrialState) -> bool:
    answered = len(trial.record.provenance.models)
    return answered > 1 and bool(trial.variant.models) and answered > len(run.model_names(trial))


def _about_the_holdout(layout: Layout, earlier_turns: int) -> Iterator[str]:
    if earlier_turns:
        yield (
            f"Earlier searches tried {wording.count(earlier_turns, 'other candidate')} on this holdout, so its bounds "
            "are wider."
        )
    if layout.holdout_is_short:
        left = f"only {wording.count(len(layout.holdout), 'case')}" if layout.holdout else "no case"
        yield f"The holdout has {left}, as the others were tuned on or are worked examples. Add new cases."


def _about_times(run: RunState, cases: range) -> Iterator[str]:
    baseline = run.baseline
    if baseline is None or "latency" not in baseline.tally.metrics:
        return
    timed = [t for t in run.trials if t is not baseline and t.finished(cases) and "latency" in t.tally.metrics]
    if logged := [trial.name for trial in timed if trial.logged != baseline.logged]:
        yield (
            f"The times of {wording.some(logged)} and of {baseline.name} were not taken together: one side's are from "
            "a log or live traffic."
        )
    # Otherwise most runs that reuse an output would say so, about a figure that nothing there rests on.
    if run.objective in run.timed or run.timed != {"latency"}:
        apart = [trial.name for trial in timed if not trial.timed_with(baseline, cases).all()]
        if apart:
            yield (
                f"{wording.some(apart)} and {baseline.name} were timed in different runs on some cases, which are left "
                "out of comparisons that depend on time. Measure afresh to compare them all."
            )
