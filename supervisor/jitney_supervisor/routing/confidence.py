"""From scores to the chance that the best one is right: that the text fits some playbook, and then that it is this one.

The two are kept apart, because a close second is a sign against the first playbook, and hardly against the text.

A catalogue of a few examples cannot calibrate itself, and has no examples of what to refuse. So the same logistic
curves serve all. `make bench-routing ARGS=--calibrate` fits them on hundreds of catalogues, of one playbook upwards.
"""

import math
from typing import NamedTuple


class Curves(NamedTuple):
    fit: tuple[float, ...]
    """The weights of `Evidence.of_fit`."""
    lead: tuple[float, ...]
    """The weights of `Evidence.of_lead`."""


BY_MEANING = Curves(fit=(-5.25, 17.24, 4.59, 1.48, 4.0, -2.13, 0.06, 0.0), lead=(0.0, 16.35, -0.17, 0.0))
BY_SPELLING = Curves(fit=(-6.43, 21.91, 1.92, 2.38, 0.0, -2.24, 0.3, 1.06), lead=(0.55, 16.81, -0.41, 0.46))
"""For evidence without a closeness."""

# The curves were fitted on no larger catalogues, so higher counts are capped at these.
_MOST_EXAMPLES = 10
_MOST_PLAYBOOKS = 150


class Evidence(NamedTuple):
    best: float
    second: float
    """Neither score is below 0."""
    closeness: float | None
    """The cosine to the mean of the best playbook's examples. None if the model is absent or cannot read them."""
    examples: int
    """Of the best playbook. More of them raise its score for any text at all, so the same score then proves less."""
    playbooks: int
    """The more there are, the fewer texts belong to none."""
    unspaced: bool
    """Texts share Chinese characters by chance far less often than letters, so the same score then proves more."""

    @property
    def of_fit(self) -> tuple[float, ...]:
        return (
            1.0,
            math.sqrt(self.best),
            self.second,
            self.second * self._breadth,  # Among many playbooks, similar ones split a text's score.
            self.closeness or 0.0,
            math.log(min(self.examples, _MOST_EXAMPLES)),
            self._breadth,
            self.unspaced,
        )

    @property
    def of_lead(self) -> tuple[float, ...]:
        return 1.0, math.sqrt(self.best) - math.sqrt(self.second), self._breadth, self.unspaced

    @property
    def _breadth(self) -> float:
        return math.log(min(self.playbooks, _MOST_PLAYBOOKS))

    @property
    def confidence(self) -> float:
        curves = BY_SPELLING if self.closeness is None else BY_MEANING
        return _chance(curves.fit, self.of_fit) * _chance(curves.lead, self.of_lead)


def _chance(weights: tuple[float, ...], terms: tuple[float, ...]) -> float:
    return 1 / (1 + math.exp(-sum(weight * term for weight, term in zip(weights, terms, strict=True))))
