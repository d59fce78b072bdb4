"""How `search.trials` becomes each library's own settings."""

import math

MINIBATCH = 25
MOST_EXAMPLES = 4


def copro_shape(trials: int, texts: int) -> tuple[int, int]:
    """Breadth and depth. With several texts, each round tries all the earlier candidates again."""
    depth = 3 if trials >= 9 * texts**2 else 2
    rounds = depth if texts == 1 else texts * depth * (depth + 1) // 2
    return max(math.ceil(trials / rounds), 2), depth


def mipro_candidates(trials: int) -> int:
    """Instructions for each text, and sets of examples. MIPROv2 wants about one and a half steps for each."""
    return min(max(trials // 2, 3), 18)
