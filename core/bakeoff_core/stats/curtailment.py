"""When a gate looks, and at which levels, so that it can stop once the whole dataset's verdict is nearly certain."""

import math
from statistics import NormalDist

FIRST_LOOK = 16
MOST_LOOKS = 20
# These two are set together, so that the false passes which the strict level adds are no more than those which the
# loose level removes. Change neither alone.
_CAUTION = 50
_LOOSE_DOUBT = 0.5


def look_sizes(units: int) -> list[int]:
    """Smallest first. Each is a quarter more than the one before, and the last is all of the units."""
    sizes = [units]
    while len(sizes) < MOST_LOOKS and (size := (4 * sizes[-1] + 4) // 5) >= FIRST_LOOK:
        sizes.append(size)
    return sizes[::-1]


def look_levels(share: float, alpha: float) -> tuple[float, float]:
    """The strict and the loose level of a look that has seen this share of the units.

    Given the z-score of the first units, that of all units is about normal, with mean z / √share and variance
    (1 - share) / share. At the strict level the whole dataset almost surely agrees. A rule that is undecided even at
    the loose level is unlikely to be decided.
    """
    if share == 1:
        return alpha, alpha
    normal = NormalDist()
    centre = normal.inv_cdf(alpha) * math.sqrt(share)
    doubt = normal.inv_cdf(min(alpha, 0.05) / _CAUTION) * math.sqrt(1 - share)
    return normal.cdf(centre + doubt), normal.cdf(centre - doubt * _LOOSE_DOUBT)
