"""Files in the store.

- Every key begins with its owner, a tenant and a user. No reference can name a file of another owner.
- A file is kept while anything holds it. A task holds the files that it was given, made or opened, until it leaves the
  store itself. An upload, and a task that is never admitted, hold theirs for one retention.
- Each change to a file's holders gives the file a new version. The sweep expects the version that it read, so it cannot
  remove a file that has just been held again.
"""

import asyncio
import hashlib
import math
import uuid
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jitney_core import values
from jitney_core.errors import InputError, ServiceError
from jitney_core.process import clock
from jitney_core.services import files
from jitney_core.services.files import EarlierFile, FileChunk, FileChunkName, FileExchange, chunks_in
from jitney_core.services.operations import Caller, Handlers, Operation
from jitney_core.store import Change, Table, due_rows, split_time_key, time_key
from jitney_core.store.time_index import PAGE_ROWS
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.requests import Request
from jitney_core.tasks.status import TaskState
from jitney_core.values import Json
from jitney_core.values.file_type import MARK, File, may_hold_files, referenced_in
from jitney_core.wire import AgentMessage

_SHARD = "files"
_FILES = Table(_SHARD, "files", ordered=True)
"""Each file's version, by its owner and id."""
_HOLDS = Table(_SHARD, "holds", ordered=True)
"""When to look at each hold next. A row that its hold no longer names has been replaced by a later one."""
_ATTACHED = Table(_SHARD, "attached", ordered=True)
"""A conversation's latest attachments, by its owner and id. They outlive the files, so that a later turn is told."""

_REMEMBERED_PER_CONVERSATION = 20
_MOST_PER_MESSAGE = 10_000
"""A supervisor waits while each is looked up."""
_STEP = 0.01
"""The share of retention to which a hold's time is rounded up, so that holding a file often makes few rows."""


class _Attachment(Struct):
    task_id: str
    reference: Json


_decode_attachments = msgspec.json.Decoder(list[_Attachment]).decode


class StoredFiles:
    def __init__(self, tasks: TaskRepository, retention_seconds: float) -> None:
        self._tasks = tasks
        self._store = tasks.store
        self._retention_seconds = retention_seconds

    def handlers(self) -> Handlers:
        """For workers, which reach the store only through the memory service."""
        return {
            files.HOLD_FILES: self._hold,
            files.PUT_FILE_CHUNK: self._put,
            files.GET_FILE_CHUNK: self._get,
            files.EARLIER_FILES: self._earlier,
        }

    def exchange(self, caller: Caller) -> FileExchange:
        """For a process that has the store."""

        async def request(operation: Operation[Any, Any], body: Any) -> Any:
            return await self.handlers()[operation](caller, body)

        return FileExchange(request)

    async def hold_named_in(self, message: AgentMessage) -> list[File]:
        """Hold for its task the files of a request, a signal or an answer. Returns those that are not stored.

        Raises `InputError` if the message cannot be read.
        """
        wire, value = message.task_request, message.control.value or message.review_answer.value
        if any(map(may_hold_files, (wire.files, wire.typed_parameters, wire.plan, *wire.parameters.values()))):
            request = Request.from_wire(wire)
            named = [request.files, request.parameters, request.plan]
        elif may_hold_files(value) and (tasks := await self._tasks.load([message.task_id])):
            if tasks[0].admitted_at is None:
                return []
            request, named = replace(tasks[0].request, files=[]), values.decode(value)
        else:
            return []
        caller = Caller(request.tenant, request.user, request.conversation, message.task_id)
        if len(referenced := referenced_in(named)) > _MOST_PER_MESSAGE:
            raise InputError(f"It refers to {len(referenced):,} files, and the limit is {_MOST_PER_MESSAGE:,}.")
        missing = await self.exchange(caller).hold(referenced)
        if request.conversation and request.files and not missing:
            await self._attach(caller, referenced_in(request.files))
        return missing

    async def _attach(self, caller: Caller, attached: Sequence[File]) -> None:
        """Remember for later turns that these came with the caller's task."""
        key, new = _conversation_key(caller), [_Attachment(caller.task_id, file.reference()) for file in attached]
        while True:
            [row] = await self._store.get([(_ATTACHED, key)])
            known = _decode_attachments(row or b"[]")
            latest = [*known, *(it for it in new if it not in known)][-_REMEMBERED_PER_CONVERSATION:]
            change = Change(_SHARD).expect(_ATTACHED, key, row).put(_ATTACHED, key, msgspec.json.encode(latest))
            if all(await self._store.commit(change)):
                return

    async def ids(self, tenant: str, user: str | None = None) -> list[str]:
        """The files of one user, or with None those of the whole tenant."""
        return await self._stored(await self._keys(_FILES, _owner(tenant, user)))

    async def erase(self, tenant: str, user: str | None = None) -> int:
        """Delete what `ids` lists, whatever holds it, and the conversations' lists. Returns how many files went."""
        keys = await self._keys(_FILES, _owner(tenant, user))
        count = len(await self._stored(keys))
        for key in keys:
            await self._store.commit(_remove(Change(_SHARD), key))
        for key in await self._keys(_ATTACHED, _owner(tenant, user)):
            await self._store.commit(Change(_SHARD).delete(_ATTACHED, key))
        return count

    async def expire(self) -> bool:
        """Release some of the holds that are due, and say whether there may be more."""
        due = await due_rows(self._store, _HOLDS, clock.now())
        for row in due:
            await self._review(row)
        return len(due) == PAGE_ROWS

    async def _review(self, row: str) -> None:
        key, _, task_id = split_time_key(row)[1].partition(" ")
        version, hold = await self._store.get([(_FILES, key), (_holders(key), task_id)])
        change = Change(_SHARD).expect(_FILES, key, version).delete(_HOLDS, row)
        if hold == row.encode():
            if task_id and (task := await self._tasks.summary(task_id)):
                now = clock.now()
                self._add_hold(change, key, task_id, max((task.ended_at or now) + self._retention_seconds, now))
            elif await self._store.count(_holders(key)) > 1:
                change.delete(_holders(key), task_id).put(_FILES, key, uuid.uuid4().bytes)
            else:
                _remove(change, key)
        await self._store.commit(change)

    def _add_hold(self, change: Change, key: str, task_id: str, until: float) -> Change:
        step = self._retention_seconds * _STEP
        row = time_key(math.ceil(until / step) * step, f"{key} {task_id}")
        change.put(_HOLDS, row, b"").put(_holders(key), task_id, row.encode())
        return change.put(_FILES, key, uuid.uuid4().bytes)

    async def _hold(self, caller: Caller, ids: list[str]) -> list[str]:
        change, keys = Change(_SHARD), [_file_key(caller, id) for id in ids]
        for key in keys:
            self._add_hold(change, key, caller.task_id, clock.now() + self._retention_seconds)
        await self._store.commit(change)  # Before looking, or the sweep could remove a file that was just seen.
        stored = set(await self._stored(keys))
        return [id for id in ids if id not in stored]

    async def _put(self, caller: Caller, chunk: FileChunk) -> None:
        """Each chunk renews the hold, so that none is left behind by a sweep or an erasure during the upload."""
        if caller.task_id and (task := await self._tasks.summary(caller.task_id)) and task.state is TaskState.ERASED:
            raise ServiceError(f"Task {task.id!r} has been erased, so it may store no file.", code="erased")
        key = _file_key(caller, chunk.file)
        change = Change(_SHARD).put(_chunks(key), str(chunk.index), chunk.data)
        await self._store.commit(self._add_hold(change, key, caller.task_id, clock.now() + self._retention_seconds))

    async def _get(self, caller: Caller, name: FileChunkName) -> bytes:
        """Empty if it is not there. The reader finds that out from the digest, and knows the file's name."""
        [data] = await self._store.get([(_chunks(_file_key(caller, name.file)), str(name.index))])
        return data or b""

    async def _earlier(self, caller: Caller, _: None) -> list[EarlierFile]:
        [row] = await self._store.get([(_ATTACHED, _conversation_key(caller))])
        if not row:
            return []
        attached = _decode_attachments(row)
        tasks = await self._tasks.summaries([it.task_id for it in attached])
        # An open task is the caller's own, or a later turn that waits behind it.
        references = [it.reference for it, task in zip(attached, tasks, strict=True) if not task or task.ended_at]
        missing = await self._hold(caller, [reference[MARK] for reference in references]) if references else []
        return [EarlierFile(reference, reference[MARK] not in missing) for reference in references]

    async def _stored(self, keys: list[str]) -> list[str]:
        """The ids of those that have all their chunks."""
        found: list[str] = []
        for start in range(0, len(keys), PAGE_ROWS):
            page = keys[start : start + PAGE_ROWS]
            counts = await asyncio.gather(*(self._store.count(_chunks(key)) for key in page))
            ids = [key.rpartition("/")[2] for key in page]
            found += [id for id, count in zip(ids, counts, strict=True) if count == chunks_in(id)]
        return found

    async def _keys(self, table: Table, prefix: str) -> list[str]:
        keys: list[str] = []
        while True:
            page = await self._store.scan(table, after=keys[-1] if keys else prefix, limit=PAGE_ROWS)
            keys += (matching := [key for key, _ in page if key.startswith(prefix)])
            if len(matching) < PAGE_ROWS:
                return keys


def _owner(tenant: str, user: str | None) -> str:
    return f"{_digest(tenant)}/" + ("" if user is None else f"{_digest(user)}/")


def _file_key(caller: Caller, id: str) -> str:
    chunks_in(id)  # It refuses what is not an id.
    return _owner(caller.tenant, caller.user) + id


def _conversation_key(caller: Caller) -> str:
    return _owner(caller.tenant, caller.user) + _digest(caller.conversation)


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]


def _chunks(key: str) -> Table:
    return Table(_SHARD, f"chunks:{key}")


def _holders(key: str) -> Table:
    """Each hold's row in `_HOLDS`, by its task's id. An upload's is empty."""
    return Table(_SHARD, f"holders:{key}")


def _remove(change: Change, key: str) -> Change:
    return change.drop(_chunks(key)).drop(_holders(key)).delete(_FILES, key)
