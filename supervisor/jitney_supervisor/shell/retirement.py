"""Forgetting the apps that have been away for longer than the retention, or that an operator has retired."""

import structlog

from jitney_core.process import clock
from jitney_core.process.upkeep import repeat
from jitney_core.settings import Settings
from jitney_core.tasks.repository import TaskRepository, manifests
from jitney_supervisor.decisions.interface import AppsRetired
from jitney_supervisor.shell.driver import Driver
from jitney_supervisor.shell.presence_reader import PresenceReader

_log = structlog.get_logger()

_NOTE_SECONDS = 60.0
_RETURN_SECONDS = 600.0
"""When a whole crew starts after a long stop, its apps have this long to come back."""


class Retirement:
    def __init__(self, driver: Driver, tasks: TaskRepository, presence: PresenceReader, settings: Settings) -> None:
        self._driver = driver
        self._store = tasks.store
        self._owned = tasks.writer.owned
        self._presence = presence
        self._settings = settings
        self._started_at = clock.monotonic()
        self._stamp: bytes | None = None

    async def keep_following(self) -> None:
        """Any process may retire an app, and every supervisor must then forget it."""
        await repeat(self._settings.lease_seconds / 5, self._follow)

    async def keep_retiring(self) -> None:
        seconds = max(self._settings.lease_seconds, min(_NOTE_SECONDS, self._settings.retention_seconds / 4))
        await repeat(seconds, self._retire, after_seconds=self._settings.lease_seconds)

    async def _follow(self) -> None:
        if (stamp := await manifests.retirement_stamp(self._store)) != self._stamp:
            self._driver.submit(AppsRetired(kept=set(await manifests.read_packed_manifests(self._store))))
            self._stamp = stamp

    async def _retire(self) -> None:
        present, self._presence.apps = self._presence.apps, set()
        if 0 not in self._owned or self._presence.is_cut_off():
            return
        now, retention_seconds = clock.now(), self._settings.retention_seconds
        last_seen = await manifests.note_present(self._store, present, now)
        away = sorted(app for app, at in last_seen.items() if now - at > retention_seconds)
        if away and clock.monotonic() - self._started_at > min(_RETURN_SECONDS, retention_seconds):
            await manifests.forget_apps(self._store, away)
            _log.warning("retired the apps that had been away for longer than the retention", apps=away)
