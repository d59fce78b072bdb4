"""An Experiment's figures over its runs, with what changed between them."""

import sqlalchemy as sa

from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.queries import changes
from bakeoff_core.queries.protocol import Filter, PastRun, ReadHistory, RunHistory, TrialFigure
from bakeoff_core.queries.references import Catalogue
from bakeoff_core.queries.stored import StoredRun
from bakeoff_core.records.stored import TrialRecord
from bakeoff_core.spec.metrics import RESERVED, SCORE

_MOST_TRIALS = 20


def history(db: sa.Connection, catalogue: Catalogue, query: ReadHistory) -> RunHistory:
    name = catalogue.find(query.name).name
    own = [run for run in catalogue.runs if run.name == name]
    # With one more, for what changed in the oldest.
    runs = [StoredRun(db, run) for run in own[query.offset : query.offset + query.limit + 1]]
    shown = runs[: query.limit]
    metrics = list({metric: None for run in shown for result in run.card.results for metric in result.metrics})
    metric = query.metric or next(filter(None, (run.card.ranked_by for run in shown)), SCORE)
    if query.metric and metric not in (known := [*metrics, *RESERVED]):
        raise InvalidInput(f"{name} has no metric {metric[:80]!r}. {suggest(metric[:80], known)}")
    if shown and not any(run.matching(query.trials) for run in shown):
        shown[0].chosen(query.trials)  # It says what is wrong with the filter.
    past = [_past(run, runs[at + 1 :], query.trials, metric) for at, run in enumerate(shown)]
    return RunHistory(name, metric, metrics, past, more=len(runs) > len(shown))


def _past(run: StoredRun, earlier: list[StoredRun], wanted: Filter, metric: str) -> PastRun:
    card, earlier = run.card, [each for each in earlier if each.trials]
    shared = changes.between(changes.of_run(earlier[0]), changes.of_run(run))[0] if earlier and run.trials else []
    trials = sorted(run.matching(wanted), key=run.place)
    if run.spec.search:
        best = {trial.variant: trial for trial in reversed(trials)}
        trials = [trial for trial in trials if best[trial.variant] is trial or trial.name == card.baseline]
    figures = [_figure(run, trial, earlier, metric) for trial in trials[:_MOST_TRIALS] if card.result(trial.name)]
    return PastRun(
        run.summary,
        card.best,
        card.baseline,
        card.spent.usd,
        shared,
        figures,
        card.gate.candidate if card.gate else None,
    )


def _figure(run: StoredRun, trial: TrialRecord, earlier: list[StoredRun], metric: str) -> TrialFigure:
    result = run.card.result(trial.name)
    assert result
    found, cost, latency = map(result.metrics.get, (metric, "cost", "latency"))
    last = next((each for each in earlier if each.matching(Filter(trial.variant))), None)
    edits = []
    if last:
        same = last.trial(trial.name) if not run.spec.search or trial.name == run.card.baseline else None
        edits = changes.of_trials(last, same or last.best_of(Filter(trial.variant)), run, trial)
    return TrialFigure(
        trial.name,
        trial.variant,
        result.role,
        result.phase,
        found.cases if found else 0,
        found.mean if found else None,
        found.low if found else None,
        found.high if found else None,
        cost.mean if cost else None,
        latency.mean if latency else None,
        edits,
        is_new=bool(earlier) and not last,
    )
