"""How long a `sleep` step sleeps, from the JSON value that its plan gives."""

from contextlib import suppress
from datetime import datetime, timedelta

import msgspec

from jitney_core.errors import InputError, shorten
from jitney_core.values import Json

LONGEST_SECONDS = 10**9
_LAST_YEAR = 9_000


def moment_or_seconds(value: Json) -> tuple[float | None, float | None]:
    """Seconds since 1970 for a date and time, or else a number of seconds. A timedelta is text such as "P3D"."""
    seconds = value
    if isinstance(value, str):
        with suppress(msgspec.ValidationError):
            return timestamp_of(msgspec.convert(value, datetime)), None
        with suppress(msgspec.ValidationError):
            seconds = msgspec.convert(value, timedelta).total_seconds()
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds <= LONGEST_SECONDS:
        raise InputError(
            f"It cannot sleep for {shorten(repr(value), 80)}. Give seconds from 0 to {LONGEST_SECONDS:,}, a duration "
            "such as 'P3D', or a time such as '2030-01-31T09:00:00Z'."
        )
    return None, float(seconds)


def timestamp_of(moment: datetime) -> float:
    if moment.utcoffset() is None:
        raise InputError(f"The time {moment} has no time zone, and machines may differ in theirs. Give it one.")
    if moment.year > _LAST_YEAR:
        raise InputError(f"The time {moment} is past the year {_LAST_YEAR}.")
    return max(moment.timestamp(), 0.0)
