"""Taking a user or a tenant out of memory. Replicas drop the memories from their indexes as they follow the feed."""

from collections.abc import AsyncIterator, Collection
from functools import partial

import msgspec

from jitney_core.store import Row, Store, Table
from jitney_core.tasks.repository import TaskRepository
from jitney_memory.conversation.history import Exchange, History, decode_history
from jitney_memory.long_term.archive import PAGE, Archive
from jitney_memory.long_term.edit import Edit
from jitney_memory.long_term.invented import InventedLists
from jitney_memory.long_term.records import CONVERSATIONS, MEMBERS, member_prefix, user_scope
from jitney_memory.working import Working


async def erase_memory(
    tasks: TaskRepository, tenant: str, user: str | None, task_ids: Collection[str]
) -> dict[str, int]:
    """`task_ids` are theirs, and have been erased. Returns how many went of each kind."""
    store, archive, prefix = tasks.store, Archive(tasks.store), member_prefix(tenant, None)
    await archive.write(Edit.fence)
    removed = {"memories": 0, "conversations": 0}
    async for page in _pages(store, MEMBERS, prefix):
        removed["memories"] += await archive.write(partial(_erase_memories, page, user))
    async for page in _pages(store, CONVERSATIONS, prefix):
        removed["conversations"] += await archive.write(partial(_erase_conversations, page, user, task_ids))
    removed["invented_sources"] = await InventedLists(store, archive).erase(tenant, user)
    return removed | {"working_memories": await Working(store, tasks.partitions).erase(tenant, task_ids)}


async def _erase_memories(page: list[Row], user: str | None, edit: Edit) -> int:
    erased = 0
    for record in filter(None, await edit.records([id.decode() for _, id in page])):
        if user is None or record.owner == user_scope(user) or record.author == user:
            edit.erase(record)
            erased += 1
        elif not record.owner and user in (record.source, *record.other_sources, *(record.witnesses or ())):
            record.source = "" if record.source == user else record.source
            record.other_sources = [source for source in record.other_sources if source != user]
            record.witnesses = record.witnesses and [source for source in record.witnesses if source != user]
            edit.put(record)
    return erased


async def _erase_conversations(page: list[Row], user: str | None, task_ids: Collection[str], edit: Edit) -> int:
    erased, keys = 0, [key for key, _ in page]
    for key, row in zip(keys, await edit.get([(CONVERSATIONS, key) for key in keys]), strict=True):
        history = decode_history(row)
        if row and user in (None, history.user):
            await edit.replace(CONVERSATIONS, key, None)
        elif history.user is None and any(turn.task_id in task_ids for turn in history.recent):
            await edit.replace(CONVERSATIONS, key, _without_turns(history, task_ids))
        else:
            continue
        erased += 1
    return erased


def _without_turns(history: History, task_ids: Collection[str]) -> bytes | None:
    """For a conversation of format 1, which may mix several users' words. Only whole turns can be told apart."""
    rest = History()
    for turn in history.recent:
        if turn.task_id not in task_ids:
            rest.add(Exchange(turn.task_id, turn.at, turn.text, result=turn.reply))
    return msgspec.json.encode(rest) if rest.turns else None


async def _pages(store: Store, table: Table, prefix: str) -> AsyncIterator[list[Row]]:
    after = prefix
    while page := [row for row in await store.scan(table, after=after, limit=PAGE) if row[0].startswith(prefix)]:
        after = page[-1][0]
        yield page
