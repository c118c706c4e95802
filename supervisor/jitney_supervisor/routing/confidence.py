"""From scores to the chance that the best one is right: that the text fits some playbook, and then that it is this one.

The two are kept apart, because a close second is a sign against the first playbook, and hardly against the text.

A catalogue of a few examples cannot calibrate itself, and has no examples of what to refuse. So the same logistic
curves serve all. `make bench-routing ARGS=--calibrate` fits them on hundreds of catalogues, of one playbook upwards.
"""

import math
from enum import Enum, auto
from typing import NamedTuple


class Curves(NamedTuple):
    fit: tuple[float, ...]
    """The weights of `Evidence.of_fit`."""
    lead: tuple[float, ...]
    """The weights of `Evidence.of_lead`."""


class Basis(Enum):
    """What the scores rest on. Each has its own curves."""

    SPELLING = auto()
    """There is no model, or it cannot read the examples."""
    ONE_MODEL = auto()
    TWO_MODELS = auto()
    MULTILINGUAL = auto()
    UNSPACED = auto()
    """The multilingual model, with a larger share for spelling."""


CURVES = {
    Basis.SPELLING: Curves(fit=(-6.43, 21.91, 1.92, 2.38, 0.0, -2.24, 0.3, 1.06), lead=(0.55, 16.81, -0.41, 0.46)),
    Basis.ONE_MODEL: Curves(fit=(-5.25, 17.24, 4.59, 1.48, 4.0, -2.13, 0.06, 0.0), lead=(0.0, 16.35, -0.17, 0.0)),
    Basis.TWO_MODELS: Curves(fit=(-7.56, 17.34, 3.13, 1.88, 6.1, -2.22, 0.34, 0.0), lead=(0.72, 15.5, -0.29, 0.0)),
    Basis.MULTILINGUAL: Curves(
        fit=(-5.54, 16.34, 1.16, 3.21, 3.43, -1.96, -0.05, -2.46), lead=(0.13, 14.57, -0.18, -0.22)
    ),
    Basis.UNSPACED: Curves(fit=(-3.72, 26.16, -3.05, 5.15, -2.31, -3.1, 0.61, -3.72), lead=(0.71, 17.78, -0.59, 0.71)),
}

_USUAL_MINIMUM = 0.25
# With one or two playbooks, a request on a neighbouring subject has no rival playbook to go to, and such requests are
# many. These minimums, for one playbook and for two, each refuse about 4% of real requests.
_MINIMUMS_AMONG_FEW = {
    Basis.SPELLING: (0.5, 0.62),
    Basis.ONE_MODEL: (0.66, 0.72),
    Basis.TWO_MODELS: (0.66, 0.72),
    Basis.MULTILINGUAL: (0.6, 0.65),
    Basis.UNSPACED: (0.3, 0.42),
}
_FEWEST_EXAMPLES = 4
"""Three and the playbook's name. Fewer show too little of its range for a higher minimum to be safe."""

# The curves were fitted on no larger catalogues, so higher counts are capped at these.
_MOST_EXAMPLES = 10
_MOST_PLAYBOOKS = 150


class Evidence(NamedTuple):
    basis: Basis
    best: float
    second: float
    """Neither score is below 0."""
    closeness: float
    """The cosine to the mean of the best playbook's examples. It is 0 if the basis is spelling."""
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
            self.closeness,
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
        curves = CURVES[self.basis]
        return _chance(curves.fit, self.of_fit) * _chance(curves.lead, self.of_lead)

    @property
    def usual_minimum(self) -> float:
        """The confidence below which a text is refused, unless the settings give one."""
        is_rough = self.examples < _FEWEST_EXAMPLES or (self.basis is Basis.SPELLING and not self.unspaced)
        among_few = _MINIMUMS_AMONG_FEW[self.basis]
        return _USUAL_MINIMUM if is_rough or self.playbooks > len(among_few) else among_few[self.playbooks - 1]


def _chance(weights: tuple[float, ...], terms: tuple[float, ...]) -> float:
    return 1 / (1 + math.exp(-sum(weight * term for weight, term in zip(weights, terms, strict=True))))
