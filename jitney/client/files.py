"""Files, as a client sends and fetches them."""

from collections.abc import Iterable, Sequence
from functools import partial

from jitney.client.transport import Event, Transport
from jitney_core import limits
from jitney_core.errors import InputError, ServiceError, shorten
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.services.files import UNKNOWN_FILE
from jitney_core.tasks.events import Admitted
from jitney_core.tasks.requests import check_name
from jitney_core.values import Json
from jitney_core.values.file_type import File, files_in


class Files:
    """A file belongs to one tenant and user. Nobody else's task can open it."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def upload(self, file: File, *, tenant: str = "", user: str = "") -> File:
        """Store a file, and return a reference that may go where a new file may not, as in a signal or an answer.

        `submit` does this by itself. A file that no task takes up is kept for `retention_seconds`.
        """
        [file] = checked_files([file])
        await upload_all(self._transport, [file], tenant, user)
        return File.from_reference(file.reference())

    async def download(self, file: File | Json, *, tenant: str = "", user: str = "") -> File:
        """The file that a reference stands for, with its bytes. Raises ServiceError with the code `unknown_file`."""
        _check_owner(tenant, user)
        fetched = File.from_reference(file.reference() if isinstance(file, File) else file)
        fetched.fill(await self._transport.download(fetched, tenant, user))
        return fetched


def checked_files(files: Sequence[File]) -> Sequence[File]:
    if not isinstance(files, list | tuple) or not all(isinstance(file, File) for file in files):
        raise InputError(f"The files are {shorten(repr(files), 80)}. Give a list, such as [File('photo.jpg')].")
    return files


async def upload_all(transport: Transport, files: Iterable[File], tenant: str, user: str) -> None:
    for file in files:
        if file.has_data:
            _check_owner(tenant, user)
            await transport.upload(file, tenant, user)


async def fill_files(transport: Transport, value: object, tenant: str, user: str) -> None:
    """A file that cannot be fetched must not cost the caller the rest of a result, so only its `data` raises."""
    room = limits.OPEN_FILES_BYTES
    for file in files_in(value):
        if file.size > room:
            file.explain_absence(
                f"The result's files are larger than {limits.OPEN_FILES_BYTES >> 20} MiB together, so {file.name!r} "
                "was not fetched. Use client.files.download."
            )
            continue
        try:
            file.fill(await retry_until_reachable(partial(transport.download, file, tenant, user)))
            room -= file.size
        except ServiceError as error:
            if error.code != UNKNOWN_FILE:
                raise
            file.explain_absence(str(error))


def owner_in(journal: list[Event]) -> tuple[str, str]:
    """The tenant and user whose files a task has."""
    request: Json = next((event.data["request"] for event in journal if event.kind == Admitted.kind), {})
    return request.get("tenant", ""), request.get("user", "")


def _check_owner(tenant: str, user: str) -> None:
    check_name("tenant", tenant)
    check_name("user", user)
