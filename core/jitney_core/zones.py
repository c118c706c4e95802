"""Time zones, which decide what day a sender means by "today"."""

from datetime import date, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from jitney_core.errors import InputError, shorten


def check_zone(zone: str) -> None:
    if zone != "UTC" and zone not in _names():
        raise InputError(f"There is no time zone {shorten(zone, 80)!r}. Give a name such as 'Europe/Berlin' or 'UTC'.")


def day_in(zone: str, at: float) -> date:
    return datetime.fromtimestamp(at, ZoneInfo(zone)).date()


@cache
def _names() -> set[str]:
    # Some systems list their own zone as "localtime", which would mean another on the supervisor's machine.
    return available_timezones() - {"localtime"}
