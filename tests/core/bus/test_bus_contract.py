"""What holds on every back end."""

import asyncio
import random
import signal
import sys
import time
from contextlib import asynccontextmanager

import pytest

from jitney_core.bus import SINGLE, Lane, Outgoing, Topic
from jitney_core.bus.layout import LARGEST_RECORD_BYTES, lanes_of
from jitney_core.errors import InputError, SettingsError, Unreachable
from jitney_core.process import clock
from tests.core.bus.rig import (
    CONTROL,
    EVERY_PARTITION,
    TASKS,
    following,
    numbered,
    numbers_in,
    opened,
    share_of_size,
    take,
)
from tests.support.waiting import until

JOIN_AND_STAY = """
import asyncio, sys
from jitney_core.bus import open_bus
from jitney_core.settings import Settings

async def main():
    bus = await open_bus(Settings(bus=sys.argv[1], namespace=sys.argv[2], lease_seconds=float(sys.argv[3])))
    await bus.join("other")
    await asyncio.sleep(120)

asyncio.run(main())
"""


@asynccontextmanager
async def another_member(backend, lease_seconds):
    """In a process of its own, which is killed at the end."""
    arguments = [JOIN_AND_STAY, backend["bus"], backend["namespace"], str(lease_seconds)]
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", *arguments)
    try:
        yield process
    finally:
        process.kill()
        await process.wait()


@pytest.fixture
async def bus(backend):
    async with opened(backend) as bus:
        yield bus


async def test_every_lane_exists_and_gives_back_exactly_what_it_was_given(bus):
    lanes = lanes_of(4)
    assert len(lanes) == 4 * (len(Topic) - len(SINGLE)) + len(SINGLE)
    assert await bus.extents(lanes) == dict.fromkeys(lanes, range(0))

    shapes = [(None, None, []), (b"", b"", []), (b"\xff", b"\x00\xff", [("é", b"1"), ("é", b"")])]
    before = time.time()
    await bus.publish([Outgoing(lane, *shape) for lane in lanes for shape in shapes])

    records = await take(await following(bus, *lanes), 3 * len(lanes))
    for lane in lanes:
        found = [(one.offset, (one.key, one.value, list(one.headers))) for one in records if one.lane == lane]
        assert found == list(enumerate(shapes))
    assert all(before - 60 < record.at < time.time() + 60 for record in records)
    assert await bus.extents(lanes) == dict.fromkeys(lanes, range(3))


async def test_a_namespace_keeps_its_records_and_its_partition_count(backend):
    async with opened(backend) as bus:
        await bus.publish(numbered([7]))
    async with opened(backend, partitions=None) as bus:
        assert bus.partitions == 4
        assert numbers_in(await take(await following(bus, TASKS), 1)) == [7]
    async with opened(backend, namespace=f"{backend['namespace']}-2", partitions=1) as bus:
        assert await bus.extents([TASKS]) == {TASKS: range(0)}
    with pytest.raises(SettingsError, match="made with 4 partitions, but the setting 'partitions' is 5"):
        async with opened(backend, partitions=5):
            pass


async def test_processes_that_start_at_once_agree(backend):
    async def start():
        async with opened(backend) as bus:
            await bus.publish(numbered([1]))

    await asyncio.gather(*(start() for _ in range(4)))
    async with opened(backend) as bus:
        assert await bus.extents([TASKS]) == {TASKS: range(4)}


async def test_concurrent_calls_keep_their_order_and_share_their_writes(bus):
    await asyncio.gather(*(bus.publish(numbered([number])) for number in range(2_000)))
    records = await take(await following(bus, TASKS), 2_000)
    assert numbers_in(records) == list(range(2_000))
    assert len({record.at for record in records}) <= 2  # A write stamps all of its records alike.


async def test_a_waiting_reader_is_woken_by_a_write_from_elsewhere(backend, bus):
    reader = await following(bus, TASKS, CONTROL)
    assert await reader.read(10, 0.05) == []
    waiting = asyncio.create_task(reader.read(10, 3_600))
    async with opened(backend) as other:
        await other.publish(numbered([1], CONTROL))
    assert numbers_in(await waiting) == [1]


async def test_follow_rewinds_skips_and_drops_lanes(bus):
    await bus.publish(numbered(range(100)) + numbered([500], CONTROL))
    reader = await following(bus, TASKS)
    assert numbers_in(await take(reader, 2)) == [0, 1]
    reader.follow({TASKS: 2})
    assert numbers_in(await take(reader, 1)) == [2]
    reader.follow({TASKS: 70})
    assert numbers_in(await take(reader, 1)) == [70]
    reader.follow({TASKS: 1})
    assert numbers_in(await take(reader, 1)) == [1]
    reader.follow({CONTROL: 0})
    assert numbers_in(await reader.read(10, 30)) == [500]
    assert await reader.read(10, 0) == []


async def test_a_backlog_in_one_lane_hides_no_other(bus):
    await bus.publish(numbered(range(10_000)))
    reader = await following(bus, TASKS, CONTROL)
    await take(reader, 1)
    await bus.publish(numbered([-1], CONTROL))

    async def signal_arrives():
        return CONTROL in {record.lane for record in await reader.read(2, 0)}

    await until(signal_arrives)
    assert (await take(reader, 1))[0].offset < 1_000


async def test_cancelled_reads_lose_nothing(bus):
    reader = await following(bus, TASKS)
    chance, records = random.Random(1), []

    async def publish():
        for first in range(0, 300, 5):
            await bus.publish(numbered(range(first, first + 5)))

    async def read():
        records.extend(await reader.read(3, 30))

    publishing = asyncio.create_task(publish())
    async with asyncio.timeout(60):
        while len(records) < 300:
            reading = asyncio.create_task(read())
            for _ in range(chance.randrange(4)):
                await asyncio.sleep(0)
            reading.cancel()
    await publishing
    assert numbers_in(records) == list(range(300))


async def test_a_cancelled_publish_harms_none_that_share_its_write(bus):
    calls = [asyncio.create_task(bus.publish(numbered([number]))) for number in range(40)]
    for call in calls[::2]:
        await asyncio.sleep(0)
        call.cancel()
    await asyncio.gather(*calls[1::2])
    written = numbers_in(await take(await following(bus, TASKS), len((await bus.extents([TASKS]))[TASKS])))
    assert written == sorted(written)
    assert set(range(1, 40, 2)) <= set(written)


async def test_the_largest_records_pass_and_a_bad_call_is_refused_whole(bus):
    with pytest.raises(InputError, match="too large for topic 'tasks'"):
        await bus.publish([*numbered([1]), Outgoing(TASKS, None, bytes(LARGEST_RECORD_BYTES))])
    with pytest.raises(InputError, match="'presence' has no partition 1"):
        await bus.publish(numbered([1]) + numbered([2], Lane(Topic.PRESENCE, 1)))

    value = random.Random(1).randbytes(LARGEST_RECORD_BYTES - 32)
    await bus.publish([Outgoing(lane, None, value) for lane in (TASKS, CONTROL) for _ in range(3)])
    assert {record.value for record in await take(await following(bus, TASKS, CONTROL), 6)} == {value}


async def test_a_closed_bus_refuses_to_publish_and_leaves_no_task_behind(backend):
    before = asyncio.all_tasks()
    async with opened(backend) as bus:
        await bus.publish(numbered([1]))
        await take(await following(bus, TASKS), 1)
        await (await bus.join("a")).changed()
    with pytest.raises(Unreachable, match="closed"):
        await bus.publish(numbered([2]))
    await until(lambda: asyncio.all_tasks() <= before)


async def test_members_share_the_partitions_and_inherit_marks_without_waiting_for_a_lease(backend):
    async with opened(backend, lease_seconds=120) as one, opened(backend, lease_seconds=120) as other:
        first = await one.join("a")
        assert await share_of_size(first, 4) == EVERY_PARTITION
        assert await first.marks([TASKS]) == {}

        second = await other.join("b")
        assert await share_of_size(first, 2) | await share_of_size(second, 2) == EVERY_PARTITION
        await first.mark({TASKS: 3})
        await until(lambda: second.marks([TASKS]))
        await first.mark({TASKS: 5})
        await first.leave()

        assert await share_of_size(second, 4) == EVERY_PARTITION
        assert await second.marks([TASKS, CONTROL]) == {TASKS: 5}


async def test_a_frozen_member_loses_its_partitions_and_gets_a_share_when_it_wakes(backend, bus):
    survivor = await bus.join("survivor")
    async with another_member(backend, lease_seconds=1) as other:
        await share_of_size(survivor, 2)
        other.send_signal(signal.SIGSTOP)
        assert await share_of_size(survivor, 4) == EVERY_PARTITION
        other.send_signal(signal.SIGCONT)
        await share_of_size(survivor, 2)


async def test_on_one_host_a_frozen_members_lease_ends_although_the_clock_was_set_back(sqlite_backend, monkeypatch):
    async with opened(sqlite_backend, lease_seconds=1) as bus:
        survivor = await bus.join("survivor")
        async with another_member(sqlite_backend, lease_seconds=1) as other:
            await share_of_size(survivor, 2)
            other.send_signal(signal.SIGSTOP)
            monkeypatch.setattr(clock, "now", lambda: time.time() - 600)
            assert await share_of_size(survivor, 4) == EVERY_PARTITION


async def test_the_partitions_of_a_killed_member_pass_on(backend, bus):
    # SQLite sees the death itself, so there the test would time out if it waited for the lease.
    lease_seconds = 3_600 if backend["bus"].startswith("sqlite") else 2
    survivor = await bus.join("survivor")
    async with another_member(backend, lease_seconds):
        await share_of_size(survivor, 2)
    assert await share_of_size(survivor, 4) == EVERY_PARTITION
