"""From scores to the chance that the best one is right.

A catalogue of a few examples cannot calibrate itself, and has no examples of what to refuse. So one logistic curve
serves all catalogues. `make bench-routing ARGS=--calibrate` fits it on hundreds of them, from one playbook upwards.
"""

import math

WEIGHTS = (18.4, -8.7, -1.2)
BIAS = -5.2

_MOST_EXAMPLES = 10  # The fit saw no larger playbook.


def confidence(best: float, second: float, *, examples: int) -> float:
    """`examples` is how many texts the best playbook learned from."""
    terms = zip(WEIGHTS, evidence(best, second, examples=examples), strict=True)
    return 1 / (1 + math.exp(-BIAS - sum(weight * term for weight, term in terms)))


def evidence(best: float, second: float, *, examples: int) -> tuple[float, float, float]:
    """More examples raise a playbook's score for any text at all, so the same score then proves less."""
    return math.sqrt(max(best, 0)), max(second, 0), math.log(min(examples, _MOST_EXAMPLES))
