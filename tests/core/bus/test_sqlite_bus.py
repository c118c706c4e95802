import asyncio
import sys
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.bus.group_member import range_assignment
from jitney_core.errors import SettingsError
from jitney_core.sqlite import connect, folder_of
from tests.core.bus.rig import TASKS, following, numbered, numbers_in, opened, take
from tests.support.waiting import until

COUNT_UP = """
import asyncio, sys
from jitney_core.bus import Lane, Outgoing, Topic, open_bus
from jitney_core.settings import Settings

async def main():
    bus = await open_bus(Settings(bus=sys.argv[1], namespace=sys.argv[2]))
    for number in range(10_000):
        await bus.publish([Outgoing(Lane(Topic.TASKS, 0), None, b"%d" % number)])
        print(number, flush=True)

asyncio.run(main())
"""


def outsider(backend):
    return closing(connect(folder_of(backend["bus"]) / f"{backend['namespace']}.bus.db"))


def test_shares_cover_every_partition_once_and_evenly():
    for partitions in range(1, 20):
        for members in range(1, 20):
            shares = [range_assignment(index, members, partitions) for index in range(members)]
            assert [partition for share in shares for partition in share] == list(range(partitions))
            assert max(map(len, shares)) - min(map(len, shares)) <= 1


async def test_what_a_killed_process_had_confirmed_is_read_by_another(sqlite_backend):
    async with opened(sqlite_backend) as bus:
        reader = await following(bus, TASKS)
        arguments = ["-c", COUNT_UP, sqlite_backend["bus"], sqlite_backend["namespace"]]
        writer = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=asyncio.subprocess.PIPE)
        try:
            records = await take(reader, 20)
        finally:
            writer.kill()
        confirmed = len((await writer.communicate())[0].split())
        records += await take(reader, confirmed - 20)
        assert numbers_in(records) == list(range(max(20, confirmed)))
        await bus.publish(numbered([-1]))


async def test_a_locked_file_delays_publishing_but_not_reading(sqlite_backend):
    async with opened(sqlite_backend) as bus:
        await bus.publish(numbered([1]))
        reader = await following(bus, TASKS)
        with outsider(sqlite_backend) as db:
            db.execute("BEGIN IMMEDIATE")
            publishing = asyncio.create_task(bus.publish(numbered([2])))
            assert numbers_in(await take(reader, 1)) == [1]
            assert await reader.read(1, 0.05) == []
            assert not publishing.done()
        await publishing
        assert numbers_in(await take(reader, 1)) == [2]


async def test_records_expire_and_their_offsets_are_not_used_again(sqlite_backend):
    async with opened(sqlite_backend, retention_seconds=0.05) as bus:
        await bus.publish(numbered(range(3)))

        async def expired():
            return (await bus.extents([TASKS]))[TASKS].start == 3

        await until(expired)
    async with opened(sqlite_backend, retention_seconds=3_600) as bus:
        await bus.publish(numbered([9]))
        with capture_logs() as logs:
            (record,) = await take(await following(bus, TASKS), 1)
    assert (record.offset, record.value) == (3, b"9")
    assert [(log["log_level"], log["resumed_at_offset"]) for log in logs] == [("error", 3)]


async def test_a_file_of_a_later_format_is_refused(sqlite_backend):
    with outsider(sqlite_backend) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(SettingsError, match=r"has format 99.*Upgrade Jitney"):
        async with opened(sqlite_backend):
            pass


async def test_only_what_a_reader_has_claimed_bypasses_the_file(sqlite_backend):
    inbox, other = Lane(Topic.INBOX, 0), Lane(Topic.INBOX, 1)
    async with opened(sqlite_backend) as bus, opened(sqlite_backend) as elsewhere:
        reader, witness = await following(bus, inbox), await following(elsewhere, inbox, other)
        reader.claim(inbox, b"me")
        stored = [Outgoing(inbox, b"you", b"1"), Outgoing(other, b"me", b"2"), Outgoing(inbox, b"me", b"")]
        await bus.publish([*(Outgoing(inbox, b"me", b"%d" % number) for number in range(10, 20)), *stored])
        await elsewhere.publish([Outgoing(inbox, b"me", b"3")])
        heard = [record.value for record in await take(reader, 13)]
        assert [it for it in heard if len(it) == 2] == [b"%d" % number for number in range(10, 20)]
        assert [it for it in heard if len(it) < 2] == [b"1", b"", b"3"]

        await reader.close()
        await bus.publish([Outgoing(inbox, b"me", b"4")])
        assert sorted(record.value for record in await take(witness, 5)) == [b"", b"1", b"2", b"3", b"4"]
        assert sum(map(len, (await bus.extents([inbox, other])).values())) == 5
