"""A store that closes itself."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from jitney_core.settings import Settings
from jitney_core.store import Store, open_store


@asynccontextmanager
async def opened_store(settings: Settings) -> AsyncIterator[Store]:
    store = await open_store(settings)
    try:
        yield store
    finally:
        await store.close()
