"""Times of day that processes share through the store, each followed on this process's steady clock.

The wall clock is read only when a time is first seen, so a step after that changes nothing. Even then it is not simply
believed: a time that was not there at the last look has been set since, which limits how soon it can be due.
"""

import math
from collections.abc import Iterable

from jitney_core.process import clock


class Countdowns:
    def __init__(self, shortest_seconds: float = 0.0, longest_seconds: float = math.inf) -> None:
        """Whoever stores a time sets it between these lengths ahead."""
        self.shortest_seconds = shortest_seconds
        self.longest_seconds = longest_seconds
        self._ends: dict[float, float] = {}
        self._last_look: tuple[float, float] | None = None
        """By the wall clock and by the steady one."""

    def see(self, times: Iterable[float]) -> None:
        """These are all the times that the store now holds."""
        self._ends = {at: self.end_of(at) for at in times}
        self._last_look = clock.now(), clock.steady()

    def start(self, seconds: float) -> float:
        """The time of day to store for something that is due after so long."""
        at = clock.now() + seconds
        self._ends[at] = clock.steady() + seconds
        return at

    def seconds_until(self, at: float) -> float:
        return self.end_of(at) - clock.steady()

    def end_of(self, at: float) -> float:
        """When a stored time comes, by `clock.steady`."""
        now = clock.steady()
        if at not in self._ends:
            left = at - clock.now()
            if self._last_look:
                wall, steady = self._last_look
                passed = now - steady
                left = max(left, min(at - wall - passed, self.shortest_seconds))  # In case this clock has stepped.
                if left < self.shortest_seconds - passed:  # The clocks disagree, so it may have been set just now.
                    left = self.shortest_seconds
            self._ends[at] = now + left
        self._ends[at] = min(self._ends[at], now + self.longest_seconds)
        return self._ends[at]
