"""A Judge's scores, corrected by the labels that people gave to a random sample of the same outputs."""

import math
from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from bakeoff_core.analysis.estimates import ALPHA
from bakeoff_core.analysis.layout import Floats, known
from bakeoff_core.analysis.state import RunState, TrialState
from bakeoff_core.calibration import agreements
from bakeoff_core.spec.judge import questions_asked
from bakeoff_core.stats.intervals import Interval, bounded_interval
from bakeoff_core.stats.judges import corrected_interval

FEWEST_LABELS = 10  # For the report to show a corrected score.
ENOUGH_LABELS = 50  # For the gate to use it, even if the labels agree with the Judge.
_SLIP = 0.01  # So that one stray label does not contradict a Judge that passes nearly everything.


class Labels(Struct, frozen=True):
    scores: Mapping[int, float]  # By the case's position.
    random: bool = True  # False once some sampled outputs have changed, as those that stayed are no random sample.


# By Trial name and metric.
HumanScores = Mapping[tuple[str, str], Labels]


def poor_agreement(run: RunState, metric: str) -> str | None:
    """Says so if calibration found the metric's Judge little better than chance. A `minKappa` sets that bar itself."""
    asked = questions_asked(run.spec.metrics, run.judges).get(metric)
    if asked is None or asked.judge.calibration is None or asked.judge.calibration.min_kappa is not None:
        return None
    for each in agreements(run.record.definition.calibrations.get(asked.judge_name)):
        if each.name == asked.question.name and each.is_poor:
            return (
                f"The Judge of {metric} agrees with people little more than chance would "
                f"(kappa {each.fair_kappa:.2f} on {each.labels:,} labels)."
            )
    return None


class Correction:
    """One Trial's labels for one metric, on some cases."""

    def __init__(self, trial: TrialState, metric: str, labels: Labels, cases: range) -> None:
        tally, layout = trial.tally, trial.tally.layout
        self._trial, self._metric, self._cases, self.random = trial, metric, cases, labels.random
        # People label only outputs that exist. A failure scores 0 whoever judges, so it only scales the result.
        scores = np.where(tally.by_slot("errors", cases) == 1, np.nan, tally.by_slot(metric, cases))
        human = np.full(len(scores), np.nan)
        for position, value in labels.scores.items():
            if position in cases:
                human[(position - cases.start) * layout.repeats] = value
        human[np.isnan(scores)] = np.nan
        self.count = len(known(human))
        # Labels within a group say as little as its cases do, so all that follows goes by units.
        judged, human_by_unit = layout.by_unit(scores, cases), layout.by_unit(human, cases)
        sampled = ~np.isnan(human_by_unit)
        self._judged, self._human = known(judged), human_by_unit[sampled]
        self._sample = layout.by_unit(np.where(np.isnan(human), np.nan, scores), cases)[sampled]
        self._weights: Floats | None = None
        if layout.grouped and self.count:
            # Cases are drawn, so a large group is likelier to have a label, and stands for fewer others.
            share = self.count / len(known(layout.by_case(scores)))
            self._weights = 1 / (1 - (1 - share) ** layout.unit_sizes(cases)[sampled])

    @property
    def contradicts(self) -> bool:
        """Whether people's mean is clearly not the Judge's, on the outputs that both scored."""
        people = bounded_interval(self._human, ALPHA)
        return bool(self.count) and not people.low - _SLIP <= self._sample.mean() <= people.high + _SLIP

    @property
    def binds(self) -> bool:
        """Whether the gate must go by it."""
        return self.contradicts or (self.random and self.count >= ENOUGH_LABELS)

    def interval(self, alpha: float = ALPHA) -> Interval:
        """The mean that people would give. A missing score takes its worst value in each bound."""
        answered = corrected_interval(self._judged, self._sample, self._human, alpha, self._weights)
        share, lost = self._answered(alpha)
        mean = share.mean * answered.mean
        below = math.hypot(share.mean * (answered.mean - answered.low), answered.mean * (share.mean - share.low))
        above = math.hypot(share.mean * (answered.high - answered.mean), answered.mean * (share.high - share.mean))
        low, high = max(mean - below, 0) * (1 - lost), min(mean + above, 1) * (1 - lost) + lost
        return Interval(mean, share.mean * answered.stderr, low, high)

    def bias(self, alpha: float) -> Interval:
        """What to add to the Judge's mean, with the bounds that the labels alone put on that."""
        gap = bounded_interval(self._human - self._sample, alpha, lowest=-1, weights=self._weights)
        shift = self.interval(alpha).mean - float(known(self._trial.tally.by_unit(self._metric, self._cases)).mean())
        return Interval(shift, gap.stderr, shift + gap.low - gap.mean, shift + gap.high - gap.mean)

    def _answered(self, alpha: float) -> tuple[Interval, float]:
        """The share of the scored outputs that are no errors, and the share of all that have no score."""
        tally, cases = self._trial.tally, self._cases
        scores = tally.by_slot(self._metric, cases)
        answered = np.where(np.isnan(scores), np.nan, 1 - tally.by_slot("errors", cases))
        worked = known(tally.layout.by_unit(answered, cases))
        share = Interval(1, 0, 1, 1) if worked.min() == 1 else bounded_interval(worked, alpha)
        lost = tally.by_unit(self._metric, cases, missing=1) - tally.by_unit(self._metric, cases, missing=0)
        return share, float(known(lost).mean())
