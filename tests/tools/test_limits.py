import asyncio
import bisect
import time

import pytest

from jitney_core.errors import ToolError
from jitney_core.services.operations import Caller
from jitney_core.services.tools import CALL, SWITCH, Returned, Switch, ToolCall
from jitney_core.store import Change, Table
from jitney_tools.protection.instance_leases import LEASES
from jitney_tools.sources.python import PythonTool
from tests.support.waiting import until
from tests.tools.rig import use


class Door:
    """A tool whose calls stay inside until they are let out."""

    def __init__(self, **options):
        self.entered, self.open = [], asyncio.Event()

        async def door(who: str = ""):
            self.entered.append(who)
            await self.open.wait()

        self.tool = PythonTool(door, effect="read", **options)


def knock(service, who="", priority=0):
    return asyncio.create_task(service.handlers[CALL](Caller(priority=priority), ToolCall(who, "door", {"who": who})))


async def test_three_instances_keep_to_one_rate_and_lose_nothing(each_rig):
    starts = []

    async def ping():
        starts.append(time.time())

    services = [await each_rig.serve_tools(PythonTool(ping, effect="read", rate=200)) for _ in range(3)]
    replies = await asyncio.gather(*(use(service, "ping") for service in services for _ in range(200)))
    assert replies == [Returned(None, "read")] * 600
    assert max(bisect.bisect_left(starts, start + 1) - n for n, start in enumerate(starts)) <= 210


async def test_instances_share_their_seats(each_rig):
    inside, counts = set(), []

    async def work(n: int):
        inside.add(n)
        counts.append(len(inside))
        await asyncio.sleep(0.01)
        inside.remove(n)

    services = [await each_rig.serve_tools(PythonTool(work, concurrency=3)) for _ in range(3)]
    await asyncio.gather(*(use(services[n % 3], "work", n=n) for n in range(30)))
    assert (len(counts), max(counts) <= 3) == (30, True)


async def test_calls_wait_by_priority_in_a_bounded_line_that_holds_up_no_other_tool(rig):
    door = Door(concurrency=1)
    service = await rig.serve_tools(door.tool, PythonTool(lambda: "quick", name="other"), max_waiting=3)
    first = knock(service, "first")
    await until(lambda: door.entered)
    waiting = [knock(service, who, priority) for who, priority in [("low", -1), ("a", 0), ("b", 0), ("urgent", 9)]]
    assert (await waiting[0]).code == "overloaded"
    assert (await use(service, "other")).value == "quick"
    waiting[1].cancel()
    door.open.set()
    await asyncio.wait([first, *waiting])
    assert door.entered == ["first", "urgent", "b"]


async def test_a_cancelled_call_gives_its_seat_back(rig):
    door = Door(concurrency=1)
    service = await rig.serve_tools(door.tool)
    first = knock(service, "first")
    await until(lambda: door.entered)
    second = knock(service, "second")
    first.cancel()
    await until(lambda: "second" in door.entered)
    second.cancel()


async def test_a_dead_instances_seats_are_freed_with_its_lease(rig):
    held = b'{"parties": {"dead": {"seats": 1, "waiting": []}}}'
    lease = b'{"count": 0, "lease_seconds": 0.4}'
    await rig.store.commit(Change("tools").put(Table("tools", "seats"), "desk door", held).put(LEASES, "dead", lease))
    door = Door(concurrency=1)
    door.open.set()
    assert isinstance(await knock(await rig.serve_tools(door.tool)), Returned)
    assert await rig.store.get([(LEASES, "dead")]) == [None]


async def test_raising_a_limit_does_not_wait_out_the_old_one(rig):
    await use(await rig.serve(lambda: 1, name="ping", effect="read", rate="1/day"), "ping")
    assert (await use(await rig.serve(lambda: 2, name="ping", effect="read", rate=50), "ping")).value == 2


@pytest.mark.parametrize("limit", [{"concurrency": 1}, {"rate": "1/hour"}])
async def test_a_switch_at_any_instance_turns_away_the_calls_that_wait(rig, limit):
    door = Door(**limit)
    service, other = [await rig.serve_tools(door.tool) for _ in "12"]
    first = knock(service, "first")
    await until(lambda: door.entered)
    waiting = [knock(service, who) for who in "abc"]
    await other.handlers[SWITCH](Caller(), Switch("door", "off"))
    assert [reply.code for reply in await asyncio.gather(*waiting)] == ["switched_off"] * 3
    door.open.set()
    assert (await first, door.entered) == (Returned(None, "read"), ["first"])


async def test_a_switch_stops_a_call_between_its_tries(rig):
    tries = []

    async def send():
        tries.append(1)
        await service.handlers[SWITCH](Caller(), Switch("send", "off"))
        raise ToolError("Busy.", kind="transient")

    service = await rig.serve(send)
    assert ((await use(service, "send")).code, tries) == ("switched_off", [1])
