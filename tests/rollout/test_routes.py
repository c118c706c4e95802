import asyncio
from contextlib import AsyncExitStack

import pytest

from jitney import App, Context, Plan
from jitney.roles import ROLES, run_roles
from jitney.testing.model import ScriptedModel
from jitney_core.settings import load_settings
from tests.planner.shop import ending, plan, recorded, step
from tests.support.waiting import until


def desk(version, place=""):
    app = App("desk", version=version)

    @app.agent
    async def reply(ctx: Context, words: str) -> str:
        if ctx.task.labels.get("hold"):
            await ctx.ask("Go on?")
        return f"{words} by {version}{place}"

    @app.playbook(examples=["Hello there"])
    def greet(plan: Plan):
        return plan.step("say", skills="reply", input={"words": f"greeting {version}"})

    @app.playbook
    def curt(plan: Plan):
        return plan.step("say", skills="reply", input={"words": "curt"})

    return app


@pytest.fixture
def routes(tmp_path):
    path = tmp_path / "routes.yaml"
    path.write_text("[]")
    return path


@pytest.fixture
def start(sqlite_backend, routes):
    def start(app, roles=ROLES, pool="", **more):
        rollout = {"routes": str(routes), "pool": pool}
        return run_roles(app, roles, load_settings(**sqlite_backend, rollout=rollout, drain_seconds=0, **more))

    return start


async def answer(client, text="", **more):
    return await (await client.submit(text, **({} if text else {"playbook": "greet"}), **more)).result(30)


async def test_routes_reload_without_a_restart_and_running_tasks_keep_their_plan(start, routes):
    async with start(desk("1")) as running:
        client, gold = running.client, {"tier": "gold"}
        held = await client.submit(playbook="greet", labels=gold | {"hold": "yes"})
        [review] = await until(client.reviews.list)
        routes.write_text('- {name: gold, when: \'labels.tier == "gold" && playbook == "greet"\', playbook: curt}')

        async def is_curt():
            return await answer(client, labels=gold) == "curt by 1"

        await until(is_curt)
        assert await answer(client) == "greeting 1 by 1"
        task = await client.submit("Hello there", labels=gold)
        assert await task.result(60) == "curt by 1"
        [routed] = await recorded(task, "routed")
        assert routed["reason"].startswith("Route 'gold' chooses playbook curt: labels.tier")
        await review.approve()
        assert await held.result(30) == "greeting 1 by 1"


async def test_a_canary_and_a_pool_get_their_own_tasks_and_no_others(start, routes):
    routes.write_text("""
- {name: big, when: parameters.size > 100, pool: large}
- {name: canary, percent: 30, by: user, app: desk, version: 2}
""")
    async with AsyncExitStack() as stack:
        client = (await stack.enter_async_context(start(desk("1")))).client
        big = await client.submit(playbook="greet", parameters={"size": "500"})
        assert "in pool large: none is running" in (await until(lambda: recorded(big, "step_waiting")))[0]["reason"]
        await stack.enter_async_context(start(desk("1", " in the pool"), ["worker"], pool="large"))
        await stack.enter_async_context(start(desk("2"), ["worker"]))
        assert await big.result(30) == "greeting 1 by 1 in the pool"

        first, again = [await asyncio.gather(*(answer(client, user=f"u{n}") for n in range(30))) for _ in range(2)]
    assert first == again
    assert set(first) == {"greeting 1 by 1", "greeting 2 by 2"}
    assert 4 <= first.count("greeting 2 by 2") <= 14


async def test_a_shadows_version_never_serves_a_live_task(start, routes):
    routes.write_text("- {name: trial, shadow: true, app: desk, version: 2}")
    async with start(desk("2")) as running:
        client = running.client
        live = await client.submit(playbook="greet", task_id="t")
        await until(lambda: recorded(live, "planning_waits"))
        assert (await ending(client.task("t~shadow")))["value"] == "greeting 2 by 2"
        assert (await live.status()).state == "planning"
        async with start(desk("1"), ["worker"]):
            assert await live.result(30) == "greeting 1 by 1"


async def test_a_route_may_choose_the_planner_and_its_mode(start, routes):
    routes.write_text("- {name: planned, when: tenant == 'lab', mode: hybrid}")
    with ScriptedModel([{"phases": ["Say it"]}, plan(step("hi"))]) as model:
        more = {"models": {"default": model.settings()}, "planner": {"reflect_on": "nothing"}}
        async with start(desk("1"), **more) as running:
            assert await answer(running.client, "Hello there", tenant="lab") == "hi by 1"
            assert await answer(running.client, "Hello there") == "greeting 1 by 1"
