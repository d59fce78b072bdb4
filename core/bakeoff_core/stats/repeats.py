"""Unbiased per-case estimates of what k tries would give, from a case's repeats. NaN with fewer than k attempts."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def pass_all_k(successes: ArrayLike, attempts: ArrayLike, k: int) -> NDArray[np.float64]:
    """pass^k: the chance that all of k tries succeed, C(successes, k) / C(attempts, k)."""
    successes, attempts = np.broadcast_arrays(successes, attempts)
    chance = np.where(attempts >= k, 1.0, np.nan)
    for drawn in range(k):
        chance *= np.maximum(successes - drawn, 0) / np.maximum(attempts - drawn, 1)
    return chance


def pass_at_k(successes: ArrayLike, attempts: ArrayLike, k: int) -> NDArray[np.float64]:
    """pass@k: the chance that at least one of k tries succeeds."""
    return 1 - pass_all_k(np.subtract(attempts, successes), attempts, k)
