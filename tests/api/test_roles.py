import asyncio
import gc
import threading
from contextlib import asynccontextmanager

import psutil
import pytest

from jitney import App, JitneyError, SettingsError
from jitney.roles import ROLES, run_roles
from jitney_core.crew.heartbeat import Heartbeat
from jitney_core.settings import load_settings
from tests.api.shop import HELD, Shop
from tests.support.waiting import until


async def test_leaving_leaks_nothing_and_an_open_task_goes_on_at_the_next_start(shop, backend, tmp_path):
    async def visit():
        shop.holding.clear()
        async with shop.app.embedded(tmp_path, **backend) as client:
            await (await client.submit(playbook="order_status")).result(30)
            await client.tools.call("find_order", {"order_id": "A-1"})
            task = await client.submit(task_id="t1", **HELD)
            await shop.holding.wait()
            await task.status()

    def threads():
        return {thread for thread in threading.enumerate() if not thread.name.startswith("asyncio_")}

    tasks_before, threads_before = asyncio.all_tasks(), threads()
    await visit()
    gc.collect()
    files_before = psutil.Process().num_fds()
    await visit()
    assert asyncio.all_tasks() == tasks_before
    await until(lambda: threads() <= threads_before and psutil.Process().num_fds() <= files_before)

    shop.release.set()
    async with shop.app.embedded(tmp_path, **backend) as client:
        assert await client.task("t1").result(30) == "released"


async def test_two_embedded_apps_share_a_process_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("JITNEY_BUS", f"sqlite:///{tmp_path / 'elsewhere'}")
    one, two = Shop(), Shop()
    async with one.app.embedded(tmp_path / "one") as first, two.app.embedded(tmp_path / "two") as second:
        for client, value in ((first, 1), (second, 2)):
            await (await client.submit(task_id="t1", skills="echo", parameters={"value": value})).result(30)
    assert (one.echoed, two.echoed) == ([1], [2])
    assert not (tmp_path / "elsewhere").exists()


async def test_lifespans_open_in_order_and_close_in_reverse_even_after_an_error(tmp_path):
    app, story = App("desk"), []

    @app.lifespan
    def plain():
        story.append("open 1")
        yield
        story.append("close 1")

    @app.lifespan()
    @asynccontextmanager
    async def wrapped(client):
        story.append("open 2")
        yield
        story.append(f"close 2 with {len(await client.tasks())} tasks")

    with pytest.raises(KeyError):
        async with app.embedded(tmp_path):
            raise KeyError
    assert story == ["open 1", "open 2", "close 2 with 0 tasks", "close 1"]


async def test_a_role_that_dies_fails_every_call_that_waits(shop, sqlite_backend, monkeypatch):
    fault = asyncio.get_running_loop().create_future()

    async def die(_):
        raise await asyncio.shield(fault)

    monkeypatch.setattr(Heartbeat, "guard_against_stalls", die)
    async with run_roles(shop.app, ROLES, load_settings(**sqlite_backend), embedded=True) as running:
        task = await running.client.submit(**HELD)
        waits = asyncio.gather(task.result(), anext(task.events(after=99)), return_exceptions=True)
        await shop.holding.wait()
        fault.set_result(OSError("the disk is on fire"))
        assert await running.crash is fault.result()
        assert [error.__cause__ for error in await waits] == [fault.result()] * 2
        with pytest.raises(JitneyError, match="the disk is on fire"):
            await running.client.submit(**HELD)


async def test_closing_the_client_ends_its_waits(shop, tmp_path):
    async with shop.app.embedded(tmp_path) as client:
        waiting = asyncio.create_task((await client.submit(**HELD)).result())
        await shop.holding.wait()
    for call in (waiting, client.tasks()):
        with pytest.raises(JitneyError, match="has been closed"):
            await call


async def test_only_narrows_the_kind_that_it_names(shop, sqlite_backend):
    async with run_roles(shop.app, ["worker", "tools"], load_settings(**sqlite_backend), only=["echo"]) as running:
        [worker] = await running.client.workers()
        assert [agent.name for agent in worker.agents] == ["echo"]
        assert await running.client.tools.call("refund", {"amount": 1}) == "paid"


@pytest.mark.parametrize(
    ("app", "roles", "only", "cause"),
    [
        (None, ["worker"], [], "needs an app"),
        (None, ["boss"], [], "no role 'boss'"),
        (App("jitney"), ["worker"], [], "kept for the built-in agents"),
        (Shop().app, ["worker"], ["ecoh"], "Nearest: echo"),
    ],
)
async def test_roles_that_cannot_run_are_refused(sqlite_backend, app, roles, only, cause):
    with pytest.raises(SettingsError, match=cause):
        async with run_roles(app, roles, load_settings(**sqlite_backend), only=only):
            pass


async def test_leaving_lets_a_write_finish_so_that_it_is_not_left_in_doubt(tmp_path):
    app, started, finish, payments = App("desk"), asyncio.Event(), asyncio.Event(), []

    @app.tool
    async def pay() -> str:
        started.set()
        await finish.wait()
        payments.append("paid")
        return "paid"

    async def finish_once_the_worker_is_stopping():
        async def stopping():
            return all(worker.state != "ready" for worker in await client.workers())

        await until(stopping)
        finish.set()

    async with app.embedded(tmp_path) as client:
        await client.submit(task_id="t1", plan={"steps": [{"id": "pay", "tool": "pay"}]})
        await started.wait()
        finishing = asyncio.create_task(finish_once_the_worker_is_stopping())
    await finishing
    async with app.embedded(tmp_path) as client:
        assert await client.task("t1").result(30) == "paid"
    assert payments == ["paid"]
