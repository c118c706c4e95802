"""Erasing a task, and looking for what is left of it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import redis

from jitney_core.tasks.repository.packed import unpack
from jitney_core.wire import ControlSignal
from tests.compatibility.clinic import contents_of


async def erase(client, task_id):
    return await client._transport.signal(task_id, ControlSignal(type=ControlSignal.ERASE))


def tables_holding(settings, *markers):
    """The names of the store's tables in which a row has one of the markers. Packed journals are unpacked."""
    if settings.store.startswith("sqlite"):
        path = Path(settings.store.removeprefix("sqlite:///")) / f"{settings.namespace}.store.db"
        with closing(sqlite3.connect(path)) as database:
            rows = database.execute("SELECT name, key, value FROM entries").fetchall()
    else:
        with redis.from_url(settings.store) as server:
            tables = [(name, it) for name, it in contents_of(server).items() if isinstance(it, dict)]
        rows = [(name, key, value) for name, table in tables for key, value in table.items()]
    found = set()
    for name, key, value in rows:
        if name.endswith(b"packed"):
            value = b"".join(event.SerializeToString() for event in unpack(key.decode(), value, []))
        if any(marker.encode() in key + value for marker in markers):
            found.add(name.decode().partition("}")[2].removeprefix(":rows:").partition(":")[0])
    return found
