"""The points of each chart. `charts.js` has plotly draw them in the page's colours."""

import html
import itertools
from collections.abc import Iterator

from msgspec import Struct

from bakeoff_core import wording
from bakeoff_core.spec.metrics import SCORE
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import TrialResult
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


class Charts:
    def __init__(self, report: Report) -> None:
        self.report, self.card = report, report.card
        card, metric = report.card, trials.quality_metric(report.card)
        self.quality: dict[str, tuple[float, float | None, float | None]]  # By Trial: a mean and its bounds.
        # In a search or a race, Trials ran on different cases, so only their estimates belong on one axis.
        uneven = card.search or any(each.phase == Phase.PRUNED for each in card.results)
        estimates = {each.name: each.search_score for each in card.results if each.search_score is not None}
        if uneven and estimates:
            self.quality = {name: (score, None, None) for name, score in estimates.items()}
            self.y_title = _inert(card.searched_by) + (" on the search's cases" if card.dataset.holdout else "")
        else:
            measured = {each.name: each.metrics[metric] for each in card.results if metric in each.metrics}
            self.quality = {name: (found.mean, found.low, found.high) for name, found in measured.items()}
            self.y_title = _inert(metric)
        self.plotted = [each for each in report.measured if each.name in self.quality]

    def cost_against_quality(self) -> Iterator[Chart]:
        """One for each kind of cost that was measured."""
        for metric, title in _AXES.items():
            priced = [(each, each.metrics[metric].mean) for each in self.plotted if metric in each.metrics]
            if len(priced) > 1 and any(cost for _, cost in priced):
                labelled = len(priced) <= _MOST_LABELS
                points = [self._point(each, x, f"{metric} {wording.figure(metric, x)}", labelled) for each, x in priced]
                line = _records([each for each in points if each.group in _FINISHED])
                yield Chart(metric, title, self.y_title, points, line, "best for the price")

    def progress(self) -> Iterator[Chart]:
        tried = [each for each in self.plotted if self.card.search and each.variant == self.card.search.variant]
        if len(tried) < 2:
            return
        points = [self._point(each, each.number, f"Trial {each.number}", labelled=False) for each in tried]
        # A pruned Trial may have led for a while, but its estimate never counts above a finished Trial's score.
        ceiling = max((each.y for each in points if each.group in _FINISHED), default=-1)
        leaders = [each for each in points if each.group in (*_FINISHED, "pruned") and each.y <= ceiling]
        line = _records(leaders) if self.card.ranked_by == self.card.searched_by else []
        yield Chart("trial", "Trial", self.y_title, points, line, "best so far")

    def _point(self, result: TrialResult, x: float, where: str, labelled: bool) -> Point:
        quality, group, name = self.quality[result.name], self._group(result), _inert(trials.short_name(result))
        details = [f"{self.y_title} {wording.figure(SCORE, quality[0])}", where, _inert(trials.note(result))]
        hover = "<br>".join(filter(None, [name, *details]))
        return Point(x, *quality, group, name if labelled or group in _LABELLED else "", hover)

    def _group(self, result: TrialResult) -> str:
        if result.name == self.report.winner:
            return "best"
        if result.phase != Phase.SUCCEEDED:
            return "pruned" if result.phase == Phase.PRUNED else "unfinished"
        if result.name == self.card.baseline:
            return "baseline"
        return "anchor" if result.role == "anchor" else "finished"


def _records(points: list[Point]) -> list[tuple[float, float]]:
    """From left to right, the best value so far."""
    ordered = sorted((each.x, each.y) for each in points)
    return list(itertools.accumulate(ordered, lambda best, each: (each[0], max(best[1], each[1]))))


def _inert(text: str) -> str:
    return html.escape(printable(wording.clipped(text, 120)), quote=False)
