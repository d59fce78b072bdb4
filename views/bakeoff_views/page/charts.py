"""Charts, which `parts.html` draws as SVG. Places are percentages, from the left and from the bottom."""

import itertools
from collections.abc import Iterator, Sequence

from msgspec import Struct

from bakeoff_core import wording
from bakeoff_core.spec.metrics import SCORE
from bakeoff_core.spec.reasons import Phase
from bakeoff_core.spec.scorecard import TrialResult
from bakeoff_views.page.intervals import Scale
from bakeoff_views.report import trials
from bakeoff_views.report.model import Report

_AXES = {"cost": "Cost per case", "tokens": "Tokens per case", "latency": "Time per case"}
_MOST_LABELS = 6
_LEAST_SECONDS = 0.001  # Quicker than this, time is nothing to choose by.
_LABELLED = ("best", "baseline")
_FINISHED = (*_LABELLED, "finished")


class Point(Struct):
    x: float
    y: float
    low: float | None
    high: float | None
    group: str  # Its class in the style sheet.
    hover: str
    label: str = ""


class Chart(Struct):
    x_title: str
    y_title: str
    x: Scale
    y: Scale
    points: list[Point]
    lines: list[tuple[str, list[tuple[float, float]]]]  # Each with its group.
    legend: dict[str, str]  # By group.
    marks: Sequence[float] = ()  # Places along the horizontal axis.

    @property
    def labelled(self) -> list[Point]:
        """The first matter most. A label that would cover another is left to the point's tooltip."""
        kept: list[Point] = []
        for point in self.points:
            x, y = self.x.place(point.x), self.y.place(point.y)
            crowded = any(abs(x - self.x.place(it.x)) < 35 and abs(y - self.y.place(it.y)) < 9 for it in kept)
            if point.label and not crowded:
                kept.append(point)
        return kept


def vertical_scale(metric: str, points: list[Point]) -> Scale:
    return Scale.over(metric, (value for each in points for value in (each.y, each.low, each.high)))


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
            self.y_title = card.searched_by + (" on the search's cases" if card.dataset.holdout else "")
        else:
            measured = {each.name: each.metrics[metric] for each in card.results if metric in each.metrics}
            self.quality = {name: (found.mean, found.low, found.high) for name, found in measured.items()}
            self.y_title = metric
        self.plotted = [each for each in report.measured if each.name in self.quality]

    def cost_against_quality(self) -> Iterator[Chart]:
        """One for money, or for tokens where no price is known, and one for time."""
        drawn = set()
        for metric, title in _AXES.items():
            priced = [(each, each.metrics[metric].mean) for each in self.plotted if metric in each.metrics]
            matters = any(cost > (_LEAST_SECONDS if metric == "latency" else 0) for _, cost in priced)
            if len(priced) > 1 and matters and not (metric == "tokens" and "cost" in drawn):
                drawn.add(metric)
                labelled = len(priced) <= _MOST_LABELS
                points = [self._point(each, x, f"{metric} {wording.figure(metric, x)}", labelled) for each, x in priced]
                line = _records([each for each in points if each.group in _FINISHED])
                yield self._chart(title, Scale.over(metric, (x for _, x in priced)), points, line, "best for the price")

    def progress(self) -> Iterator[Chart]:
        tried = [each for each in self.plotted if self.card.search and each.variant == self.card.search.variant]
        if len(tried) < 2:
            return
        numbers = sorted(each.number for each in tried)
        points = [self._point(each, numbers.index(each.number), f"Trial {each.number}", False) for each in tried]
        # A pruned Trial may have led for a while, but its estimate never counts above a finished Trial's score.
        ceiling = max((each.y for each in points if each.group in _FINISHED), default=-1)
        leaders = [each for each in points if each.group in (*_FINISHED, "pruned") and each.y <= ceiling]
        line = _records(leaders) if self.card.ranked_by == self.card.searched_by else []
        yield self._chart("Trial", Scale.counting(list(map(str, numbers))), points, line, "best so far")

    def _chart(self, title: str, x: Scale, points: list[Point], line: list[tuple[float, float]], of_line: str) -> Chart:
        legend = {each.group: self.report.tag if each.group == "best" else each.group for each in points}
        legend |= {"record": of_line} if line else {}
        return Chart(title, self.y_title, x, vertical_scale(SCORE, points), points, [("record", line)], legend)

    def _point(self, result: TrialResult, x: float, where: str, labelled: bool) -> Point:
        quality, group, name = self.quality[result.name], self._group(result), trials.short_name(result)
        details = [name, f"{self.y_title} {wording.figure(SCORE, quality[0])}", where, trials.note(result)]
        hover = "\n".join(wording.clipped(each, 200) for each in details if each)
        return Point(x, *quality, group, hover, name[:30] if labelled or group in _LABELLED else "")

    def _group(self, result: TrialResult) -> str:
        if result.name == self.report.winner:
            return "best"
        if result.phase != Phase.SUCCEEDED:
            return "pruned" if result.phase == Phase.PRUNED else "unfinished"
        if result.name == self.card.baseline:
            return "baseline"
        return "anchor" if result.role == "anchor" else "finished"


def _records(points: list[Point]) -> list[tuple[float, float]]:
    """From left to right, the best value so far, as steps."""
    ordered = sorted((each.x, each.y) for each in points)
    best = itertools.accumulate(ordered, lambda best, each: (each[0], max(best[1], each[1])))
    return [corner for was, now in itertools.pairwise(best) for corner in (was, (now[0], was[1]), now)]
