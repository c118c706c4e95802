"""When finished tasks, dead letters, large values and files leave the store.

That is normally between two of the loop's batches. But a full store refuses the loop's commit and still takes
deletions, so expiry goes on beside a loop that is held up. It then makes the room that the commit waits for.
"""

import asyncio
from functools import partial

from jitney_core.process import clock
from jitney_core.process.upkeep import repeat, retry_until_reachable
from jitney_core.services.blobs import StoredChunks
from jitney_core.services.file_store import StoredFiles
from jitney_core.settings import Settings
from jitney_core.tasks.repository import TaskRepository
from jitney_supervisor.shell.driver import Driver

_EXPIRY_SECONDS = 30.0


class Expiry:
    def __init__(self, driver: Driver, repository: TaskRepository, settings: Settings) -> None:
        self._driver = driver
        self._writer = repository.writer
        self._chunks = StoredChunks(repository.store)
        self._files = StoredFiles(repository, settings.retention_seconds)
        self._retention_seconds = settings.retention_seconds
        self._interval_seconds = min(_EXPIRY_SECONDS, settings.retention_seconds / 4)
        self._held_up_seconds = max(self._interval_seconds, settings.lease_seconds)
        self._due_at = 0.0
        self._loop_came_at = clock.monotonic()

    async def between_batches(self) -> None:
        now = clock.now()
        came_at = self._loop_came_at = clock.monotonic()
        if came_at >= self._due_at and self._writer.owned:
            more = await self._writer.expire(now, self._retention_seconds)
            if 0 in self._writer.owned:
                more |= await retry_until_reachable(partial(self._chunks.expire, now))
            self._due_at = came_at if more else came_at + self._interval_seconds

    async def stand_by(self) -> None:
        """Files always expire beside the loop, which would otherwise wait while each is looked at."""
        await asyncio.gather(
            *(repeat(self._interval_seconds, it) for it in (self._beside_the_loop, self._files.expire))
        )

    async def _beside_the_loop(self) -> bool:
        if clock.monotonic() - self._loop_came_at < self._held_up_seconds:
            return False
        now = clock.now()
        in_commit = {it.task.id for change in self._driver.decision.changes for it in change.tasks}
        more = await self._chunks.expire(now)
        return await self._writer.expire_beside_commit(now, self._retention_seconds, in_commit) or more
