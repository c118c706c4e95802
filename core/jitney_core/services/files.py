"""Moving the bytes of files to and from the store, on behalf of one task or one client's call."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

from msgspec import Struct

from jitney_core import limits
from jitney_core.errors import InputError, ServiceError
from jitney_core.services.blobs import CHUNK_BYTES, batches
from jitney_core.services.operations import Operation
from jitney_core.values import Json
from jitney_core.values.file_type import File, collecting, id_of, size_of

UNKNOWN_FILE = "unknown_file"


class FileChunkName(Struct):
    file: str
    index: int


class FileChunk(FileChunkName):
    data: bytes


class EarlierFile(Struct):
    reference: Json
    is_kept: bool


HOLD_FILES: Operation[list[str], list[str]] = Operation("memory", "hold_files", list[str], list[str])
"""Keep the files with these ids for as long as the caller's task is kept. Returns those that are not stored whole."""
PUT_FILE_CHUNK: Operation[FileChunk, None] = Operation("memory", "put_file_chunk", FileChunk, None)
GET_FILE_CHUNK: Operation[FileChunkName, bytes] = Operation("memory", "get_file_chunk", FileChunkName, bytes)
EARLIER_FILES: Operation[None, list[EarlierFile]] = Operation("memory", "earlier_files", None, list[EarlierFile])
"""What was attached to the other turns of the caller's conversation, oldest first. It holds them too."""


def chunks_in(id: str) -> int:
    return -(-size_of(id) // CHUNK_BYTES)


def unknown_file(name: str) -> ServiceError:
    return ServiceError(
        f"There is no file {name!r} for this tenant and user. It has expired or been erased, or was never theirs.",
        code=UNKNOWN_FILE,
    )


class FileExchange:
    def __init__(self, request: Callable[[Operation[Any, Any], Any], Awaitable[Any]]) -> None:
        """`request` asks on behalf of a caller, whose tenant and user decide which files exist."""
        self._request = request
        self._outgoing: dict[str, File] = {}
        self._held: set[str] = set()
        self._saving = asyncio.Lock()

    def collecting(self) -> AbstractContextManager[None]:
        """Note each file that is written as JSON in this block. Call `save_collected` before that JSON is sent."""
        return collecting(self._outgoing)

    async def save_collected(self) -> None:
        if self._outgoing:
            async with self._saving:
                files = dict(self._outgoing)
                await self.save(files.values())
                for id, file in files.items():
                    if self._outgoing[id] is file:
                        del self._outgoing[id]

    async def save(self, files: Iterable[File]) -> None:
        """Bytes that are stored already are not sent again. A bare reference is only held."""
        files = list(files)
        for file in await self.hold(files):
            if file.has_data and file.id not in self._held:
                for indexes in batches(chunks_in(file.id)):
                    await asyncio.gather(*(self._put(file, index) for index in indexes))
                self._held.add(file.id)

    async def hold(self, files: Iterable[File]) -> list[File]:
        """Returns those that are not stored."""
        if not (wanted := [file for file in files if file.id not in self._held]):
            return []
        ids = {file.id for file in wanted}
        missing = set(await self._request(HOLD_FILES, sorted(ids)))
        self._held |= ids - missing
        return [file for file in wanted if file.id in missing]

    async def load(self, files: Iterable[File]) -> None:
        """Give each file its bytes, and hold it. Raises `ServiceError` with the code `unknown_file`."""
        empty = [file for file in files if not file.has_data]
        if sum({file.id: file.size for file in empty}.values()) > limits.OPEN_FILES_BYTES:
            raise InputError(
                f"The value's files are larger than {limits.OPEN_FILES_BYTES >> 20} MiB together, which is the limit. "
                "Give each to a step or a call of its own."
            )
        if missing := await self.hold(empty):
            raise unknown_file(missing[0].name)
        fetched: dict[str, bytes] = {}
        for file in empty:
            if file.id not in fetched:
                fetched[file.id] = await self.fetch(file)
            file.fill(fetched[file.id])

    async def fetch(self, file: File) -> bytes:
        """It does not hold the file, so looking at one does not keep it longer."""
        pieces: list[bytes] = []
        for indexes in batches(chunks_in(file.id)):
            names = [FileChunkName(file.id, index) for index in indexes]
            pieces += await asyncio.gather(*(self._request(GET_FILE_CHUNK, name) for name in names))
        if id_of(data := b"".join(pieces)) != file.id:
            raise unknown_file(file.name)
        return data

    async def _put(self, file: File, index: int) -> None:
        data = file.data[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES]
        await self._request(PUT_FILE_CHUNK, FileChunk(file.id, index, data))
