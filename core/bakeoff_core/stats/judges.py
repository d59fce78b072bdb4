"""How well a judge agrees with people, and a judge's mean corrected for its bias."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bakeoff_core.stats.intervals import Interval, bounded_interval


class Agreement(NamedTuple):
    accuracy: Interval
    kappa: Interval
    confusion: dict[str, dict[str, int]]  # label -> verdict -> count, without the pairs that never occur


def agreement(labels: Sequence[str], verdicts: Sequence[str]) -> Agreement:
    classes = sorted({*labels, *verdicts})
    position = {name: index for index, name in enumerate(classes)}
    counts = np.zeros((len(classes), len(classes)), dtype=np.int64)
    for label, verdict in zip(labels, verdicts, strict=True):
        counts[position[label], position[verdict]] += 1
    confusion = {
        label: {verdict: int(count) for verdict, count in zip(classes, row, strict=True) if count}
        for label, row in zip(classes, counts, strict=True)
        if row.any()
    }
    accuracy = bounded_interval(np.repeat(np.eye(len(classes)), counts.ravel()))
    return Agreement(accuracy, _kappa(counts), confusion)


def _kappa(counts: NDArray[np.int64]) -> Interval:
    """Cohen's kappa, bounded as the mean of each item's influence on it (the delta method)."""
    if len(counts) < 2:  # one class cannot show agreement beyond chance
        return Interval(0.0, 0.0, -1.0, 1.0)
    shares = counts / counts.sum()
    labelled, judged = shares.sum(axis=1), shares.sum(axis=0)
    observed, chance = float(shares.trace()), float(labelled @ judged)
    kappa = (observed - chance) / (1 - chance)
    on_observed = np.eye(len(counts)) - observed
    on_chance = judged[:, None] + labelled[None, :] - 2 * chance
    influence = (on_observed - (1 - kappa) * on_chance) / (1 - chance)
    error = bounded_interval(np.repeat(influence, counts.ravel()), lowest=influence.min(), highest=influence.max())
    return Interval(kappa, error.stderr, max(kappa + float(error.low), -1.0), min(kappa + float(error.high), 1.0))


def weighted_kappa(labels: ArrayLike, verdicts: ArrayLike) -> float:
    """Cohen's kappa with quadratic weights, for positions on a scale."""
    people, judge = np.asarray(labels, dtype=float), np.asarray(verdicts, dtype=float)
    by_chance = people.var() + judge.var() + (people.mean() - judge.mean()) ** 2
    return float(1 - np.mean((people - judge) ** 2) / by_chance) if by_chance else 0.0


def corrected_interval(
    judged: ArrayLike,
    sample_judged: ArrayLike,
    sample_human: ArrayLike,
    alpha: float = 0.025,
    weights: ArrayLike | None = None,
) -> Interval:
    """The mean score that people would give, by prediction-powered inference.

    `judged` is the judge's score of every output. The samples are the judge's and people's scores of a random subset.
    `weights` are the inverse of each one's chance of being in it, if those differ.
    """
    everything, judge, human = (np.asarray(each, dtype=float) for each in (judged, sample_judged, sample_human))
    alone = bounded_interval(human, alpha, weights=weights)
    if human.size < 2 or human.size >= everything.size:
        return alone
    # The judge counts as far as it predicts the labels, so a poor one leaves them as they are.
    centred = judge - judge.mean()
    trust = float(np.clip(centred @ human / (centred @ centred + 1), 0, 1))
    residual = bounded_interval(human - trust * judge, alpha, lowest=-trust, weights=weights)
    mean = min(max(residual.mean + trust * float(everything.mean()), 0.0), 1.0)
    labelled = human.size / everything.size

    def combined(of_outputs: float, of_residual: float) -> float:
        """Two independent errors: which outputs there are, and which of them were labelled."""
        return math.sqrt(labelled * of_outputs**2 + (1 - labelled) * of_residual**2)

    return Interval(
        mean,
        combined(alone.stderr, residual.stderr),
        max(mean - combined(alone.mean - alone.low, residual.mean - residual.low), 0.0),
        min(mean + combined(alone.high - alone.mean, residual.high - residual.mean), 1.0),
    )
