import asyncio

import pytest

from jitney_core.crew.degradation import Level
from jitney_core.errors import DefinitionError, InputError, ToolError
from jitney_core.services.operations import Caller
from jitney_core.services.tools import HEALTH, SWITCH, InDoubt, Returned, Switch
from jitney_tools.sources.python import PythonTool
from tests.support.waiting import until
from tests.tools.rig import call, use

DOWN = ToolError("down", code="down", kind="transient")
GONE = ToolError("gone", code="gone", kind="recoverable")
WRONG = ToolError("wrong", code="wrong")


class Downstream:
    def __init__(self, name, error=None):
        self.name, self.error, self.runs = name, error, 0

    def tool(self, **options):
        async def run(order_id: str = "A-1"):
            self.runs += 1
            if self.error:
                raise self.error
            return self.name

        return PythonTool(run, name=self.name, **options)


async def health(service):
    return (await service.handlers[HEALTH](Caller(), None))[0]


@pytest.mark.parametrize(
    ("effect", "error", "falls_back"),
    [
        ("read", DOWN, True),
        ("read", GONE, True),
        ("read", OSError(), True),
        ("read", WRONG, False),
        ("idempotent", OSError(), False),
        ("write", DOWN, True),
        ("write", OSError(), False),
    ],
)
async def test_a_fallback_runs_only_when_the_tool_can_have_done_nothing(rig, effect, error, falls_back):
    main, spare = Downstream("main", error), Downstream("spare")
    reply = await use(
        await rig.serve_tools(main.tool(effect=effect, fallback="spare"), spare.tool(effect=effect)), "main"
    )
    assert spare.runs == falls_back
    if falls_back:
        assert (reply.value, reply.details["fallback"]["tool"]) == ("spare", "spare")


async def test_a_write_and_its_fallback_run_once_between_them_whatever_is_switched(rig):
    main, spare = Downstream("main", GONE), Downstream("spare")
    service = await rig.serve_tools(main.tool(fallback="spare", once="order_id"), spare.tool())
    assert (await call(service)).value == "spare"
    main.error = None
    assert (await call(service, attempt=2)).value == (await call(service, task="t2")).value == "spare"
    assert (await call(service, {"order_id": "B"}, id="c2")).value == "main"
    for position in ("fallback", "off"):
        await service.handlers[SWITCH](Caller(), Switch("main", position))
        assert (await call(service, {"order_id": "B"}, id="c2", attempt=2)).value == "main"
    assert (main.runs, spare.runs) == (2, 1)


@pytest.mark.parametrize("guard", [{"needs_approval": True}, {"allow": "caller.user == 'boss'"}])
async def test_a_fallback_is_no_way_round_its_own_contract(rig, guard):
    spare = Downstream("spare")
    service = await rig.serve_tools(Downstream("main", GONE).tool(fallback="spare"), spare.tool(**guard))
    assert ((await use(service, "main")).code, spare.runs) == ("gone", 0)


@pytest.mark.parametrize(("name", "says"), [("spare", "more than 'read'"), ("spar", "Nearest: spare")])
async def test_a_fallback_that_cannot_work_stops_the_start(rig, name, says):
    with pytest.raises(DefinitionError, match=says):
        await rig.serve_tools(Downstream("main").tool(effect="read", fallback=name), Downstream("spare").tool())


async def test_fallbacks_that_name_each_other_end(rig):
    tools = Downstream("a", GONE).tool(fallback="b"), Downstream("b", GONE).tool(fallback="a")
    assert (await use(await rig.serve_tools(*tools), "a")).code == "gone"


@pytest.mark.parametrize(
    ("stale", "error", "stands_in"),
    [(None, GONE, False), (None, DOWN, False), (True, GONE, True), (True, DOWN, True), (True, WRONG, False)],
)
async def test_an_old_result_stands_in_only_when_asked_for_and_is_marked(rig, stale, error, stands_in):
    main = Downstream("main")
    service = await rig.serve_tools(main.tool(effect="read", stale=stale))
    assert await use(service, "main") == Returned("main", "read")
    main.error = error
    for degraded in ((), (Level.COMPONENT_DOWN,)):
        assert ("stale" in (await use(service, "main", {"degraded": degraded})).details) == stands_in


async def test_an_old_result_is_reviewed_as_a_new_one_would_be(rig):
    main = Downstream("main")
    service = await rig.serve_tools(main.tool(effect="read", stale=True, review="caller.agent == 'trainee'"))
    await use(service, "main")
    main.error = GONE
    assert (await use(service, "main", {"agent": "trainee"})).review


async def test_an_old_result_is_shared_by_instances_and_not_by_tenants_users_or_arguments(each_rig):
    await use(await each_rig.serve_tools(Downstream("main").tool(effect="read", stale=True)), "main")
    other = await each_rig.serve_tools(Downstream("main", GONE).tool(effect="read", stale=True))

    async def stands_in():
        return isinstance(await use(other, "main"), Returned)

    await until(stands_in)
    for who, arguments in [({"tenant": "rival"}, {}), ({"user": "bob"}, {}), ({}, {"order_id": "B"})]:
        assert (await use(other, "main", who, **arguments)).code == "gone"


async def test_an_old_result_expires(rig):
    main = Downstream("main")
    service = await rig.serve_tools(main.tool(effect="read", stale=0.05))
    await use(service, "main")
    main.error = GONE

    async def fails():
        return not isinstance(await use(service, "main"), Returned)

    await until(fails)


async def test_a_breaker_opens_for_every_instance_until_an_operator_closes_it(each_rig):
    main = Downstream("main", DOWN)
    first, second = [await each_rig.serve_tools(main.tool(effect="read", breaker=2), breaker_seconds=600) for _ in "12"]
    assert [(await use(first, "main")).code for _ in range(3)] == ["down", "down", "circuit_open"]
    assert ((await use(second, "main")).code, main.runs) == ("circuit_open", 6)
    assert ((await health(first)).failures, (await health(second)).breaker) == (6, "open")
    main.error = None
    await second.handlers[SWITCH](Caller(), Switch("main", "on"))
    assert (await use(second, "main")).value == "main"


async def test_one_tenants_failures_open_only_its_own_breaker(rig):
    main = Downstream("main", DOWN)
    service = await rig.serve_tools(main.tool(effect="read", retries=0), breaker_seconds=600)
    assert [(await use(service, "main")).code for _ in range(6)] == ["down"] * 5 + ["circuit_open"]
    assert (await use(service, "main", {"tenant": "bolt"})).code == "down"
    main.error = None
    assert (await use(service, "main", {"tenant": "bolt"})).value == "main"
    assert (await use(service, "main")).code == "circuit_open"


@pytest.mark.parametrize("tenants", ["abcde", "aaabb"])
async def test_an_outage_that_several_tenants_meet_opens_the_breaker_for_all(rig, tenants):
    main = Downstream("main", DOWN)
    service = await rig.serve_tools(main.tool(effect="read", retries=0), breaker_seconds=600)
    assert [(await use(service, "main", {"tenant": tenant})).code for tenant in tenants] == ["down"] * 5
    assert ((await use(service, "main", {"tenant": "new"})).code, main.runs) == ("circuit_open", 5)


async def test_a_half_open_breaker_lets_one_call_through_and_closes_if_it_succeeds(rig):
    release, runs = asyncio.Event(), []

    async def flaky():
        runs.append(1)
        if len(runs) == 1:
            raise DOWN
        await release.wait()

    service = await rig.serve_tools(PythonTool(flaky, effect="read", breaker=1, retries=0), breaker_seconds=1.5)
    await use(service, "flaky")

    async def is_half_open():
        return (await health(service)).breaker == "half_open"

    await until(is_half_open)
    calls = [asyncio.create_task(use(service, "flaky")) for _ in range(5)]
    await until(lambda: sum(it.done() for it in calls) == 4)
    release.set()
    assert sum(isinstance(reply, Returned) for reply in await asyncio.gather(*calls)) == 1
    assert (await health(service)).breaker == "closed"


async def test_callers_mistakes_do_not_open_a_breaker_and_timeouts_of_a_write_do(rig):
    service = await rig.serve_tools(Downstream("main", WRONG).tool(breaker=1))
    assert [(await use(service, "main")).code for _ in range(3)] == ["wrong"] * 3

    async def hang():
        await asyncio.Future()

    service = await rig.serve_tools(PythonTool(hang, timeout=0.01, breaker=1))
    assert isinstance(await use(service, "hang"), InDoubt)
    assert (await use(service, "hang")).code == "circuit_open"


async def test_an_operator_can_switch_a_tool_to_its_fallback_or_off(rig):
    main = Downstream("main")
    service = await rig.serve_tools(main.tool(effect="read", fallback="spare"), Downstream("spare").tool(effect="read"))
    switch = service.handlers[SWITCH]
    await switch(Caller(), Switch("main", "fallback"))
    assert (await use(service, "main")).value == "spare"
    await switch(Caller(), Switch("main", "off"))
    assert ((await use(service, "main")).code, main.runs) == ("switched_off", 0)
    with pytest.raises(InputError, match="no fallback"):
        await switch(Caller(), Switch("spare", "fallback"))


async def test_twice_the_p99_is_suggested_once_there_are_enough_tries(rig):
    service = await rig.serve_tools(Downstream("main").tool(effect="read"))
    await use(service, "main")
    assert (await health(service)).suggested_timeout_seconds is None
    await asyncio.gather(*(use(service, "main") for _ in range(30)))
    report = await health(service)
    assert (report.tries, report.failures, report.suggested_timeout_seconds) == (31, 0, 2 * report.p99_seconds)


async def test_an_injected_fault_is_classed_like_a_real_one(rig):
    main = Downstream("main")
    service = await rig.serve_tools(main.tool(effect="read", timeout=0.01, essential=False))

    async def stall(call, proceed):
        return await (proceed() if call.contract.essential else asyncio.Future())

    service.interceptors.append(stall)
    reply = await use(service, "main")
    assert (reply.code, reply.details["tries"], main.runs) == ("timeout", 3, 0)
