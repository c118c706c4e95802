"""The store contract, and the back end that a URL names."""

from jitney_core.errors import SettingsError
from jitney_core.settings import Settings
from jitney_core.store import moves
from jitney_core.store.contract import Change, Row, Store, Table
from jitney_core.store.time_index import due_rows, expire_rows, split_time_key, time_key

__all__ = ["Change", "Row", "Store", "Table", "due_rows", "expire_rows", "open_store", "split_time_key", "time_key"]


async def open_store(settings: Settings) -> Store:
    store = await connect_store(settings)
    try:
        await moves.refuse_if_unfinished(store, settings.store)
    except BaseException:
        await store.close()
        raise
    return store


async def connect_store(settings: Settings) -> Store:
    """As `open_store`, even if it holds a part of a copy."""
    if settings.store.startswith("sqlite://"):
        from jitney_core.store.sqlite import SqliteStore

        return await SqliteStore.open(settings)
    if settings.store.startswith("postgres"):
        try:
            from jitney_core.store.postgres import PostgresStore
        except ImportError as error:
            raise SettingsError(f"This store needs an extra ({error}): pip install 'jitney[postgres]'") from None

        return await PostgresStore.open(settings)
    from jitney_core.store.redis import RedisStore

    return await RedisStore.open(settings)
