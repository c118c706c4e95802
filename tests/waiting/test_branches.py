import asyncio

import pytest

from jitney import Context
from jitney_core.process import clock
from tests.simulation.crew import simulated
from tests.waiting.rig import serve, until_waiting


async def nested(leg, names):
    return [value for [value] in await asyncio.gather(*(asyncio.gather(leg(name)) for name in names))]


@pytest.mark.parametrize("together", [lambda leg, names: asyncio.gather(*map(leg, names)), nested])
@simulated
async def test_branches_with_equal_sleeps_each_sleep_in_full(crew, together):
    async def sleeps(ctx: Context):
        async def leg(name):
            woken = []
            for round in range(3):
                await ctx.sleep(20)
                woken.append(await ctx.once(f"{name}{round}", clock.now))
            return woken

        return await together(leg, "abc")

    client, _ = await serve(crew, sleeps)
    began = clock.now()
    legs = await (await client.submit(skills="sleeps")).result()
    assert [[(at - began) // 20 for at in woken] for woken in legs] == [[1, 2, 3]] * 3


@simulated
async def test_a_branch_gets_the_same_signals_in_every_replay(crew):
    seen = {}

    async def hears(ctx: Context):
        async def leg(name):
            for round in range(2):
                seen.setdefault((name, round), set())
                value = await ctx.wait_for("job")
                seen[name, round].add(value)

        await asyncio.gather(leg("a"), leg("b"))

    client, _ = await serve(crew, hears)
    task = await client.submit(skills="hears")
    for number in range(4):
        await until_waiting(task)
        await task.send("job", number)
        await asyncio.sleep(1)
    await task.result()
    assert seen == {("a", 0): {0}, ("b", 0): {1}, ("a", 1): {2}, ("b", 1): {3}}
