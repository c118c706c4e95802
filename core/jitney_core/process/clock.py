"""The time of day, and the clock for durations. An event loop may have its own of each, as the simulator's does."""

import asyncio
import time
from datetime import date, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from jitney_core.errors import InputError, shorten

Duration = float | timedelta


def now() -> float:
    """Seconds since 1970, for times that are stored or shown. It may step in either direction."""
    return float(getattr(asyncio.get_running_loop(), "wall_time", time.time)())


def monotonic() -> float:
    """For durations, such as leases and pauses. It never steps, and means nothing to another process."""
    return asyncio.get_running_loop().time()


def steady() -> float:
    """As `monotonic`, for the delays of tasks and tools. It also counts the time that a test has skipped."""
    loop = asyncio.get_running_loop()
    return loop.time() + float(getattr(loop, "skipped_seconds", 0.0))


def seconds(duration: Duration) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else float(duration)


def check_zone(zone: str) -> None:
    if zone != "UTC" and zone not in _names():
        raise InputError(f"There is no time zone {shorten(zone, 80)!r}. Give a name such as 'Europe/Berlin' or 'UTC'.")


def day_in(zone: str, at: float) -> date:
    return datetime.fromtimestamp(at, ZoneInfo(zone)).date()


@cache
def _names() -> set[str]:
    # Some systems list their own zone as "localtime", which would mean another on the supervisor's machine.
    return available_timezones() - {"localtime"}
