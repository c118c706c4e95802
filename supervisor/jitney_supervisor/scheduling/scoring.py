"""score = Σ min(wanted, level) × (1 − load / capacity) × success rate × latency factor

The last two come from an agent's recent steps of the same skills. They are 1 for a newcomer, and drift back to 1
while an agent gets no work, so that a bad minute is not held against it for ever.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from jitney_core.plans.model import Skill

_SMOOTHING = 0.2
_HALF_LIFE_SECONDS = 60.0
_NOISE_SECONDS = 0.25
"""Steps quicker than this differ by the bus's jitter more than by their agents."""


def skill_fit(wanted: Iterable[tuple[str, Skill]], levels: Mapping[str, float]) -> float | None:
    """None if the agent does not qualify."""
    fit = 0.0
    for name, skill in wanted:
        if name not in levels or levels[name] < skill.min:
            return None
        fit += min(skill.want, levels[name])
    return fit


def load_factor(load: int, capacity: int) -> float:
    """A supervisor may use its share of an agent that others have filled, so this stays above 0."""
    return max(1 - load / capacity, 0.01)


@dataclass(slots=True)
class UsualTime:
    """How long steps of some skills usually take, over all agents."""

    seconds: float | None = None

    def observe(self, seconds: float) -> None:
        self.seconds = _smoothed(self.seconds, seconds)


@dataclass(slots=True)
class TrackRecord:
    """One agent's record at some skills."""

    usual: UsualTime
    success: float = 1.0
    latency: float = 1.0
    _success_rate: float = 1.0
    _seconds: float | None = None
    _observed_at: float | None = None

    def observe(self, succeeded: bool, seconds: float, now: float) -> None:
        self.refresh(now)
        self._success_rate = _smoothed(self.success, float(succeeded))
        if succeeded:  # Failing fast is no merit.
            self._seconds = _smoothed(self._seconds, seconds)
            self.usual.observe(seconds)
        self._observed_at = now
        self.refresh(now)

    def refresh(self, now: float) -> None:
        if self._observed_at is None:
            return
        weight = 0.5 ** (max(0.0, now - self._observed_at) / _HALF_LIFE_SECONDS)
        self.success = 1 + (self._success_rate - 1) * weight
        if self._seconds is not None and self.usual.seconds is not None:
            own, usual = max(self._seconds, _NOISE_SECONDS), max(self.usual.seconds, _NOISE_SECONDS)
            self.latency = 1 + (2 * usual / (usual + own) - 1) * weight


def _smoothed(average: float | None, value: float) -> float:
    return value if average is None else average + _SMOOTHING * (value - average)
