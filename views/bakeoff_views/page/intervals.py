"""Tables whose rows have an interval bar. Places on a bar are percentages of its width."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bakeoff_core import wording
from bakeoff_core.spec.metrics import LOWER_IS_BETTER, SCORE, UNBOUNDED
from bakeoff_core.spec.scorecard import Estimate, RuleResult, Scorecard, SliceResult, TrialResult
from bakeoff_views.report import trials

MOST_SLICES = 100


@dataclass(frozen=True)
class Bar:
    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Scale:
    start: float
    end: float
    ticks: Sequence[tuple[float, str]] = ()

    @classmethod
    def around(cls, metric: str, estimates: Iterable[Estimate]) -> "Scale":
        """From one round number to another, with a few between."""
        values = [value for each in estimates for value in (each.mean, each.low, each.high) if value is not None]
        low, high = 0 if metric in UNBOUNDED else min(values, default=0), max(values, default=1)
        if high - low < 1e-12:
            low, high = 0, max(high, 1)
        unit = 10 ** math.floor(math.log10((high - low) / 4))
        step = next(unit * each for each in (1, 2, 5, 10) if unit * each * 5 >= high - low)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        digits = max(-math.floor(math.log10(step)), 0)
        labels = [wording.figure(metric, at * step, digits=digits) for at in range(first, last + 1)]
        return cls(first * step, last * step, [(100 * at / (last - first), text) for at, text in enumerate(labels)])

    def place(self, value: float) -> float:
        return round(100 * min(max((value - self.start) / (self.end - self.start), 0), 1), 2)

    def bar(self, mean: float, low: float | None, high: float | None) -> Bar:
        """A missing bound runs to the edge."""
        return Bar(self.place(mean), 0 if low is None else self.place(low), 100 if high is None else self.place(high))

    def of(self, found: Estimate | None) -> Bar | None:
        return self.bar(found.mean, found.low, found.high) if found else None


@dataclass(frozen=True)
class Standing:
    result: TrialResult
    name: str
    note: str
    marks: list[str]
    bar: Bar | None


@dataclass(frozen=True)
class Leaderboard:
    title: str
    metric: str
    lower_is_better: bool
    scale: Scale
    baseline: float | None
    rows: list[Standing]


def leaderboards(card: Scorecard, shown: list[TrialResult]) -> list[Leaderboard]:
    if (metric := card.ranked_by) is None:
        return []
    scale = Scale.around(metric, (each.metrics[metric] for each in shown if metric in each.metrics))
    boards = []
    for title, results in trials.by_split(card, shown).items():
        rows = [
            Standing(r, trials.short_name(r), trials.note(r), trials.marks(card, r), scale.of(r.metrics.get(metric)))
            for r in results
        ]
        baseline = next((row.bar.mean for row in rows if row.bar and row.result.name == card.baseline), None)
        boards.append(Leaderboard(title, metric, metric in LOWER_IS_BETTER, scale, baseline, rows))
    return boards


def rules(card: Scorecard) -> list[tuple[RuleResult, Bar | None, float | None]]:
    """Each rule of the gate, with its bounds and the place of its threshold."""

    def drawn(rule: RuleResult) -> tuple[Bar | None, float | None]:
        if rule.value is None or rule.threshold is None:
            return None, None
        values = [value for value in (rule.value, rule.low, rule.high, rule.threshold) if value is not None]
        margin = (max(values) - min(values)) / 6 or 1
        scale = Scale(min(values) - margin, max(values) + margin)
        return scale.bar(rule.value, rule.low, rule.high), scale.place(rule.threshold)

    return [(rule, *drawn(rule)) for rule in card.gate.rules] if card.gate else []


@dataclass(frozen=True)
class Slices:
    name: str
    baseline: str | None
    scale: Scale
    rows: list[tuple[SliceResult, SliceResult | None]]  # With the baseline's.
    total: int


def slices(card: Scorecard, shown: list[TrialResult]) -> Slices | None:
    if not shown:
        return None
    focus, baseline = trials.focus_of(card, shown)
    rows = trials.paired_slices(focus, baseline)[:MOST_SLICES]
    scale = Scale.around(SCORE, (each for row in rows for each in row if each))
    names = trials.short_name(focus), trials.short_name(baseline) if baseline else None
    return Slices(*names, scale, rows, len(focus.slices)) if rows else None
