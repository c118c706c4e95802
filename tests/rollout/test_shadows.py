import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from jitney import App, Context, Plan
from jitney.cli.actions.ended_tasks import read_task_state
from jitney.loading import load_app
from jitney.operations.route_comparison import compare
from jitney_core.bus import Topic, open_bus
from jitney_core.settings import load_settings
from tests.planner.shop import ending, open_review, recorded
from tests.support.crew import messages_on
from tests.support.waiting import until

DESK = Path(__file__).parents[2] / "examples" / "support_desk" / "desk.py"


def routes_in(folder, text):
    (folder / "routes.yaml").write_text(text)
    return {"routes": str(folder / "routes.yaml")}


async def shadow_of(client, task):
    [routed] = await until(lambda: recorded(task, "routed"))
    return client.task(routed["shadow"])


async def test_a_shadow_run_of_the_desks_refund_changes_no_row(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_DB", str(tmp_path / "shop.db"))

    def rows():
        with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
            return list(shop.iterdump())

    rollout = routes_in(tmp_path, "- {name: trial, shadow: true, when: has(labels.trial), playbook: refund_order}")
    async with load_app(str(DESK)).embedded(tmp_path, rollout=rollout, **backend) as client:

        async def ask(order, **more):
            task = await client.submit(playbook="order_status", parameters={"order_id": order}, **more)
            await task.result(60)
            return task

        lives = [await ask("A-1042")]
        before, shadows = rows(), []
        for order in ("A-1043", "A-1045"):  # The second would need approval.
            lives.append(await ask(order, labels={"trial": "yes"}))
            shadows.append(await shadow_of(client, lives[-1]))
            assert (await ending(shadows[-1]))["state"] == "succeeded"
        assert rows() == before
        assert not await client.reviews.list()
        assert (await shadows[0].status()).priority == -100

        tasks = [await read_task_state(client, task.id) for task in lives + shadows]
        [report] = compare(tasks[:3], {task.id: task for task in tasks[3:]})
        assert (report.route, report.agreeing) == ("trial", {"outcome": 2, "writes": 0, "result": 0})
        assert report.differences[0].shadow == 'refund({"amount":24.5,"order_id":"A-1043"})'

        # The shadow has not used up the order's one refund.
        lives.append(await client.submit(playbook="refund_order", parameters={"order_id": "A-1043"}))
        await lives[-1].result(60)
        assert len(rows()) == len(before) + 1
        assert {task.id for task in await client.tasks()} == {task.id for task in lives}
    bus = await open_bus(load_settings(**backend))
    results = await messages_on(bus, Topic.RESULTS)
    await bus.close()
    assert {message.task_id for message in results} == {task.id for task in lives}


@pytest.fixture
def app():
    app = App("notes")

    @app.agent
    async def scribe(ctx: Context, note: str) -> str:
        await ctx.memory.forget(scope="kept")
        await ctx.memory.remember(note)
        return note

    @app.agent
    async def asker(ctx: Context) -> str:
        return await ctx.ask("Well?")

    @app.playbook
    def idle(plan: Plan):
        return "nothing"

    @app.playbook
    def note(plan: Plan):
        return plan.step("note", skills="scribe", input={"note": "from the shadow"})

    @app.playbook
    def ask(plan: Plan):
        return plan.step("ask", skills="asker")

    return app


async def test_a_shadow_leaves_no_memory_and_no_turn_and_asks_nobody(app, tmp_path):
    routes = "- {name: a, shadow: true, when: text == 'a', playbook: note}\n- {name: b, shadow: true, playbook: ask}"
    async with app.embedded(tmp_path, rollout=routes_in(tmp_path, routes)) as client:
        await client.memory.remember("from before", scope="kept")
        live = await client.submit("a", playbook="idle", conversation="c")
        assert (await ending(await shadow_of(client, live)))["value"] == "from the shadow"
        assert [hit.text for hit in await client.memory.recall("from")] == ["from before"]
        assert [turn.task_id for turn in (await client.memory.conversation("c")).turns] == [live.id]

        asking = await shadow_of(client, await client.submit(playbook="idle"))
        assert "asks nobody" in (await ending(asking))["message"]
        assert not await client.reviews.list()


async def test_a_shadow_takes_none_of_its_tenants_room_and_is_cancelled_with_its_task(app, tmp_path):
    rollout = routes_in(tmp_path, "- {name: away, shadow: true, pool: nowhere}")
    async with app.embedded(tmp_path, rollout=rollout, max_open_tasks_per_tenant=2) as client:
        live = await client.submit(playbook="ask")
        shadow = await shadow_of(client, live)
        await until(lambda: recorded(shadow, "step_waiting"))
        await open_review(client, await client.submit(playbook="ask"))
        await live.cancel()
        assert (await ending(shadow))["state"] == "cancelled"


async def test_a_shadow_waits_for_no_time_and_no_signal(app, tmp_path):
    @app.agent
    async def patient(ctx: Context) -> list:
        await ctx.sleep(3600)
        winner = await ctx.first(told=ctx.wait_for("go"), late=ctx.sleep(3600))
        with pytest.raises(TimeoutError):
            await ctx.wait_for("go")
        return [winner, await ctx.run("idle")]

    @app.playbook
    def wait(plan: Plan):
        return plan.step("wait", skills="patient", after=plan.step("cool_off", sleep=3600))

    async with app.embedded(
        tmp_path, rollout=routes_in(tmp_path, "- {name: a, shadow: true, playbook: wait}")
    ) as client:
        shadow = await shadow_of(client, await client.submit(playbook="idle"))
        assert (await ending(shadow))["value"] == [["late", None], "nothing"]
