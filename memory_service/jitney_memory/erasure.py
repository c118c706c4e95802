"""Taking a user or a tenant out of memory. Replicas drop the memories from their indexes as they follow the feed."""

from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial

import msgspec

from jitney_core.services.memory import REMEMBER
from jitney_core.store import Row, Store, Table
from jitney_core.tasks.events import Admitted, CallRecorded, decode_event
from jitney_core.tasks.repository import TaskRepository
from jitney_core.wire import Event
from jitney_memory.conversation.history import Exchange, History, decode_history
from jitney_memory.long_term.archive import PAGE, Archive
from jitney_memory.long_term.edit import Edit
from jitney_memory.long_term.invented import InventedLists
from jitney_memory.long_term.records import (
    CONVERSATIONS,
    MEMBERS,
    USER_SCOPE,
    conversation_key,
    member_prefix,
    user_scope,
)
from jitney_memory.working import Working


async def erase_memory(
    tasks: TaskRepository, tenant: str, user: str | None, task_ids: Collection[str]
) -> dict[str, int]:
    """`task_ids` are theirs, and have been erased. Returns how many went of each kind."""
    store, archive, prefix = tasks.store, Archive(tasks.store), member_prefix(tenant, None)
    await archive.write(Edit.fence)
    removed = {"memories": 0, "conversations": 0}
    conversations = await _conversations_of_only(store, prefix, user)
    async for page in _pages(store, MEMBERS, prefix):
        removed["memories"] += await archive.write(partial(_erase_memories, page, user, conversations))
    async for page in _pages(store, CONVERSATIONS, prefix):
        removed["conversations"] += await archive.write(partial(_erase_conversations, page, user))
    removed["invented_sources"] = await InventedLists(store, archive).erase(tenant, user)
    return removed | {"working_memories": await Working(store, tasks.partitions).erase(tenant, task_ids)}


async def _conversations_of_only(store: Store, prefix: str, user: str | None) -> set[str]:
    """The `member_prefix` of each conversation's scope, if nobody but this user has a conversation with that id."""
    is_theirs: dict[str, bool] = {}
    async for page in _pages(store, CONVERSATIONS, prefix):
        for key, row in page:
            scope = key.partition(".")[0]
            is_theirs[scope] = is_theirs.get(scope, True) and decode_history(row).user == user
    return {scope for scope, theirs in is_theirs.items() if theirs}


async def _erase_memories(page: list[Row], user: str | None, conversations: Collection[str], edit: Edit) -> int:
    erased = 0
    for record in filter(None, await edit.records([id.decode() for _, id in page])):
        if (
            user is None
            or record.owner == user_scope(user)
            or record.authors.keys() == {user}
            or (not record.user and member_prefix(record.tenant, record.scope) in conversations)
        ):
            edit.erase(record)
            erased += 1
        elif not record.owner and (user in record.authors or user in record.sources):
            record.strike(user)
            edit.put(record)
    return erased


async def _erase_conversations(page: list[Row], user: str | None, edit: Edit) -> int:
    keys = [key for key, _ in page]
    rows = await edit.get([(CONVERSATIONS, key) for key in keys])
    theirs = [key for key, row in zip(keys, rows, strict=True) if row and user in (None, decode_history(row).user)]
    for key in theirs:
        await edit.replace(CONVERSATIONS, key, None)
    return len(theirs)


async def erase_in_first_format(
    store: Store, tenant: str, user: str, task_ids: Collection[str], journals: Sequence[Sequence[Event]]
) -> Mapping[str, int]:
    """Format 1 did not say who wrote a memory or took a turn. Only the journals of the user's tasks can tell."""
    written, joined = set[str](), set[str]()
    for event in (it for journal in journals for it in journal if it.kind in (Admitted.kind, CallRecorded.kind)):
        with suppress(msgspec.DecodeError):  # A damaged event must not hold up the erasure.
            match decode_event(event.kind, event.payload):
                case Admitted(request=request, sent_at=None) if request.conversation and not request.beside:
                    joined.add(conversation_key(tenant, request.conversation))
                case CallRecorded(call=call) if (call.kind, call.name) == ("memory", REMEMBER.name):
                    written.add(str(call.value))

    async def plan(edit: Edit) -> Mapping[str, int]:
        removed = Counter[str]()
        for record in filter(None, await edit.records(list(written))):
            # With a second source, somebody else has written it too.
            if not (record.authors or record.other_sources or record.owner.startswith(USER_SCOPE)):
                edit.erase(record)
                removed["memories"] += 1
        for key, row in zip(joined, await edit.get([(CONVERSATIONS, key) for key in joined]), strict=True):
            # Even one that has passed to another user keeps their words, if their turns were not among the latest.
            if row and (history := decode_history(row)).user != user:
                rest = _without_turns(history, task_ids)
                removed["conversations"] += bool(rest.turns)
                # One that was theirs alone is marked so, and `erase_memory` then takes it with its scope.
                await edit.replace(CONVERSATIONS, key, msgspec.json.encode(rest if rest.turns else History(user=user)))
        return removed

    return await Archive(store).write(plan) if written or joined else {}


def _without_turns(history: History, task_ids: Collection[str]) -> History:
    """Its pins, details and summaries may mix several users' words. Only whole turns can be told apart."""
    rest = History(user=history.user)
    for turn in history.recent:
        if turn.task_id not in task_ids:
            rest.add(Exchange(turn.task_id, turn.at, turn.text, result=turn.reply))
    return rest


async def _pages(store: Store, table: Table, prefix: str) -> AsyncIterator[list[Row]]:
    after = prefix
    while page := [row for row in await store.scan(table, after=after, limit=PAGE) if row[0].startswith(prefix)]:
        after = page[-1][0]
        yield page
