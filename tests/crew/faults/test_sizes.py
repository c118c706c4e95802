"""The largest values, the stated limits, and storage that stays bounded."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from jitney import TaskFailed, TaskRefused
from jitney_core import limits
from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.bus.layout import HEARTBEATS, lanes_of
from jitney_core.errors import InputError
from jitney_core.services.blobs import REFERENCE, Blobs, StoredChunks
from tests.crew.faults.rig import FULL_SIZE, TIMEOUT_SECONDS, eventually, post, yard_in
from tests.support.crew import ROLES, messages_on
from tests.support.servers import RedisServer


@pytest.fixture
def own_redis():
    """Its commits would slow the other tests of a shared one."""
    with RedisServer() as redis:
        yield redis


def nested(depth):
    return [nested(depth - 1)] if depth else 0


async def failure_of(submission, kind=TaskFailed):
    with pytest.raises(kind) as failure:
        await (await submission).result(TIMEOUT_SECONDS)
    return failure.value


@pytest.mark.timeout(400)
async def test_large_values_pass_as_input_checkpoint_step_value_and_result(kafka_backend, own_redis, tmp_path):
    text = "<" + "x" * (limits.VALUE_BYTES - 2 if FULL_SIZE else 4 * limits.RECORD_BYTES) + ">"
    async with yard_in(tmp_path, kafka_backend | {"store": own_redis.url, "lease_seconds": 5}) as yard:
        await (yard.crew.serve_each(*ROLES) if FULL_SIZE else yard.crew.serve(*ROLES))
        steps = [
            {"id": "turn", "skills": "reflect", "input": {"text": {"$param": "text"}}},
            {"id": "pass", "skills": "echo", "input": {"value": {"$step": "turn"}}},
        ]
        task = await yard.client.submit(plan={"steps": steps, "result": {"$step": "pass"}}, parameters={"text": text})
        await asyncio.wait_for(answer_first_question(yard), 300)

        assert (await task.result(300) == text[::-1]) is True  # Spares a failure its comparison of two such texts.
        assert (len(yard.notes(task.id)), len(yard.notes("mirrored"))) == (2, 1)
        blob = json.loads((await yard.outcome(task.id)).result_data)[REFERENCE]
        assert (json.loads(await Blobs(StoredChunks(yard.store)).get(blob)) == text[::-1]) is True
        for topic in (Topic.TASKS, Topic.REPORTS, Topic.EVENTS, Topic.RESULTS):
            assert max(message.ByteSize() for message in await messages_on(yard.bus, topic)) <= limits.RECORD_BYTES


async def answer_first_question(yard):
    while not (reviews := await yard.client.reviews.list()):
        await asyncio.sleep(0.1)
    await reviews[0].answer(True)


async def test_each_limit_refuses_by_name_and_the_crew_goes_on(sqlite_backend, tmp_path):
    async with yard_in(tmp_path, sqlite_backend | {"lease_seconds": 5, "max_open_tasks_per_tenant": 1}) as yard:
        await yard.crew.serve(*ROLES, retries=0)
        submit, too_long = yard.client.submit, limits.VALUE_BYTES + 2_000

        with pytest.raises(InputError, match="limit is 32 MiB"):
            await submit(skills="echo", parameters={"value": "x" * too_long})
        with pytest.raises(InputError, match="64 levels"):
            await submit(skills="echo", parameters={"value": nested(limits.NESTING + 1)})
        assert "32 MiB" in str(await failure_of(submit(skills="grow", parameters={"characters": too_long})))

        error = await failure_of(submit(skills="grow", parameters={"characters": 5_000_000, "fail": True}))
        assert "xxx" in str(error)
        assert len(str(error)) < 5_000

        steps = [{"id": f"s{number}", "skills": "nest"} for number in range(limits.STEPS_PER_TASK + 1)]
        assert "10,000" in str(await failure_of(submit(plan={"steps": steps}), TaskRefused))
        step = {"id": "all", "skills": "nest", "each": {"$param": "items"}}
        items = {"items": [0] * limits.STEPS_PER_TASK}
        assert (await failure_of(submit(plan={"steps": [step]}, parameters=items))).code == "too_many_steps"
        assert (await failure_of(submit(skills="nest"))).code == "too_deep"

        held = await submit(skills="post", parameters={"before": "room"}, tenant="busy")
        await eventually(lambda: yard.notes(held.id))
        assert (await failure_of(submit(skills="post", tenant="busy"), TaskRefused)).code == "too_many_tasks"
        assert await (await submit(skills="post", tenant="other")).result(TIMEOUT_SECONDS) == "1"


@pytest.mark.slow
async def test_finished_tasks_their_blobs_dead_letters_and_the_log_expire_and_open_tasks_stay(sqlite_backend, tmp_path):
    def rows():
        [path] = (tmp_path / "state").glob("*.store.db")
        with closing(sqlite3.connect(path)) as database:
            return "\n".join(database.iterdump())

    def stored(text):
        return text in (dump := rows()) or text.encode().hex().upper() in dump

    async def log_is_empty():
        topics = [topic for topic in Topic if topic not in HEARTBEATS]
        extents = await yard.bus.extents(lanes_of(yard.bus.partitions, topics))
        # A running role keeps sending echoes to its own inbox, so there only the old records can be gone.
        return not any(kept and not (lane.topic is Topic.INBOX and kept.start) for lane, kept in extents.items())

    async with yard_in(tmp_path, sqlite_backend | {"retention_seconds": 3, "lease_seconds": 5}) as yard:
        await yard.crew.serve(*ROLES)
        lasting = await post(yard, "lasting", before="later")
        await yard.bus.publish([Outgoing(Lane(Topic.TASKS, 0), None, b"\xffgarbage")])
        await yard.client.task("never-came").cancel()
        await (await post(yard, "written")).result(TIMEOUT_SECONDS)
        large = await yard.client.submit(skills="grow", parameters={"characters": 300_000}, task_id="large-one")
        await large.result(TIMEOUT_SECONDS)
        assert stored("large-one")

        await eventually(lambda: not any(map(stored, ("written", "large-one", "never-came", "garbage", "x" * 1_000))))
        await eventually(log_is_empty)
        yard.open_gate("later")
        assert await lasting.result(TIMEOUT_SECONDS) == "1"
