"""A result too long for a prompt: a summary now, and pages on request."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from jitney_core import values
from jitney_core.errors import ServiceError, shorten
from jitney_core.process import clock
from jitney_core.services.blobs import Chunk, ChunkName, StoredChunks
from jitney_core.services.operations import Caller
from jitney_core.services.tools import LargeResult, Page, ReadPage
from jitney_core.store import Store
from jitney_core.values import Json
from jitney_tools.contracts.normalisation import digest
from jitney_tools.contracts.owners import owner_of

_SMALLEST_PAGE = 500
_REFERENCE = re.compile(r"[0-9a-f]{16}-([1-9][0-9]{0,5})")


class Pages:
    def __init__(self, store: Store, keep_seconds: float) -> None:
        self._chunks = StoredChunks(store)
        self._keep_seconds = keep_seconds

    async def store(self, caller: Caller, value: Json, page_characters: int) -> LargeResult | None:
        """None if the value fits on one page. The same value gets the same reference, so a loop can be noticed."""
        size = max(page_characters, _SMALLEST_PAGE)
        text = value if isinstance(value, str) else values.encode(value).decode()
        if len(text) <= size:
            return None
        pages = [text[start : start + size].encode() for start in range(0, len(text), size)]
        reference = f"{digest([caller.task_id, text, size])[:16]}-{len(pages)}"
        blob, expires_at = _blob(caller, reference), clock.now() + self._keep_seconds
        await asyncio.gather(*(self._chunks.put(Chunk(blob, i, page, expires_at)) for i, page in enumerate(pages, 1)))
        return LargeResult(reference, _summary(value, size // 2), len(text), len(pages))

    async def read(self, caller: Caller, request: ReadPage) -> Page:
        missing = f"No result has the reference {shorten(request.reference, 80)!r}. It may have expired."
        if not (match := _REFERENCE.fullmatch(request.reference)):
            raise ServiceError(missing, code="unknown_page")
        pages = int(match[1])
        if not 1 <= request.page <= pages:
            raise ServiceError(f"There is no page {request.page}. Pages: 1 to {pages}.", code="unknown_page")
        for blob in (_blob(caller, request.reference), _in_first_format(caller.tenant, request.reference)):
            with suppress(ServiceError):
                return Page((await self._chunks.get(ChunkName(blob, request.page))).decode(), request.page, pages)
        raise ServiceError(missing, code="unknown_page")

    async def erase(self, tenant: str, user: str | None) -> int:
        blobs = await self._chunks.starting_with(f"pages.{owner_of(tenant, user)}")
        await self._chunks.remove(blobs)
        return len(blobs)

    async def erase_in_first_format(self, tenant: str, payloads: Iterable[bytes]) -> None:
        """Those name no user, so they are found by their references in the events of that user's tasks."""
        references = {it[0] for payload in payloads for it in _REFERENCE.finditer(payload.decode(errors="replace"))}
        await self._chunks.remove([_in_first_format(tenant, reference) for reference in references])


def _blob(caller: Caller, reference: str) -> str:
    return f"pages.{owner_of(caller.tenant, caller.user)}.{reference}"


def _in_first_format(tenant: str, reference: str) -> str:
    return f"pages-{digest([tenant, reference])}"


def _summary(value: Json, characters: int) -> Json:
    """The most detailed outline that fits."""
    if isinstance(value, str):
        return shorten(value, characters)
    for depth, width in ((5, 10), (4, 5), (3, 3), (2, 2), (2, 1), (1, 1)):
        outline = _outline(value, depth, width)
        if len(values.encode(outline)) <= characters:
            return outline
    return _outline(value, 0, 1)


def _outline(value: Json, depth: int, width: int) -> Json:
    match value:
        case str():
            return shorten(value, 40 * width)
        case list() | dict() if not depth:
            return f"({len(value)} {'items' if isinstance(value, list) else 'fields'})"
        case list():
            more = [f"… ({len(value) - width} more items)"] if len(value) > width else []
            return [_outline(item, depth - 1, width) for item in value[:width]] + more
        case dict():
            shown = {key: _outline(item, depth - 1, width) for key, item in islice(value.items(), 8 * width)}
            return shown | ({"…": f"{len(value) - len(shown)} more fields"} if len(value) > len(shown) else {})
    return value
