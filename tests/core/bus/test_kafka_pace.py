import pytest

from jitney_core.bus.kafka.pace import Pace
from jitney_core.process import clock


@pytest.mark.parametrize(
    ("lease_seconds", "offered", "size", "made"),
    [(5, 10, 200, 10), (5, 1_000, 200, 20), (1, 1_000, 200, 100), (600, 1_000, 200, 20), (5, 200, 100_000, 200)],
)
def test_only_frequent_small_fetches_are_spaced_out(monkeypatch, lease_seconds, offered, size, made):
    """`offered` and `made` are fetches a second."""
    now, pauses, pace = 0.0, [], Pace(lease_seconds)
    monkeypatch.setattr(clock, "monotonic", lambda: now)
    while now < 100:
        pauses.append(pace.pause_after(size))
        now += max(pauses[-1], 1 / offered)
    assert len(pauses) / now == pytest.approx(made, rel=0.05)
    assert not any(pauses[:40]) and max(pauses) < 0.051
