"""Where a schedule stands, and the tasks that it starts. It is kept by the home partition of its runs' key."""

import hashlib
from datetime import UTC, datetime

from msgspec import Struct, field

from jitney_core import limits
from jitney_core.plans.schedule import CatchUp, Overlap, Schedule
from jitney_core.tasks.requests import OnBusy, Request
from jitney_core.wire.partitioning import partition_of

_KEY_PREFIX = "schedule:"
_STEM_CHARACTERS = limits.NAME_CHARACTERS - 50  # The rest is for the time, and for the suffix of a retry.
_ON_BUSY: dict[Overlap, OnBusy] = {"skip": "refuse", "queue": "queue", "replace": "replace", "allow": "queue"}


class SkippedRun(Struct):
    at: float
    task_id: str
    """The id that the run has, or would have had. It holds the run's time."""
    reason: str


class ScheduleStatus(Struct, kw_only=True):
    name: str
    """Its playbook's full name, as in `shop.morning_report`."""
    cron: str
    zone: str
    tenant: str
    overlap: Overlap
    catch_up: CatchUp
    next_at: float | None
    paused: bool = False
    changed_by: str = ""
    """Who last paused or resumed it."""
    last_run: str = ""
    """The id of the latest task that it submitted."""
    skipped: int = 0
    last_skipped: list[SkippedRun] = field(default_factory=list)
    """The latest few, oldest first."""


class StoredSchedule(Struct, omit_defaults=True):
    schedule: Schedule
    """Its parameters may be secret, so only the status is shown to people."""
    status: ScheduleStatus
    behind: bool = False
    """When its latest time was handled, the next had passed too."""
    removed: bool = False
    """No app declares it any more. It is kept so that a paused schedule that comes back is still paused."""

    def request(self, *, catching_up: bool = False) -> Request:
        """Runs that make up for an outage all come at once. They wait for each other, or only one would be made."""
        schedule, name = self.schedule, self.status.name
        return Request(
            playbook=name,
            parameters=schedule.parameters,
            tenant=schedule.tenant,
            zone=self.status.zone,
            labels={"schedule": name[: limits.NAME_CHARACTERS]},
            key="" if schedule.overlap == "allow" else schedule_key(name),
            on_busy="queue" if catching_up else _ON_BUSY[schedule.overlap],
        )


def schedule_key(name: str) -> str:
    return _KEY_PREFIX + _stem(name)


def schedule_home(name: str, partitions: int) -> int:
    return partition_of(schedule_key(name), partitions)


def run_id(name: str, at: float) -> str:
    """Whichever supervisor starts the run for this time, it is the same task."""
    return f"{_stem(name)}@{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"


def triggered_run_id(name: str, token: str) -> str:
    return f"{_stem(name)}@manual-{token[:12]}"


def _stem(name: str) -> str:
    if len(name) <= _STEM_CHARACTERS:
        return name
    return f"{name[: _STEM_CHARACTERS - 17]}~{hashlib.blake2b(name.encode(), digest_size=8).hexdigest()}"
