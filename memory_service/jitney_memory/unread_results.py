"""The migration from store format 1, in which memory kept its place in `results` and no task was noted for it."""

from jitney_core import limits
from jitney_core.bus import Bus, Topic
from jitney_core.bus.layout import lanes_of
from jitney_core.crew.mailbox import read_once
from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.store import Change, Store, Table, time_key
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.unlearned import Unlearned
from jitney_core.wire.formats import message_or_nothing
from jitney_memory.long_term.records import SHARD

RESULT_OFFSETS = Table(SHARD, "result-offsets")
"""The next offset of `results` to read, by partition. After the migration it has only the row `_DONE`."""
_DONE = "done"
_PAGE = 500


async def adopt_unread_results(bus: Bus, store: Store) -> None:
    """Note their tasks as unlearned. It is safe to repeat, since nothing is learned before it has once finished."""
    [saved] = await store.rows([RESULT_OFFSETS])
    if _DONE in saved:
        return
    tasks, unlearned = TaskRepository(store, bus.partitions), Unlearned(store, bus.partitions)
    unsent = [record for record in await tasks.outboxes() if record.lane.topic is Topic.RESULTS]
    await unlearned.add([_note(clock.now(), it.value) for it in unsent])
    for lane, kept in (await bus.extents(lanes_of(bus.partitions, [Topic.RESULTS]))).items():
        unread = range(max(int(saved.get(str(lane.partition), 0)), kept.start), kept.stop)
        while unread:
            if not (records := await read_once(bus, {lane: unread[:_PAGE]})):
                raise Unreachable("The bus is not giving out the results that memory has yet to learn from.")
            await unlearned.add([_note(it.at, it.value) for it in records])
            unread = range(records[-1].offset + 1, kept.stop)
    await store.commit(Change(SHARD).drop(RESULT_OFFSETS).put(RESULT_OFFSETS, _DONE, b"1"))


def _note(at: float, result: bytes | None) -> str:
    """Anyone can write to a public topic. A note that names no task is harmless, as only the journal is believed."""
    return time_key(at, message_or_nothing(result).task_id[: limits.NAME_CHARACTERS])
