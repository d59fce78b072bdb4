"""The trade-offs that nothing beats."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray


def pareto_front(gains: NDArray[np.float64]) -> Iterator[NDArray[np.intp]]:
    """The rows that no other beats, where more is better in every column. Equal rows come together."""
    left = np.lexsort(-gains.T)
    while len(left):
        rest, first = gains[left], gains[left[0]]
        yield left[(rest == first).all(axis=1)]
        left = left[(rest > first).any(axis=1)]
