"""The points of each chart. `charts.js` has plotly draw them in the page's colours."""

import html
import itertools

from msgspec import Struct

from bakeoff_core import wording
from bakeoff_core.spec.metrics import SCORE
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import Scorecard, TrialResult
from bakeoff_views.report import trials
from bakeoff_views.report.blocks import printable
from bakeoff_views.report.model import Report

_AXES = {"cost": "Cost per case", "tokens": "Tokens per case", "latency": "Time per case"}
_MOST_LABELS = 6
_LABELLED = ("best", "baseline")
_FINISHED = (*_LABELLED, "finished")


class Point(Struct):
    """Its texts are escaped, as plotly reads a subset of HTML."""

    x: float
    y: float
    low: float | None
    high: float | None
    group: str
    label: str
    hover: str


class Chart(Struct):
    x: str  # A metric, or "trial".
    x_title: str
    y_title: str
    points: list[Point]
    line: list[tuple[float, float]]
    line_title: str


def cost_against_quality(report: Report) -> list[Chart]:
    """One for each kind of cost that was measured."""
    card, found = report.card, []
    for metric, title in _AXES.items():
        priced = [each for each in report.measured if metric in each.metrics and _quality(card, each)]
        if len(priced) < 2 or not any(each.metrics[metric].mean for each in priced):
            continue
        points = []
        for each in priced:
            x = each.metrics[metric].mean
            points.append(_point(report, each, x, f"{metric} {wording.figure(metric, x)}", len(priced) <= _MOST_LABELS))
        line = _records([each for each in points if each.group in _FINISHED])
        found.append(Chart(metric, title, _y_title(card), points, line, "best for the price"))
    return found


def progress(report: Report) -> list[Chart]:
    card = report.card
    searched = card.search and card.search.variant
    tried = [each for each in report.measured if each.variant == searched and _quality(card, each)]
    if len(tried) < 2:
        return []
    points = [_point(report, each, each.number, f"Trial {each.number}", labelled=False) for each in tried]
    # A pruned Trial may have led for a while, but its estimate never counts above a finished Trial's score.
    ceiling = max((each.y for each in points if each.group in _FINISHED), default=-1)
    leaders = [each for each in points if each.group in (*_FINISHED, "pruned") and each.y <= ceiling]
    line = _records(leaders) if card.ranked_by == SCORE else []
    return [Chart("trial", "Trial", _y_title(card), points, line, "best so far")]


def _quality(card: Scorecard, result: TrialResult) -> tuple[float, float | None, float | None] | None:
    """In a search or a race, Trials ran on different cases, so only their estimates belong on one axis."""
    if not _estimated(card):
        found = result.metrics.get(trials.quality_metric(card))
        return (found.mean, found.low, found.high) if found else None
    return None if result.search_score is None else (result.search_score, None, None)


def _estimated(card: Scorecard) -> bool:
    uneven = card.search or any(result.phase == Phase.PRUNED for result in card.results)
    return bool(uneven) and any(result.search_score is not None for result in card.results)


def _y_title(card: Scorecard) -> str:
    if not _estimated(card):
        return _inert(trials.quality_metric(card))
    return f"{SCORE} on the search's cases" if card.dataset.holdout else SCORE


def _point(report: Report, result: TrialResult, x: float, where: str, labelled: bool) -> Point:
    card = report.card
    quality, group = _quality(card, result), "best" if result.name == report.winner else _group(card, result)
    assert quality
    name = _inert(trials.short_name(result))
    details = [f"{_y_title(card)} {wording.figure(SCORE, quality[0])}", where, _inert(trials.note(result))]
    hover = "<br>".join(filter(None, [name, *details]))
    return Point(x, *quality, group, name if labelled or group in _LABELLED else "", hover)


def _group(card: Scorecard, result: TrialResult) -> str:
    if result.phase != Phase.SUCCEEDED:
        return "pruned" if result.phase == Phase.PRUNED else "unfinished"
    if result.name == card.baseline:
        return "baseline"
    return "anchor" if result.role == "anchor" else "finished"


def _records(points: list[Point]) -> list[tuple[float, float]]:
    """From left to right, the best value so far."""
    ordered = sorted((each.x, each.y) for each in points)
    return list(itertools.accumulate(ordered, lambda best, each: (each[0], max(best[1], each[1]))))


def _inert(text: str) -> str:
    return html.escape(printable(wording.clipped(text, 120)), quote=False)
