"""Each service dies after it has read, after it has written state, and after it has published.

One task meets all the crashes of a service in turn, and each process takes it a little further than the last.
"""

import asyncio
import sys

from tests.crew.faults.rig import YARD, check_each_was_posted_once, eventually, post

CRASHING = YARD.with_name("crashing.py")


async def crash(yard, role, moment, word):
    process = yard.crew.start(role, sys.executable, CRASHING, moment, word, "serve", role)
    assert await process.ended() == 137


async def test_a_supervisors_crashes_neither_lose_a_task_nor_repeat_its_step(yard):
    others = yard.crew.launch("worker", "tools", lease_seconds=10)
    await post(yard, "fated")
    await others.ready()
    await crash(yard, "supervisor", "before-commit", "fated")
    await crash(yard, "supervisor", "after-commit", "step_assigned")
    await crash(yard, "supervisor", "after-publish", "result:")
    yard.crew.launch("supervisor")

    await check_each_was_posted_once(yard, ["fated"])
    assert len(yard.notes("fated")) == 1


async def test_a_tool_services_crashes_leave_one_write_and_a_question_for_a_person(yard):
    yard.crew.launch("supervisor", "worker")
    task = await post(yard, "fated")
    await crash(yard, "tools", "before-commit", "ledger:fated")
    await crash(yard, "tools", "after-commit", "ledger:fated")
    fatal = asyncio.create_task(crash(yard, "tools", "before-publish", "stamped"))

    [review] = await eventually(lambda: yard.client.reviews.list(task_id=task.id))
    assert (review.kind, yard.notes("stamps")) == ("in_doubt", [])
    await review.approve()
    await fatal
    assert yard.notes("stamps") == ["fated"]
    yard.crew.launch("tools")

    await check_each_was_posted_once(yard, ["fated"])
