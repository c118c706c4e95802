import asyncio
import random
from collections import Counter

import pytest

from tests.support.waiting import until
from tests.workers.rig import Run, agent

CAPACITY = 2


@pytest.mark.parametrize("seed", range(10))
async def test_orders_in_any_sequence_never_run_an_attempt_twice_or_leak_a_slot(rig, seed):
    chance, began, running, peaks = random.Random(seed), Counter(), {}, []

    async def work(ctx, number: int, suspect: bool, calls: int):
        key = (ctx.task.id, number)
        began[key] += 1
        running[key] = suspect
        peaks.append((len(running), sum(running.values())))
        try:
            for _ in range(calls):
                await ctx.once("tick", lambda: 0)
            if calls == 3:
                await ctx.ask("Go on?")
        finally:
            del running[key]

    await rig.start(agent(work, capacity=CAPACITY))
    runs = {(f"t{task}", number): Run(rig, f"t{task}", "step", number) for task in range(12) for number in (1, 2, 3)}
    latest, allowed, stopped = Counter(), set(), set()

    async def order(task_id, number):
        run, kind = runs[task_id, number], chance.choice(["assign"] * 5 + ["stop", "recall"])
        if kind == "assign" and number > latest[task_id]:
            allowed.add((task_id, number))
        latest[task_id] = max(latest[task_id], number)
        if kind == "stop":
            stopped.add((task_id, number))
            await run.stop()
        elif kind == "recall":
            await run.recall()
        else:
            input = {"number": number, "suspect": chance.random() < 0.3, "calls": chance.randrange(4)}
            options = {"suspect": input["suspect"], "priority": chance.randrange(3)}
            await rig.assign(input=input, task_id=task_id, attempt=number, **options)

    for _ in range(10):
        await asyncio.gather(*(order(*chance.choice(list(runs))) for _ in range(6)))

    async def is_idle():
        presence = await rig.presence()
        return not presence.held and not presence.agents[0].steps and not presence.agents[0].lingering

    await until(is_idle)
    assert set(began.values()) == {1} and set(began) <= allowed
    assert all(steps <= CAPACITY and suspects <= 1 for steps, suspects in peaks)
    for task_id, number in allowed - stopped:
        if number == latest[task_id]:
            assert runs[task_id, number].kinds[-1] in ("succeeded", "handed_back")
