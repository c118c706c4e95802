"""Shorthand for the tests of the bus."""

import asyncio
from contextlib import asynccontextmanager

from jitney_core.bus import Lane, Outgoing, Topic, open_bus
from jitney_core.settings import Settings

TASKS = Lane(Topic.TASKS, 0)
CONTROL = Lane(Topic.CONTROL, 0)
EVERY_PARTITION = frozenset(range(4))


@asynccontextmanager
async def opened(backend, **changes):
    bus = await open_bus(Settings(**backend | changes))
    try:
        yield bus
    finally:
        await bus.close()


def numbered(numbers, lane=TASKS):
    return [Outgoing(lane, None, b"%d" % number) for number in numbers]


def numbers_in(records):
    return [int(record.value) for record in records]


async def following(bus, *lanes):
    reader = await bus.reader()
    reader.follow(dict.fromkeys(lanes, 0))
    return reader


async def take(reader, count):
    records = []
    async with asyncio.timeout(60):
        while len(records) < count:
            records += await reader.read(count - len(records), 60)
    return records


async def share_of_size(membership, size):
    async with asyncio.timeout(30):
        while len(share := await membership.changed()) != size:
            pass
    return share
