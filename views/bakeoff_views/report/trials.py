"""How a report names, picks and groups Trials."""

from collections.abc import Sequence

from bakeoff_core import wording
from bakeoff_core.spec.metrics import LOWER_IS_BETTER, RESERVED, SCORE
from bakeoff_core.spec.scorecard import Scorecard, SliceResult, TrialResult
from bakeoff_core.wording import NOTHING
from bakeoff_views.report.blocks import Table
from bakeoff_views.report.headline import tied

MOST_TRIALS = 15
MOST_ROWS = 30
LONGEST_NAME = 20


def short_name(result: TrialResult) -> str:
    """Short enough for a column. Commands take either name."""
    return result.name if len(result.name) <= LONGEST_NAME or not result.params else f"{result.variant}#{result.number}"


def note(result: TrialResult) -> str:
    settings = result.name.partition("[")[2][:-1].replace(",", ", ") if short_name(result) != result.name else ""
    state = "" if result.phase == "Succeeded" else f"{result.phase} at {wording.count(result.cases, 'case')}"
    return "; ".join(filter(None, [settings, state]))


def coverage(result: TrialResult, metrics: Sequence[str]) -> str:
    """Says which of these means are of fewer cases than the Trial met."""
    measured = {name: found.cases for name in metrics if (found := result.metrics.get(name))}
    return "; ".join(
        f"{name} on {cases:,} of {wording.count(result.cases, 'case')}"
        for name, cases in measured.items()
        if cases < result.cases
    )


def marks(card: Scorecard, result: TrialResult) -> list[str]:
    holding = {
        "baseline": result.name == card.baseline,
        "anchor": result.role == "anchor",
        "earlier run": result.role == "earlierRun",
        "tied": result.name in tied(card),
        "breaks a rule": result.phase == "Succeeded" and result.message,
    }
    return [mark for mark, holds in holding.items() if holds]


def label(card: Scorecard, result: TrialResult) -> str:
    said = ", ".join(marks(card, result))
    return f"{short_name(result)} ({said})" if said else short_name(result)


def leading(card: Scorecard, results: Sequence[TrialResult], most: int) -> list[TrialResult]:
    """The first few, with the baseline and the gate's candidate wherever they stand."""
    needed = {card.baseline, card.gate and card.gate.candidate}
    return [result for place, result in enumerate(results) if place < most or result.name in needed]


def alike(shown: list[TrialResult]) -> list[TrialResult]:
    """Means of different cases do not belong in one column, where no interval or note would warn of it."""
    return [each for each in shown if each.split == shown[0].split and each.phase != "Pruned"] or shown


def by_split(card: Scorecard, shown: Sequence[TrialResult]) -> dict[str, list[TrialResult]]:
    """Trials that were measured on the same cases, under a title that says which."""
    holdout = card.dataset.holdout
    titles = {
        None: "Ranking",
        "holdout": f"On the holdout ({wording.count(holdout, 'case')} that the search never saw)",
        "search": f"On the search's {wording.count(card.dataset.cases - holdout, 'case')}",
    }
    return {title: found for split, title in titles.items() if (found := [r for r in shown if r.split == split])}


def quality_metric(card: Scorecard) -> str:
    """What says how good an output is, also where Trials are ranked by cost or time."""
    return SCORE if card.ranked_by is None or card.ranked_by in LOWER_IS_BETTER else card.ranked_by


def own_metrics(results: Sequence[TrialResult]) -> list[str]:
    return list({name: None for result in results for name in result.metrics if name not in RESERVED})


def focus_of(card: Scorecard, shown: list[TrialResult]) -> tuple[TrialResult, TrialResult | None]:
    """The Trial that a reader is deciding about, and the baseline if that was measured on the same cases."""
    candidate = card.gate and card.gate.candidate

    def remoteness(each: TrialResult) -> tuple[bool, ...]:
        return each.name != candidate, each.role != "contestant", each.phase != "Succeeded", each.name == card.baseline

    focus = min(shown, key=remoteness)
    baseline = card.result(card.baseline)
    return focus, baseline if baseline and baseline is not focus and baseline.split == focus.split else None


def introduced(card: Scorecard, focus: TrialResult) -> str:
    """Its name and, unless it is the best, why it is singled out."""
    if card.best in (None, focus.name) or focus.role != "contestant" or focus.name == card.baseline:
        return short_name(focus)
    is_candidate = card.gate and card.gate.candidate == focus.name
    return short_name(focus) + (" (the gate's candidate)" if is_candidate else " (a challenger)")


def paired_slices(focus: TrialResult, baseline: TrialResult | None) -> list[tuple[SliceResult, SliceResult | None]]:
    """Each column's slices, worst first, with the baseline's."""
    theirs = {(each.column, each.value): each for each in baseline.slices} if baseline else {}
    ordered = sorted(focus.slices, key=lambda each: (each.column, each.mean))
    return [(each, theirs.get((each.column, each.value))) for each in ordered]


def mean(result: TrialResult | None, metric: str) -> str:
    return wording.figure(metric, result.metrics[metric].mean) if result and metric in result.metrics else NOTHING


def filled_table(header: Sequence[str], rows: Sequence[Sequence[str]], prose: Sequence[int] = (0,)) -> Table:
    """Without the columns that hold nothing."""
    kept = [place for place in range(len(header)) if place in prose or any(row[place] != NOTHING for row in rows)]
    return Table([header[place] for place in kept], [[row[place] for place in kept] for row in rows], prose)
