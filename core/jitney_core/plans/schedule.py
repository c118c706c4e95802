"""When a playbook runs by itself."""

from datetime import datetime
from typing import Any, Literal
from zoneinfo import ZoneInfo

from cronsim import CronSim
from msgspec import Struct, field

Overlap = Literal["skip", "queue", "replace", "allow"]
CatchUp = Literal["latest", "all", "none"]


class Schedule(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Give it to `@app.playbook(schedule=...)`. Each time that `cron` names gets at most one run."""

    cron: str
    """Minute, hour, day, month and weekday. With six fields, the first is the second."""
    zone: str = ""
    """The time zone of `cron`. If it is empty, the setting `zone` stands in."""
    parameters: dict[str, Any] = field(default_factory=dict)
    tenant: str = ""
    overlap: Overlap = "skip"
    """What a run does while an earlier one is open: end as refused, wait for it, cancel it, or run beside it."""
    catch_up: CatchUp = "latest"
    """Which of the times that passed during an outage are run afterwards."""

    def time_after(self, at: float, default_zone: str) -> float | None:
        """None if no such time is left."""
        times = CronSim(self.cron, datetime.fromtimestamp(at, ZoneInfo(self.zone or default_zone)))
        # During an hour that is repeated, cronsim may first give a time from the first pass through it.
        return next((time.timestamp() for time in times if time.timestamp() > at), None)
