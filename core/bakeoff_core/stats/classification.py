"""Precision, recall and F1, with intervals. docs/details/classes-and-slices.md has the methods."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bakeoff_core.stats.bound import Moments, lower_bound
from bakeoff_core.stats.intervals import Interval, bounded_interval

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Statistic = Literal["precision", "recall", "f1"]

NO_CLASS = -1
_HALVINGS = 16
_NOTHING = 1e-9  # What rounding leaves of a count, once its last unit is taken out.
# Counts have three rows: right predictions, true cases and all predictions. This is what one more case adds to them.
_HIT, _MISS, _FALSE_ALARM = np.array([[1, 1, 1], [0, 1, 0], [0, 0, 1]])[:, :, None]


@dataclass(frozen=True)
class Predictions:
    """Classes and units go by their numbers. A prediction may be NO_CLASS."""

    classes: int
    truth: Indices
    predicted: Indices
    unit: Indices
    weight: Floats

    @cached_property
    def cells(self) -> tuple[Indices, Indices, Floats]:
        """The class and the unit of each pair that meets, in the order of the classes, and that pair's counts."""
        named, width = self.predicted != NO_CLASS, int(self.unit.max(initial=0)) + 1
        keys = np.concatenate([self.truth * width + self.unit, (self.predicted * width + self.unit)[named]])
        pairs, places = np.unique(keys, return_inverse=True)
        of_truth, of_prediction = np.split(places, [len(self.truth)])
        counts = [
            np.bincount(of_truth, self.weight * (self.truth == self.predicted), len(pairs)),
            np.bincount(of_truth, self.weight, len(pairs)),
            np.bincount(of_prediction, self.weight[named], len(pairs)),
        ]
        return pairs // width, pairs % width, np.array(counts, dtype=float)

    @cached_property
    def counts(self) -> Floats:
        named = self.predicted != NO_CLASS
        hits = self.truth, self.weight * (self.truth == self.predicted)
        rows = hits, (self.truth, self.weight), (self.predicted[named], self.weight[named])
        return np.array([np.bincount(classes, weights, self.classes) for classes, weights in rows], dtype=float)

    def predicting(self, where: NDArray[np.bool_], classes: Indices) -> Self:
        predicted = self.predicted.copy()
        predicted[where] = classes
        return replace(self, predicted=predicted)

    def reweighed(self, units: Indices, weights: Floats, truth: int, predicted: int) -> Self:
        """With a weight for each of these units, and the last weight for one more case."""
        return replace(
            self,
            truth=np.append(self.truth, truth),
            predicted=np.append(self.predicted, predicted),
            unit=np.append(self.unit, units[-1] + 1),
            weight=np.append(self.weight * weights[np.searchsorted(units, self.unit)], weights[-1]),
        )


class _Classifier(NamedTuple):
    of: Predictions
    scale: float


class Figure(NamedTuple):
    """A statistic of one class, or its macro or weighted average over the classes that have a case."""

    statistic: Statistic
    of: int | Literal["macro", "weighted"]

    def value(self, predictions: Predictions) -> float:
        """NaN where it is not defined, as is the precision of a class that was never predicted."""
        total, weight = self._terms(predictions.counts, np.arange(predictions.classes)).sum(axis=1)
        return float(total / weight) if weight else math.nan

    def interval(self, predictions: Predictions, alpha: float) -> Interval:
        if isinstance(self.of, int):
            return self._of_class(predictions, self.of, alpha)
        return self.gap(predictions, predictions, alpha, scale=0)

    def gap(self, ours: Predictions, theirs: Predictions, alpha: float, scale: float = 1) -> Interval:
        """Our value less `scale` times theirs, on the same units."""
        value = self.value(ours) - scale * self.value(theirs)
        if alpha >= 0.5 or math.isnan(value):
            return Interval(value, 0.0, value, value)
        units = np.unique(ours.unit)
        pulls = self._pulls(ours)[units] - (scale * self._pulls(theirs)[units] if scale else 0)
        deviations = (len(units) - 1) * (pulls - pulls.mean())
        below = self._reach(_Classifier(ours, 1), _Classifier(theirs, scale), units, deviations, alpha)
        above = self._reach(_Classifier(theirs, scale), _Classifier(ours, 1), units, -deviations, alpha)
        return Interval(value, Moments.of(deviations).stderr, max(value - below, 0.0 - scale), min(value + above, 1.0))

    def _reach(
        self, first: _Classifier, second: _Classifier, units: Indices, deviations: Floats, alpha: float
    ) -> float:
        """How far the first side's lead over the second may truly be below what was seen.

        The jackknife makes the lead a mean over units. That gets the bound of any mean, which allows for one unseen
        unit of the worst kind: the first side takes it for another class, and the second gets it right.
        """
        misses = first.scale * self._moves(first.of, _MISS) - second.scale * self._moves(second.of, _HIT)
        truth, mistake, harm = _worst_case(misses, first.scale * self._moves(first.of, _FALSE_ALARM))
        worst = min((len(units) + 1) * harm, deviations.min())
        if worst > -_NOTHING:
            return 0.0
        straight = -lower_bound(Moments.of(deviations), alpha, worst)
        # F1 is curved, so the straight line goes too far. Reweighing the units to that bound stops as far short.
        weights = _tilted(np.append(deviations, worst), -straight)

        def fall(side: _Classifier, predicted: int) -> float:
            if not side.scale:
                return 0.0
            return side.scale * (self.value(side.of) - self.value(side.of.reweighed(units, weights, truth, predicted)))

        curved = fall(first, mistake) - fall(second, truth)
        bias = second.scale * self._shortfall(second.of) - first.scale * self._shortfall(first.of)
        return (straight + min(max(curved, 0), straight)) / 2 + max(bias + harm, 0)

    def at_worst(self, predictions: Predictions, unknown: NDArray[np.bool_]) -> Predictions:
        """With each unknown prediction wrong, and given to the class that it harms most."""
        if not unknown.any():
            return predictions
        every, chosen = np.arange(predictions.classes), []
        counts = predictions.predicting(unknown, np.full(unknown.sum(), NO_CLASS)).counts.copy()
        for truth, weight in zip(predictions.truth[unknown], predictions.weight[unknown], strict=True):
            harm = (self._terms(counts, every) - self._terms(counts + weight * _FALSE_ALARM, every))[0]
            harm[truth] = -1
            chosen.append(victim := int(harm.argmax()))
            counts[2, victim] += weight
        return predictions.predicting(unknown, np.array(chosen))

    def _fraction(self, counts: Floats) -> tuple[Floats, Floats]:
        hits, cases, predicted = counts
        if self.statistic == "f1":
            return 2 * hits, cases + predicted
        return hits, cases if self.statistic == "recall" else predicted

    def _terms(self, counts: Floats, classes: Indices) -> Floats:
        """What each class adds to the top and to the bottom of the average."""
        top, bottom = self._fraction(counts)
        if isinstance(self.of, int):
            weight = ((classes == self.of) & (bottom > _NOTHING)).astype(float)
        else:
            weight = np.where(counts[1] > _NOTHING, counts[1] if self.of == "weighted" else 1.0, 0.0)
        return np.array([weight * top / np.maximum(bottom, _NOTHING), weight])

    def _shifts(self, predictions: Predictions, changes: Floats) -> Floats:
        """How far the value moves under each change to the average's top and bottom."""
        total, weight = self._terms(predictions.counts, np.arange(predictions.classes)).sum(axis=1)
        left = weight + changes[1]
        return np.where(left > _NOTHING, (total + changes[0]) / np.maximum(left, _NOTHING) - total / weight, 0.0)

    def _pulls(self, predictions: Predictions) -> Floats:
        """By unit: how much higher the value is with it than without it."""
        classes, units, own = predictions.cells
        counts = predictions.counts[:, classes]
        changes = self._terms(counts - own, classes) - self._terms(counts, classes)
        return -self._shifts(predictions, np.array([np.bincount(units, row) for row in changes]))

    def _moves(self, predictions: Predictions, case: Indices) -> Floats:
        """By class: how far one more such case would move the value. It adds no class to an average."""
        counts, every = predictions.counts, np.arange(predictions.classes)
        before = self._terms(counts, every)
        return self._shifts(predictions, (self._terms(counts + case, every) - before) * (before[1] > 0))

    def _shortfall(self, predictions: Predictions) -> float:
        """About how far an F1 lies below its true value. It is concave in a share, so few cases bias it downward."""
        if self.statistic != "f1":
            return 0.0
        hits, cases, predicted = predictions.counts
        tries = np.maximum(cases + predicted - hits, 1)
        share = (hits + 0.5) / (tries + 1)
        weights = self._terms(predictions.counts, np.arange(predictions.classes))[1]
        return float(np.average(2 * share * (1 - share) / (tries * (1 + share) ** 3), weights=weights))

    def _of_class(self, predictions: Predictions, number: int, alpha: float) -> Interval:
        """Each is a share of some cases that are right. For F1 they are those that have the class or were given it."""
        classes, _, counts = predictions.cells
        own = counts[:, slice(*np.searchsorted(classes, [number, number + 1]))]
        hits, tries = own[0], self._fraction(own)[1] - (own[0] if self.statistic == "f1" else 0)
        met = tries > _NOTHING
        share = bounded_interval(np.minimum(hits[met] / tries[met], 1), alpha, weights=tries[met])
        if self.statistic != "f1":
            return share
        mean, low, high = (2 * each / (1 + each) for each in (share.mean, share.low, share.high))
        return Interval(mean, 2 * share.stderr / (1 + share.mean) ** 2, low, high)


def _worst_case(by_truth: Floats, by_mistake: Floats) -> tuple[int, int, float]:
    """The true class and the other one, or NO_CLASS, with the least sum of the two, and that sum."""
    options = np.append(by_mistake, 0.0)
    first, second = np.argsort(options)[:2]
    mistakes = np.where(np.arange(len(by_truth)) == first, second, first)
    sums = by_truth + options[mistakes]
    truth = int(sums.argmin())
    return truth, int(mistakes[truth]) if mistakes[truth] < len(by_truth) else NO_CLASS, float(sums[truth])


def _tilted(values: Floats, mean: float) -> Floats:
    """The likeliest weights that bring the mean of these values down to `mean`, as in empirical likelihood."""
    gentle, steep = 0.0, -1 / values.min()
    for _ in range(_HALVINGS):
        slope = (gentle + steep) / 2
        weights: Floats = 1 / (1 + slope * values)
        gentle, steep = (slope, steep) if weights @ values > mean * weights.sum() else (gentle, slope)
    return weights
