"""Moving a stopped crew to another store, and to another bus if need be.

Nothing can open the target until the last step. So a run that is interrupted leaves a target that is plainly
unfinished, and the next run empties it and starts again.
"""

import uuid
from contextlib import AsyncExitStack

from msgspec import Struct

from jitney.client.direct import open_back_ends
from jitney.operations.store_copy import rows
from jitney.operations.store_copy.records import Carrier, ends_of_lanes, refuse_if_used
from jitney_core.bus import SUPERVISED, Bus, Lane, Topic, open_bus
from jitney_core.bus.layout import lanes_of
from jitney_core.crew.mailbox import fresh_id, who_is_present
from jitney_core.crew.write_log import WriteLog
from jitney_core.errors import JitneyError, SettingsError, without_password
from jitney_core.settings import Settings
from jitney_core.sqlite import folder_of
from jitney_core.store import Store, connect_store, open_store
from jitney_core.store.moves import Mark, read_mark, refuse_if_moved, replace_mark
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.moving import move_partitions
from jitney_memory.unread_results import adopt_unread_results
from jitney_supervisor.shell.inspection import inspect


class Copied(Struct):
    rows: int
    size_bytes: int
    records: int
    """Those that were unread on the old bus, and are now on the new one."""
    partitions: int
    bus: str
    store: str


def has_file(url: str, namespace: str, kind: str) -> bool:
    """Whether the URL is that of a SQLite folder with this namespace's `bus` or `store` in it."""
    return url.startswith("sqlite://") and (folder_of(url) / f"{namespace}.{kind}.db").exists()


async def copy_crew(old: Settings, new: Settings) -> Copied:
    for kind, url in (("store", old.store), ("bus", old.bus)):
        if url.startswith("sqlite://") and not has_file(url, old.namespace, kind):  # Opening it would make one.
            raise SettingsError(f"There is no {kind} of namespace {old.namespace!r} at {url}. {_WHICH[kind]}")
    async with open_back_ends(old) as (bus, source), AsyncExitStack() as stack:
        if await rows.is_empty(source) and not any((await ends_of_lanes(bus)).values()):
            raise SettingsError(f"The store at {without_password(old.store)} is empty. {_WHICH['store']}")
        await _refuse_if_running(bus)
        target = await connect_store(new)
        stack.push_async_callback(target.close)
        unfinished = await _check_target(target, new)
        if not (unfinished and (left := await read_mark(source)) and left.moved_to == without_password(new.store)):
            await refuse_if_moved(source, old.store)
        await _refuse_after_loss(bus, source)
        new_bus = None
        if not _is_same(old.bus, new.bus):
            new_bus = await open_bus(new.model_copy(update={"partitions": bus.partitions}))
            stack.push_async_callback(new_bus.close)
            if not unfinished:
                await refuse_if_used(new_bus)

        mark = Mark(uuid.uuid4().hex, copying_from=without_password(old.store))
        await replace_mark(target, unfinished, mark)
        await rows.empty(target)
        copies, ends = await source.copies(), await ends_of_lanes(bus)
        count, size = await rows.copy_rows(source, target)
        await rows.verify_rows(source, target)
        records = 0
        if new_bus:
            records = await _change_bus(bus, new_bus, target, copies)
            if await ends_of_lanes(bus) != ends:
                raise JitneyError("Something still publishes to the old bus. Stop it, and run the command again.")
        else:
            await move_partitions(target, bus.partitions, copies, None)
        await _refuse_if_running(bus)
        await replace_mark(source, await read_mark(source), Mark(mark.id, moved_to=without_password(new.store)))
        await replace_mark(target, mark, None)
        return Copied(count, size, records, bus.partitions, without_password(new.bus), without_password(new.store))


async def reopen(settings: Settings) -> bool:
    """Let a crew run again on the store that it was moved from. False if it had not been moved."""
    store = await open_store(settings)
    try:
        if mark := await read_mark(store):
            await replace_mark(store, mark, None)
        return mark is not None
    finally:
        await store.close()


_WHICH = {"store": "Check FROM and --namespace.", "bus": "Give the bus that the crew has been using as --from-bus."}


def _is_same(one: str, other: str) -> bool:
    if one.startswith("sqlite://") and other.startswith("sqlite://"):
        return folder_of(one).resolve() == folder_of(other).resolve()
    return one == other


async def _refuse_if_running(bus: Bus) -> None:
    if present := sorted(presence.address.id for presence in await who_is_present(bus)):
        raise JitneyError(
            f"The crew is running: {', '.join(present[:5])}. Stop every process first. "
            "One that was killed counts until its lease has run out."
        )


async def _check_target(target: Store, settings: Settings) -> Mark | None:
    """The mark of an earlier run that did not end, if it has one."""
    if not settings.trust_store:
        await target.check_durability()
    if (mark := await read_mark(target)) and mark.copying_from:
        return mark
    if mark or not await rows.is_empty(target):
        raise SettingsError(
            f"The store at {without_password(settings.store)} is not empty: it already has namespace "
            f"{settings.namespace!r}. Nothing was changed. Give another store."
        )
    return None


async def _refuse_after_loss(bus: Bus, store: Store) -> None:
    """Only the old bus can tell that the store has lost data, so it is asked before it is left behind."""
    async with AsyncExitStack() as stack:
        write_log, membership = WriteLog(bus, store), await bus.join(fresh_id("copy"))
        stack.push_async_callback(write_log.close)
        stack.push_async_callback(membership.leave)
        writer = TaskRepository(store, bus.partitions).writer
        if findings := (await inspect(bus, membership, writer, list(range(bus.partitions)))).findings():
            raise JitneyError(
                f"The store and the bus do not agree. {' '.join(findings.values())} {_WHICH['bus']} "
                "If this is that bus, start a supervisor and deal with the loss first."
            )
        if loss := await write_log.audit():
            raise JitneyError(f"The crew is halted, and cannot be moved yet. {loss}")


async def _change_bus(old: Bus, new: Bus, store: Store, copies: int) -> int:
    """Every offset in the store is of the old bus. Each reader now starts at zero, with what it had yet to read."""
    offsets = await TaskRepository(store, old.partitions).offsets()
    await adopt_unread_results(old, store)
    read = {lane: offsets[lane.partition].get(lane.topic, 0) for lane in lanes_of(old.partitions, SUPERVISED)}
    unread = {lane: range(max(read[lane], kept.start), kept.stop) for lane, kept in (await old.extents(read)).items()}
    carrier = Carrier(old, new, unread, {it: read[Lane(Topic.TASKS, it)] for it in range(old.partitions)})
    records = await carrier.carry()
    await move_partitions(store, old.partitions, copies, carrier.renumber)
    await WriteLog(old, store).leave_bus()
    return records
