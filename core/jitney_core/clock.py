"""The time of day. An event loop that has its own, such as the simulator's, is asked first."""

import asyncio
import time
from datetime import timedelta

Duration = float | timedelta


def now() -> float:
    """Seconds since 1970."""
    return float(getattr(asyncio.get_running_loop(), "wall_time", time.time)())


def seconds(duration: Duration) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else float(duration)
