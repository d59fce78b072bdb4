"""Racing: spend evaluations only on the Trials that could still win."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FIRST_RUNG = 16
GROWTH = 1.25
CONFIDENCE = 0.985


@dataclass(frozen=True)
class Entrant:
    scores: NDArray[np.float64]  # on the first units of the shared order; NaN where one is missing
    busy: bool = False  # more scores are on the way
    finishes: bool = False  # runs to the end whatever the race says


@dataclass(frozen=True)
class Standing:
    advance: dict[int, int]  # entrant index -> new target in units
    estimates: list[float]  # of each mean over all units; NaN with no scores


def first_rung(total: int) -> int:
    return min(FIRST_RUNG, total)


def race(entrants: Sequence[Entrant], total: int, tolerance: float) -> Standing:
    from scipy.special import stdtrit

    means = [float(np.nanmean(e.scores)) if np.isfinite(e.scores).any() else math.nan for e in entrants]
    scored = [index for index, mean in enumerate(means) if not math.isnan(mean)]
    leader = max(scored, key=lambda index: (len(entrants[index].scores), means[index]), default=-1)
    advance, estimates = {}, list(means)
    for index, entrant in enumerate(entrants):
        upside = math.inf
        if index != leader and index in scored:
            lead = np.nan_to_num(entrants[leader].scores, nan=means[leader])
            seen = np.flatnonzero(np.isfinite(entrant.scores))
            x, y, n = lead[seen], entrant.scores[seen], len(seen)
            dx, dy = x - x.mean(), y - y.mean()
            b = np.clip((dx @ dy + 0.5) / (dx @ dx + 1), 0, 1)
            r = (np.square(dy - b * dx).sum() + 0.5) / n
            estimates[index] = float(y.mean() + b * (means[leader] - x.mean()))
            variance = r * (1 / n - 1 / total) + (1 - b) ** 2 * lead.var() * (1 / len(lead) - 1 / total)
            upside = estimates[index] - means[leader] + stdtrit(max(n - 1, 1), CONFIDENCE) * math.sqrt(variance)
        done = len(entrant.scores)
        if upside > tolerance and done < total and not entrant.busy and not entrant.finishes:
            advance[index] = min(total, max(FIRST_RUNG, int(done * GROWTH)))
    return Standing(advance, estimates)
