"""Intervals drawn as bars. Places on a bar are percentages of its width."""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from bakeoff_core import wording
from bakeoff_core.spec.metrics import UNBOUNDED
from bakeoff_core.spec.scorecard import Estimate, RuleResult


class Bar(Struct, frozen=True):
    mean: float
    low: float
    high: float


class Scale(Struct, frozen=True):
    start: float
    end: float
    ticks: Sequence[tuple[float, str]] = ()

    @classmethod
    def around(cls, metric: str, estimates: Iterable[Estimate]) -> "Scale":
        return cls.over(metric, (value for each in estimates for value in (each.mean, each.low, each.high)))

    @classmethod
    def over(cls, metric: str, given: Iterable[float | None]) -> "Scale":
        """From one round number to another, with a few between."""
        values = [value for value in given if value is not None]
        low, high = 0 if metric in UNBOUNDED else min(values, default=0), max(values, default=1)
        if high - low < 1e-12:
            low, high = min(low, 0), max(high, 1)
        unit = 10 ** math.floor(math.log10((high - low) / 4))
        step = next(unit * each for each in (1, 2, 5, 10) if unit * each * 5 >= high - low)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        digits = max(-math.floor(math.log10(step)), 0)
        labels = [wording.figure(metric, at * step, digits=digits) for at in range(first, last + 1)]
        return cls(first * step, last * step, [(100 * at / (last - first), text) for at, text in enumerate(labels)])

    @classmethod
    def counting(cls, labels: Sequence[str], most_ticks: int = 8) -> "Scale":
        """For things in a row, at 0, 1, 2 and so on. The last always has its label."""
        scale, stride = cls(-0.5, max(len(labels), 1) - 0.5), math.ceil(len(labels) / most_ticks) or 1
        return cls(scale.start, scale.end, [(scale.place(at), labels[at]) for at in range(len(labels))[::-stride]])

    def place(self, value: float) -> float:
        return round(100 * min(max((value - self.start) / (self.end - self.start), 0), 1), 2)

    def bar(self, mean: float, low: float | None, high: float | None) -> Bar:
        """A missing bound runs to the edge."""
        return Bar(self.place(mean), 0 if low is None else self.place(low), 100 if high is None else self.place(high))

    def of(self, found: Estimate | None) -> Bar | None:
        return self.bar(found.mean, found.low, found.high) if found else None


def of_rule(rule: RuleResult) -> tuple[Bar, float] | None:
    """Its bounds, and the place of its threshold."""
    if rule.value is None or rule.threshold is None:
        return None
    values = [value for value in (rule.value, rule.low, rule.high, rule.threshold) if value is not None]
    margin = (max(values) - min(values)) / 6 or 1
    scale = Scale(min(values) - margin, max(values) + margin)
    return scale.bar(rule.value, rule.low, rule.high), scale.place(rule.threshold)
