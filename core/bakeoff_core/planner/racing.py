"""Racing: spend evaluations only on the Trials that could still win. docs/statistics.md explains the rule.

Scores are in 0..1. A pause is final only once the leader has finished, so a wrong leader delays a Trial and no more.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bakeoff_core.analysis.layout import Floats

FIRST_RUNG = 8
SHORTEST_STEP = 4
GROWTH = 1.25
CONFIDENCE = 0.985
DOUBT = 0.5  # added to every sum of squares, so that a few equal scores do not pass for certainty


class Entrant(Struct, frozen=True):
    scores: Floats  # on the first units of the shared order; NaN where one is missing
    busy: bool = False  # more scores are on the way
    finishes: bool = False  # runs to the end whatever the race says


class RaceStep(Struct, frozen=True):
    advance: dict[int, int]  # entrant index -> new target in units; the leader first, and then by upper bound
    estimates: list[float]  # of each mean over all units; NaN with no scores


def first_rung(total: int) -> int:
    return min(FIRST_RUNG, total)


def race(entrants: Sequence[Entrant], total: int, tolerance: float) -> RaceStep:
    """Advance the leader and whoever could still beat it by more than `tolerance`. The others pause."""
    estimates = np.full(len(entrants), np.nan)
    leads = np.full(len(entrants), np.inf)
    if scored := [index for index, entrant in enumerate(entrants) if not np.isnan(entrant.scores).all()]:
        field = _Field([entrants[index].scores for index in scored], total)
        estimates[scored], leads[scored] = field.against(field.leader(), tolerance)
    advance = {
        index: _next_rung(len(entrant.scores), total)
        for index in np.argsort(-leads, kind="stable")[: (leads > 0).sum()].tolist()
        if len((entrant := entrants[index]).scores) < total and not (entrant.busy or entrant.finishes)
    }
    return RaceStep(advance, estimates.tolist())


def _next_rung(done: int, total: int) -> int:
    return min(max(FIRST_RUNG, done + SHORTEST_STEP, math.ceil(done * GROWTH)), total)


class _Field:
    """Every entrant's scores laid end to end, so that the work grows with the scores that exist."""

    def __init__(self, rows: Sequence[Floats], total: int) -> None:
        from scipy.special import stdtrit

        self.total = total
        self.lengths = np.array([len(row) for row in rows])
        self.starts = self.lengths.cumsum() - self.lengths
        scores = np.concatenate(rows, dtype=float)
        self.present = ~np.isnan(scores)
        self.counts = self._sums(self.present)
        self.means = self._sums(np.where(self.present, scores, 0)) / self.counts
        self.centred = np.where(self.present, scores - self.means.repeat(self.lengths), 0)
        self.squares = self._sums(self.centred**2)
        self.t = stdtrit(np.maximum(self.counts - 1, 1), CONFIDENCE)

    def leader(self) -> int:
        """The best mean less half its margin: all of it would favour the fast, and none of it the lucky."""
        return int(np.argmax(self.means - self.t / 2 * np.sqrt(self._variance_of_mean(self.squares))))

    def against(self, leader: int, tolerance: float) -> tuple[Floats, Floats]:
        """Each entrant's estimated mean over all units, and by how much it could beat the leader past `tolerance`."""
        start, length, best = self.starts[leader], self.lengths[leader], self.means[leader]
        ease = np.zeros(self.lengths.max())  # of each unit, as the leader found it
        ease[:length] = self.centred[start : start + length]

        # Regressing on the leader takes out the luck of an easy or a hard prefix, and the noise that both share.
        x = np.concatenate([ease[:n] for n in self.lengths]) * self.present
        luck = self._sums(x) / self.counts
        sxx, sxy = self._sums(x * x) - self.counts * luck**2, self._sums(x * self.centred)
        slope = np.clip((sxy + DOUBT) / (sxx + 2 * DOUBT), 0, 1)
        estimates = np.clip(self.means - slope * luck, 0, 1)

        unseen = 1 / np.maximum(self.lengths, length) - 1 / self.total
        variance = self._variance_of_mean(self.squares - 2 * slope * sxy + slope**2 * sxx)
        variance += (1 - slope) ** 2 * self.squares[leader] / self.counts[leader] * unseen

        # Bounded scores vary less near 0 and 1, and what counts is how they would vary if the entrant were the better
        # one. The variance two thirds of the way there makes the test agree with a likelihood ratio.
        goal = best + tolerance
        variance *= self._room(estimates + (min(goal, 1) - estimates) * 2 / 3) / self._room(self.means)

        leads = estimates + self.t * np.sqrt(variance) - goal
        leads[leader] = np.inf
        return estimates, leads

    def _sums(self, values: NDArray[np.generic]) -> Floats:
        return np.add.reduceat(values, self.starts, dtype=float)

    def _variance_of_mean(self, squares: Floats) -> Floats:
        """As an estimate of the mean of these `total` units, so it is 0 for an entrant that has seen them all."""
        remaining: Floats = np.maximum(1 - self.lengths / self.total, 0)
        return (squares + DOUBT) / self.counts**2 * remaining

    def _room(self, means: Floats) -> Floats:
        """The largest variance that scores with these means can have, kept clear of 0."""
        smoothed = (means * self.counts + DOUBT) / (self.counts + 2 * DOUBT)
        return smoothed * (1 - smoothed)
