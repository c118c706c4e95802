"""Fetching a large fleet's heartbeats many at a time. A fetch costs its reader far more than a heartbeat does."""

from jitney_core.process import clock

_FETCHES_PER_LEASE = 100
_LONGEST_PAUSE_SECONDS = 0.05
_FETCHES_SAVED = 50
"""Unused ones are saved up, so that neither a small crew nor the burst with which it starts is ever kept waiting."""
_FULL_FETCH_BYTES = 64 * 1_024
"""A fetch is limited in bytes, so a reader that paused after one this large could fall behind."""


class Pace:
    def __init__(self, lease_seconds: float) -> None:
        self._interval_seconds = min(lease_seconds / _FETCHES_PER_LEASE, _LONGEST_PAUSE_SECONDS)
        self._due = float("-inf")

    def pause_after(self, fetched_bytes: int) -> float:
        """The seconds to wait before the next fetch."""
        if fetched_bytes >= _FULL_FETCH_BYTES:
            return 0.0
        now = clock.monotonic()
        self._due = max(self._due, now - _FETCHES_SAVED * self._interval_seconds) + self._interval_seconds
        return max(0.0, self._due - now)
