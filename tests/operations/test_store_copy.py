"""A stopped crew moves to another store, and to another bus, with nothing lost and nothing done twice."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

import jitney
from jitney import App, Context, JitneyError, Plan, SettingsError, TaskCancelled
from jitney.client.direct import open_back_ends
from jitney.operations import store_copy
from jitney.operations.store_copy import copy_crew, reopen, rows
from jitney_core.settings import load_settings
from jitney_core.store import Change, Table
from tests.cli.shell import APP, Shell
from tests.support.servers.namespaces import delete_namespace
from tests.support.stores import opened_store
from tests.support.waiting import until

app, paid = App("till"), []


@app.tool(once="order")
def refund(order: str) -> str:
    paid.append(order)
    return f"refunded {order}"


@app.agent(skills={"clerk": 1})
async def clerk(ctx: Context, order: str, wait: bool) -> str:
    result = await ctx.call(refund, order=order)
    if wait:
        await ctx.wait_for("go")
    return result


@app.playbook
def pay(plan: Plan, order: str, wait: bool = False):
    return plan.step("pay", skills="clerk", input={"order": order, "wait": wait})


def submit(client, id, order, wait=False, **options):
    return client.submit(playbook="pay", parameters={"order": order, "wait": wait}, task_id=id, **options)


def folder(path, like):
    return like | dict.fromkeys(("bus", "store"), f"sqlite:///{path}")


def copy(old, new):
    return copy_crew(load_settings(**old), load_settings(**new))


@asynccontextmanager
async def running(settings):
    async with app.embedded(Path(), **settings) as client:
        yield client


@pytest.fixture
async def laptop(sqlite_backend):
    """A crew that has stopped with tasks finished, open and unread."""
    paid.clear()
    async with running(sqlite_backend) as client:
        for number in range(12):  # So that the old offsets are ahead of any on a new bus.
            await (await submit(client, f"done-{number}", f"A{number}")).result(timeout=60)
        for id in ("open", "doomed"):
            await submit(client, id, id, wait=True, labels={"name": id})

        async def both_wait():
            return len(paid) == 14 and len(await client.tasks(state="waiting")) == 2

        await until(both_wait)
    async with jitney.connect(**sqlite_backend) as client:
        await submit(client, "unread", "B1")
    return sqlite_backend


async def check_goes_on(settings):
    async with running(settings) as client:
        assert await client.task("unread").result(timeout=60) == "refunded B1"
        assert await client.task("done-3").result(timeout=60) == "refunded A3"
        assert await (await submit(client, "again", "A3")).result(timeout=60) == "refunded A3"
        await client.cancel_all(labels={"name": "doomed"})
        with pytest.raises(TaskCancelled):
            await client.task("doomed").result(timeout=20)
        await client.task("open").send("go")
        assert await client.task("open").result(timeout=60) == "refunded open"
        assert len(await client.tasks(state="succeeded")) == 15
    assert len(paid) == len(set(paid)) == 15


async def test_a_crew_goes_from_a_laptop_to_kafka_and_then_from_redis_to_postgresql(
    laptop, kafka_url, redis_url, postgres_url, request
):
    laptop_in_production = laptop | {"bus": kafka_url, "store": redis_url}
    request.addfinalizer(lambda: delete_namespace(laptop["namespace"], kafka_url, redis_url))
    assert (await copy(laptop, laptop_in_production)).records >= 1
    on_postgres = laptop_in_production | {"store": postgres_url}
    assert (await copy(laptop_in_production, on_postgres)).records == 0
    await check_goes_on(on_postgres)


async def test_an_interrupted_copy_cannot_be_opened_and_the_next_one_completes_it(laptop, tmp_path, monkeypatch):
    async def fail(*_):
        raise asyncio.CancelledError

    new = folder(tmp_path / "new", laptop)
    for module, step in ((rows, "verify_rows"), (store_copy, "move_partitions")):
        with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
            patch.setattr(module, step, fail)
            await copy(laptop, new)
        with pytest.raises(SettingsError, match="unfinished copy"):
            async with jitney.connect(**new):
                pass
    await copy(laptop, new)
    with pytest.raises(SettingsError, match="has moved"):
        async with running(laptop):
            pass
    newer = folder(tmp_path / "newer", laptop)
    await copy(new, newer)
    await check_goes_on(newer)


async def test_an_unread_bulk_signal_selects_the_same_tasks_on_the_new_bus(laptop, tmp_path):
    async with jitney.connect(**laptop) as client:
        await submit(client, "before", "C1", labels={"name": "doomed"})
        await client.cancel_all(labels={"name": "doomed"})
    await copy(laptop, new := folder(tmp_path / "new", laptop))
    async with jitney.connect(**new) as client:
        for number in range(8):
            await submit(client, f"after-{number}", "C2", labels={"name": "doomed"})
    async with running(new) as client:
        for id in ("doomed", "before"):
            with pytest.raises(TaskCancelled):
                await client.task(id).result(timeout=20)
        for number in range(8):
            assert await client.task(f"after-{number}").result(timeout=60) == "refunded C2"


async def test_a_copy_that_could_lose_or_repeat_work_is_refused(laptop, tmp_path):
    new, used = folder(tmp_path / "new", laptop), folder(tmp_path / "used", laptop)
    async with running(laptop):
        with pytest.raises(JitneyError, match="is running"):
            await copy(laptop, new)
    async with jitney.connect(**used) as client:
        await submit(client, "theirs", "D1")
    async with open_back_ends(load_settings(**used)) as (_, store):
        await store.commit(Change("a").put(Table("a", "theirs"), "", b""))
    for old, target, complaint in [
        (laptop, used, "not empty"),
        (laptop, laptop, "not empty"),
        (laptop, new | {"bus": used["bus"]}, "already has records"),
        (laptop | {"bus": used["bus"]}, new, "do not agree"),
        (folder(tmp_path / "nowhere", laptop), new, "There is no store"),
    ]:
        with pytest.raises(JitneyError, match=complaint):
            await copy(old, target)
    await copy(laptop, new)
    with pytest.raises(SettingsError, match="has moved"):
        await copy(laptop, folder(tmp_path / "second", laptop))
    async with jitney.connect(**laptop) as client:
        with pytest.raises(SettingsError, match="has moved"):
            await client.erase(user="ana")
    assert await reopen(load_settings(**laptop))
    await copy(laptop, folder(tmp_path / "second", laptop))


@pytest.mark.parametrize("rows_in_copy", [{}, {"k": b"other"}, {"k": b"v", "more": b""}])
async def test_verification_finds_a_row_that_is_missing_changed_or_extra(tmp_path, rows_in_copy):
    table, urls = Table("a", "t"), [f"sqlite:///{tmp_path / name}" for name in "ab"]
    async with opened_store(load_settings(store=urls[0])) as one, opened_store(load_settings(store=urls[1])) as other:
        await one.commit(Change("a").put(table, "k", b"v"))
        await other.commit(Change("a", rows=[(table, *row) for row in rows_in_copy.items()]))
        with pytest.raises(JitneyError, match="differs"):
            await rows.verify_rows(one, other)


def test_the_command_takes_a_folder_s_bus_along(tmp_path):
    with Shell(tmp_path, APP) as shell:
        shell.run("submit", "Refund five dollars")
        copied = shell.json("store", "copy", "sqlite:///.jitney", "sqlite:///./moved")
        assert (copied["records"], copied["bus"]) == (1, "sqlite:///./moved")
