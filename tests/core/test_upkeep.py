import asyncio
from itertools import islice

from jitney_core.errors import Unreachable
from jitney_core.process.background import stop_tasks
from jitney_core.process.upkeep import backoff, repeat
from tests.support.waiting import until


async def test_a_backlog_is_worked_off_without_the_pause_whatever_other_chores_raise():
    backlog = [False, True, True]

    async def fails():
        raise Unreachable("The store is down.") if len(backlog) % 2 else KeyError

    async def works():
        return backlog.pop()

    running = asyncio.create_task(repeat(3_600, fails, works))
    await until(lambda: not backlog)
    assert not running.done()
    await stop_tasks(running)
    assert running.cancelled()


def test_pauses_double_up_to_the_longest():
    assert list(islice(backoff(1, 5), 5)) == [1, 2, 4, 5, 5]
