"""From scores to the chance that the best one is right."""

import math


def confidence(best: float, second: float, *, examples: int, spelling_share: float) -> float:
    return 1 / (1 + math.exp(-(12 * best - 6 * max(second, 0) - 2.2)))
