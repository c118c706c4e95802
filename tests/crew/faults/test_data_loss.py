"""A store or a topic that no longer holds what it did."""

import asyncio
import re
import shutil

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, NewTopic, RecordsToDelete
from redis import Redis

from jitney_core.bus import Lane, Topic
from jitney_core.bus.layout import lanes_of
from jitney_core.errors import Unreachable
from jitney_core.store.contract import FORMAT_VERSION
from tests.crew.faults.rig import (
    FULL_SIZE,
    TIMEOUT_SECONDS,
    administering,
    check_each_was_posted_once,
    eventually,
    lag_is_gone,
    post,
    yard_in,
)
from tests.support.servers import RedisServer
from tests.support.servers.redis_groups import command


@pytest.fixture
async def narrow_yard(kafka_backend, tmp_path):
    async with yard_in(tmp_path, kafka_backend | {"partitions": 1}) as scene:
        yield scene


async def halts(process, *words):
    assert await process.ended() in (1, 2)
    assert "Traceback" not in process.output()
    assert all(word in process.output() for word in words), process.output()
    return re.findall(r"(--accept-data-loss) ([0-9a-f-]+)", process.output())[-1:]


@pytest.mark.parametrize("loss", ["rolled back", "wiped"] if FULL_SIZE else ["rolled back"])
async def test_a_loss_halts_supervisors_until_it_is_accepted_and_then_no_write_is_repeated(
    loss, kafka_backend, tmp_path
):
    with RedisServer() as redis:
        async with yard_in(tmp_path, kafka_backend | {"store": redis.url}) as yard:
            crew, data, backup = yard.crew, redis.folder / "appendonlydir", tmp_path / "backup"
            supervisor, _ = await asyncio.gather(crew.serve("supervisor"), crew.serve("worker", "tools"))
            await post(yard, "open", before="backed-up", after="never-before-the-loss")
            await eventually(lambda: yard.notes("open"))
            shutil.copytree(data, backup)
            yard.open_gate("backed-up")
            await (await post(yard, "finished")).result(TIMEOUT_SECONDS)
            await eventually(lambda: yard.notes("never-before-the-loss"))
            await lag_is_gone(yard)

            if loss == "wiped":
                command(redis, "FLUSHALL")
            else:
                redis.kill()
                shutil.rmtree(data)
                shutil.copytree(backup, data)
                await asyncio.to_thread(redis.restart)
            await halts(supervisor, "has lost data", "--accept-data-loss")  # Although it had nothing to do.
            [accept] = await halts(crew.launch("supervisor"), "has lost data", "--accept-data-loss")

            accepting = await crew.serve("supervisor", *accept)
            yard.open_gate("never-before-the-loss")
            for id in ("open", "finished"):
                await eventually(lambda id=id: settled(yard, id))
            assert sorted(yard.notes("stamps")) == ["finished", "open"]

            await lag_is_gone(yard)
            assert await accepting.terminate() == 0
            crew.launch("supervisor")
            await post(yard, "fresh")
            await check_each_was_posted_once(yard, ["fresh"])
            assert not await yard.journal("fresh", "review_opened")


async def settled(yard, task_id):
    """Tell the crew that each write in doubt took effect, and say whether the task has succeeded."""
    try:
        for review in await yard.client.reviews.list(task_id=task_id):
            assert review.kind == "in_doubt"
            await review.answer("stamped")
        return (await yard.client.task(task_id).status()).state == "succeeded"
    except Unreachable:  # Its connection was to the server that was killed.
        return False


async def test_a_recreated_topic_halts_supervisors_even_after_it_has_grown_again(narrow_yard):
    yard, topic = narrow_yard, f"{narrow_yard.crew.settings['namespace']}.tasks"
    supervisor, _ = await asyncio.gather(yard.crew.serve("supervisor"), yard.crew.serve("worker", "tools"))
    await (await post(yard, "old")).result(TIMEOUT_SECONDS)
    await lag_is_gone(yard)

    async def is_made_again():
        return (await admin.create_topics([NewTopic(topic, 1, 1)])).topic_errors[0][1] == 0

    async with administering(yard) as admin:
        await admin.delete_topics([topic])
        await eventually(is_made_again)
    await halts(supervisor, "'tasks' has been recreated")

    new = [(await post(yard, f"new-{number}")).id for number in range(3)]
    [accept] = await halts(yard.crew.launch("supervisor"), "'tasks' has been recreated", "--accept-data-loss")
    yard.crew.launch("supervisor", *accept)
    await check_each_was_posted_once(yard, ["old", *new])


async def test_a_changed_partition_count_halts_supervisors_whatever_they_accept(narrow_yard):
    yard, namespace = narrow_yard, narrow_yard.crew.settings["namespace"]
    supervisor = await yard.crew.serve("supervisor")
    await lag_is_gone(yard)
    async with administering(yard) as admin:
        await admin.create_partitions({f"{namespace}.tasks": NewPartitions(2)})
        await halts(supervisor, "tasks now has 2 partitions", "new namespace")
        others = {lane.topic for lane in lanes_of(2, Topic) if lane.partition} - {Topic.TASKS}
        await admin.create_partitions({f"{namespace}.{topic}": NewPartitions(2) for topic in others})
    stubborn = yard.crew.launch("supervisor", "--accept-data-loss", "any", partitions=None)
    await halts(stubborn, "spread over 1 partitions", "new namespace")


async def test_tasks_lost_to_retention_halt_supervisors_and_get_a_dead_letter_once_that_is_accepted(narrow_yard):
    yard, lane = narrow_yard, Lane(Topic.TASKS, 0)
    for id in ("expired-1", "expired-2", "kept"):
        await post(yard, id)
    async with administering(yard) as admin:
        topic = TopicPartition(f"{yard.crew.settings['namespace']}.{lane.topic}", lane.partition)
        await admin.delete_records({topic: RecordsToDelete(2)})

    [accept] = await halts(yard.crew.launch("supervisor"), "offsets 0 to 1 of 'tasks'")
    yard.crew.launch("supervisor", "worker", "tools", *accept)
    await check_each_was_posted_once(yard, ["kept"])
    assert [letter.code for letter in await yard.client.dead_letters.list()] == ["expired_unread"]


async def test_a_store_of_a_newer_format_is_refused_by_name(narrow_yard):
    settings = narrow_yard.crew.settings
    with Redis.from_url(settings["store"]) as redis:
        assert redis.incr(f"{settings['namespace']}:format") == FORMAT_VERSION + 1
    await halts(narrow_yard.crew.launch("supervisor"), f"format version {FORMAT_VERSION + 1}", "Upgrade Jitney")
