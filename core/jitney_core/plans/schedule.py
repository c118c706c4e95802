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
        start = datetime.fromtimestamp(at - 60, ZoneInfo(self.zone or default_zone))
        seconds = sorted(CronSim(self.cron, start).seconds)
        # With six fields, cronsim would run a daily time twice when the clocks go back, and miss it when they go
        # forward. So it is asked only for the minutes, from the present one on.
        minutes = CronSim(" ".join(self.cron.split()[-5:]), start)
        times = (minute.timestamp() + second for minute in minutes for second in seconds)
        return next((time for time in times if time > at), None)
