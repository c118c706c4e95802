"""From scores to the chance that the best one is right.

A catalogue of a few examples cannot calibrate itself, and has no examples of what to refuse. So the same logistic
curves serve all. `make bench-routing ARGS=--calibrate` fits them on hundreds of catalogues, of one playbook upwards.
"""

import math
from typing import NamedTuple

BY_MEANING = (-5.87, 17.2, -13.97, 1.38, -0.91, 0.28)
BY_SPELLING = (-5.43, 18.67, -8.94, 0.0, -1.06, 0.01)
"""The weights of `Evidence.terms`, with and without a closeness."""

# The fit saw nothing larger.
_MOST_EXAMPLES = 10
_MOST_PLAYBOOKS = 150


class Evidence(NamedTuple):
    best: float
    second: float
    closeness: float | None
    """The cosine to the mean of the best playbook's examples. None if the model is absent or cannot read them."""
    examples: int
    """Of the best playbook. More of them raise its score for any text at all, so the same score then proves less."""
    playbooks: int
    """The more there are, the fewer texts belong to none."""

    @property
    def terms(self) -> tuple[float, ...]:
        return (
            1.0,
            math.sqrt(max(self.best, 0)),
            max(self.second, 0),
            self.closeness or 0.0,
            math.log(min(self.examples, _MOST_EXAMPLES)),
            math.log(min(self.playbooks, _MOST_PLAYBOOKS)),
        )

    @property
    def confidence(self) -> float:
        weights = BY_SPELLING if self.closeness is None else BY_MEANING
        return 1 / (1 + math.exp(-sum(weight * term for weight, term in zip(weights, self.terms, strict=True))))
