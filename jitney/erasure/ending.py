"""Having supervisors end tasks, and erase them. Only a task's own supervisor may add to its journal."""

from collections.abc import Awaitable, Callable, Collection, Mapping

from jitney_core.bus import Bus, Lane, Outgoing, Topic
from jitney_core.process import clock
from jitney_core.process.upkeep import wait_until
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.key_lines import read_places
from jitney_core.tasks.status import Summary, TaskState
from jitney_core.wire import AgentMessage, ControlSignal
from jitney_core.wire.partitioning import partition_of

UNDO_SECONDS = 60.0
"""How long tasks get to undo their writes. The tool service that they need may never come back."""

_AT_ONCE = 500
_RESEND_SECONDS = 30.0
_CANCEL = ControlSignal(type=ControlSignal.CANCEL, reason="Its data is being erased.")
_ERASE = ControlSignal(type=ControlSignal.ERASE)
_STOP_UNDOING = ControlSignal(type=ControlSignal.ERASE, undo=False)

Admissions = Mapping[str, float | None]
"""When each task was admitted, by its id. Once a task has expired, its id may be given to somebody else's."""


class TaskEnder:
    def __init__(
        self, id: str, bus: Bus, tasks: TaskRepository, note_unsettled: Callable[[Collection[str]], Awaitable[None]]
    ) -> None:
        self._id = id
        self._bus = bus
        self._tasks = tasks
        self._note_unsettled = note_unsettled
        self._sent_at: dict[tuple[str, str], float] = {}

    async def unerased(self, tasks: Admissions) -> dict[str, float | None]:
        return {it.id: it.admitted_at for it in await self._summaries(tasks)}

    async def end(self, tasks: Admissions) -> None:
        """They undo their writes as after any cancel, but do not wait for a person. On return they hold no key."""
        give_up_at = clock.monotonic() + UNDO_SECONDS
        left = dict(tasks)

        async def have_ended() -> bool:
            nonlocal left
            still_open = [it for it in await self._summaries(left) if it.ended_at is None]
            left = {it.id: it.admitted_at for it in still_open}
            await self._send("cancel", _CANCEL, left)
            if stuck := [it.id for it in still_open if await self._is_stuck(it, give_up_at)]:
                await self._note_unsettled(stuck)
                await self._send("stop", _STOP_UNDOING, stuck)
            return not left

        async def have_left_their_lines() -> bool:
            lines = [await read_places(self._tasks.store, partition) for partition in range(self._tasks.partitions)]
            return not any(task_id in tasks for places in lines for _, task_id in places)

        await wait_until(have_ended)
        await wait_until(have_left_their_lines)

    async def erase(self, tasks: Admissions) -> None:
        left = dict(tasks)

        async def are_erased() -> bool:
            nonlocal left
            left = await self.unerased(left)
            await self._send("erase", _ERASE, left)
            return not left

        await wait_until(are_erased)

    async def _is_stuck(self, task: Summary, give_up_at: float) -> bool:
        if task.state not in (TaskState.UNDOING, TaskState.REVIEW):
            return False
        if clock.monotonic() < give_up_at and not await self._tasks.open_reviews(task.id):
            return False
        return any(it.undoing for it in await self._tasks.load([task.id]))

    async def _summaries(self, tasks: Admissions) -> list[Summary]:
        """Of those that have neither expired nor been erased."""
        ids, found = list(tasks), []
        for start in range(0, len(ids), _AT_ONCE):
            found += await self._tasks.summaries(ids[start : start + _AT_ONCE])
        return [it for it in found if it and it.admitted_at == tasks[it.id] and it.state is not TaskState.ERASED]

    async def _send(self, name: str, signal: ControlSignal, task_ids: Collection[str]) -> None:
        now, records = clock.monotonic(), []
        for id in task_ids:
            if (name, id) not in self._sent_at or now > self._sent_at[name, id] + _RESEND_SECONDS:
                self._sent_at[name, id] = now
                message = AgentMessage(task_id=id, sender_id="erasure", message_id=f"{name}:{self._id}", control=signal)
                lane = Lane(Topic.CONTROL, partition_of(id, self._bus.partitions))
                records.append(Outgoing(lane, id.encode(), message.SerializeToString()))
        for start in range(0, len(records), _AT_ONCE):
            await self._bus.publish(records[start : start + _AT_ONCE])
