"""Values too large for the bus. They are kept in the store in chunks, until they expire or their task is erased."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from hashlib import blake2b
from typing import Protocol

from msgspec import Struct

from jitney_core import limits
from jitney_core.errors import InputError, ServiceError
from jitney_core.process import clock
from jitney_core.services.operations import Caller, Handlers, Operation, Requester
from jitney_core.store import Change, Store, Table, expire_rows, split_time_key, time_key
from jitney_core.store.time_index import PAGE_ROWS
from jitney_core.wire import AgentMessage, Parcel

REFERENCE = "$jitney_ref"
IN_TRANSIT_SECONDS = 3_600.0
"""How long to keep what the sender can send again."""

CHUNK_BYTES = 180 * 1024  # In base64, it still fits a record.
_CHUNKS_AT_ONCE = 16
_SHARD = "blobs"
_EXPIRY = Table(_SHARD, "expiry", ordered=True)
_BY_TASK = Table(_SHARD, "by-task", ordered=True)
"""The id of each blob. It begins with a digest of its task's id, so those of one task are neighbours."""


class ChunkName(Struct):
    blob: str
    index: int


class Chunk(ChunkName):
    data: bytes
    expires_at: float


PUT_CHUNK: Operation[Chunk, None] = Operation("memory", "put_chunk", Chunk, None)
GET_CHUNK: Operation[ChunkName, bytes] = Operation("memory", "get_chunk", ChunkName, bytes)


class Chunks(Protocol):
    async def put(self, chunk: Chunk) -> None: ...

    async def get(self, name: ChunkName) -> bytes: ...


class StoredChunks:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def put(self, chunk: Chunk) -> None:
        change = Change(_SHARD).put(_table_of(chunk.blob), str(chunk.index), chunk.data).put(_BY_TASK, chunk.blob, b"")
        await self._store.commit(change.put(_EXPIRY, time_key(chunk.expires_at, chunk.blob), b""))

    async def get(self, name: ChunkName) -> bytes:
        [data] = await self._store.get([(_table_of(name.blob), str(name.index))])
        if data is None:
            raise ServiceError(f"The large value {name.blob} has expired, or never existed.", code="unknown_blob")
        return data

    async def expire(self, now: float) -> bool:
        """Remove some of the values that have expired, and say whether there may be more."""
        return await expire_rows(self._store, _EXPIRY, now, _remove)

    async def of_task(self, task_id: str) -> list[str]:
        return await self.starting_with(_prefix_of(task_id))

    async def starting_with(self, prefix: str) -> list[str]:
        blobs, after = [], prefix
        while rows := await self._store.scan(_BY_TASK, after=after, limit=_CHUNKS_AT_ONCE):
            blobs += [blob for blob, _ in rows if blob.startswith(prefix)]
            if not (after := rows[-1][0]).startswith(prefix):
                break
        return blobs

    async def of_unknown_task(self) -> AsyncIterator[tuple[str, bytes]]:
        """Each blob that was stored in format 1, where an id names no task, and its first chunk."""
        after = None
        while rows := await self._store.scan(_EXPIRY, after=after, limit=PAGE_ROWS):
            after = rows[-1][0]
            for blob in (blob for key, _ in rows if "." not in (blob := split_time_key(key)[1])):
                [chunk] = await self._store.get([(_table_of(blob), "0")])
                if chunk:
                    yield blob, chunk

    async def remove(self, blobs: list[str]) -> None:
        if blobs:
            await self._store.commit(*(_remove(Change(_SHARD), blob) for blob in blobs))

    def handlers(self) -> Handlers:
        return {PUT_CHUNK: lambda _, chunk: self.put(chunk), GET_CHUNK: lambda _, name: self.get(name)}


class RemoteChunks:
    """For workers, which reach the store only through the memory service."""

    def __init__(self, services: Requester) -> None:
        self._services = services

    async def put(self, chunk: Chunk) -> None:
        await self._services.request(PUT_CHUNK, chunk, Caller())

    async def get(self, name: ChunkName) -> bytes:
        return await self._services.request(GET_CHUNK, name, Caller())


class Blobs:
    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks

    async def put(self, data: bytes, keep_seconds: float, task_id: str = "") -> str:
        if len(data) > limits.PARCEL_BYTES:
            raise InputError(f"The message is {len(data) >> 20} MiB, and the limit is {limits.PARCEL_BYTES >> 20} MiB.")
        pieces = [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
        blob, expires_at = f"{_prefix_of(task_id)}{uuid.uuid4().hex}-{len(pieces)}", clock.now() + keep_seconds
        for indexes in batches(len(pieces)):
            await asyncio.gather(*(self._chunks.put(Chunk(blob, i, pieces[i], expires_at)) for i in indexes))
        return blob

    async def get(self, blob: str) -> bytes:
        if (count := _chunks_in(blob)) is None:
            raise ServiceError(f"{blob[:80]!r} is not the id of a large value.", code="unknown_blob")
        pieces: list[bytes] = []
        for indexes in batches(count):
            pieces += await asyncio.gather(*(self._chunks.get(ChunkName(blob, index)) for index in indexes))
        return b"".join(pieces)

    async def wrap(self, message: AgentMessage, keep_seconds: float) -> bytes:
        """The message as a record's value: itself if it fits, and otherwise a parcel."""
        data = message.SerializeToString()
        if len(data) <= limits.RECORD_BYTES:
            return data
        parcel = Parcel(blob=await self.put(data, keep_seconds, message.task_id))
        return AgentMessage(task_id=message.task_id, message_id=message.message_id, parcel=parcel).SerializeToString()

    async def unwrap(self, message: AgentMessage) -> AgentMessage:
        return AgentMessage.FromString(await self.get(message.parcel.blob)) if message.HasField("parcel") else message


def size_of(blob: str) -> int:
    """The most bytes that a blob with this id can hold."""
    return (_chunks_in(blob) or 0) * CHUNK_BYTES


def _prefix_of(task_id: str) -> str:
    return f"{blake2b(task_id.encode(), digest_size=10).hexdigest()}."


def _remove(change: Change, blob: str) -> Change:
    return change.drop(_table_of(blob)).delete(_BY_TASK, blob)


def _table_of(blob: str) -> Table:
    return Table(_SHARD, f"blob:{blob}")


def _chunks_in(blob: str) -> int | None:
    count = blob.rpartition("-")[2]
    return int(count) if count.isascii() and count.isdigit() and len(count) < 6 else None


def batches(count: int) -> list[range]:
    """The indexes of so many chunks, in the groups that travel together."""
    return [range(start, min(start + _CHUNKS_AT_ONCE, count)) for start in range(0, count, _CHUNKS_AT_ONCE)]
