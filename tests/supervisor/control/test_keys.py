import asyncio
from datetime import timedelta

import pytest

from jitney import App, Context, InputError, Plan, TaskFailed, TaskRefused
from jitney_core.bus import Topic
from jitney_core.settings import Settings
from jitney_core.tasks import events
from jitney_core.tasks.keys import Key, Place
from jitney_core.tasks.repository.ownership import OWNER, Ownership
from jitney_core.tasks.repository.tables import partition_tables
from jitney_core.tasks.requests import Request
from jitney_core.wire import AgentMessage
from jitney_supervisor.decisions.keys import lines
from jitney_supervisor.decisions.state import State
from tests.simulation import keys
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import id_in, is_cancelled, open_desk, reaches


async def finish(tasks):
    return await asyncio.gather(*(task.result() for task in tasks))


@simulated
async def test_tasks_of_one_key_run_in_order_through_the_deaths_of_supervisors(crew):
    desk = await open_desk(crew, capacity=8, supervisors=2, partitions=4)
    ids = [f"t{number}" for number in range(12)]
    tasks = [await desk.work(id, seconds=1, key="account", priority=number) for number, id in enumerate(ids)]
    for _ in range(2):
        await asyncio.sleep(2.5)
        crew.staying("supervisor")[0].kill()
        await crew.supervisor()
    await finish(tasks)
    assert list(dict.fromkeys(desk.started)) == ids
    await asyncio.sleep(1)
    assert not [*keys.leftovers(crew)]


@simulated
async def test_a_producer_with_its_own_partitioner_keeps_its_order(crew):
    desk = await open_desk(crew, capacity=8, partitions=3)
    ids = [f"t{number}" for number in range(8)]
    for partition in range(3):
        for id in ids:
            message = AgentMessage(task_id=f"{partition}{id}")
            message.task_request.parameters.update({"jitney.skills": "work", "jitney.key": f"k{partition}"})
            await crew.publish(Topic.TASKS, message, 0)
        await finish(desk.client.task(f"{partition}{id}") for id in ids)
    assert [id[1:] for id in desk.started] == ids * 3


@simulated
async def test_other_keys_and_other_tenants_do_not_wait(crew):
    desk = await open_desk(crew, capacity=8)
    await reaches(await desk.work("holder", seconds=500, key="a", tenant="acme"), "running")
    others = [await desk.work("b", key="b", tenant="acme"), await desk.work("bolt", key="a", tenant="bolt")]
    await asyncio.wait_for(finish(others), 5)


@simulated
async def test_status_names_the_present_holder_as_each_is_cancelled_or_runs_out_of_time(crew):
    desk = await open_desk(crew, capacity=8)
    first = await desk.work("first", seconds=500, key="k")
    second = await desk.work("second", seconds=500, key="k", deadline=20)
    third = await desk.work("third", key="k")
    await reaches(first, "running")
    status = await reaches(third, "waiting")
    assert (status.key_holder, status.reason) == ("first", "Waiting for the key 'k', behind task 'first'.")
    await first.cancel()
    await reaches(second, "running")
    assert "behind task 'second'" in (await third.status()).reason
    assert await third.result(timeout=30) == "third"


@simulated
async def test_only_the_senders_deadline_runs_in_line(crew):
    desk = await open_desk(crew, capacity=8, deadline_seconds=10)
    await desk.work("holder", seconds=25, key="k", deadline=100)
    hurried, patient = await desk.work("hurried", key="k", deadline=5), await desk.work("patient", key="k")
    with pytest.raises(TaskFailed, match="deadline of 5 s"):
        await hurried.result()
    assert await patient.result() == "patient"


@simulated
async def test_the_grace_for_an_unknown_name_begins_when_the_key_is_taken(crew):
    desk, late = await open_desk(crew, capacity=8, grace_seconds=10), App("late")

    @late.agent
    async def newcomer(ctx: Context) -> str:
        return "here"

    holder = await desk.work("holder", seconds=25, key="k")
    waiter = await desk.client.submit(skills="newcomer", key="k")
    await holder.result()
    await asyncio.sleep(3)
    await crew.worker(late)
    assert await waiter.result() == "here"


@simulated
async def test_refuse_ends_the_newcomer_only_while_the_key_is_taken(crew):
    desk = await open_desk(crew, capacity=8)
    holder = await desk.work("holder", seconds=3, key="k", on_busy="refuse")
    with pytest.raises(TaskRefused, match="Task 'holder' has the key") as refused:
        await (await desk.work("early", key="k", on_busy="refuse")).result()
    assert refused.value.code == "key_busy"
    await holder.result()
    await desk.work("holder", seconds=3, key="k", on_busy="refuse")  # A repeat must not make the key look busy.
    assert await (await desk.work("late", key="k", on_busy="refuse")).result() == "late"


@simulated
async def test_replace_cancels_all_ahead_and_its_repeat_cancels_nobody(crew):
    desk = await open_desk(crew, capacity=8)
    ahead = [await desk.work(id, seconds=500, key="k") for id in ("holder", "waiter")]
    await reaches(ahead[0], "running")
    await (await desk.work("new", key="k", on_busy="replace")).result(timeout=5)
    for task in ahead:
        assert "Task 'new' replaced it" in str(await is_cancelled(task))
    later = await desk.work("later", seconds=3, key="k")
    await desk.work("new", key="k", on_busy="replace")
    await later.result()
    assert desk.started == ["holder", "new", "later"]


@pytest.mark.parametrize(
    "bad", [{"playbook": "chor"}, {"playbook": "count", "parameters": {"times": "x"}}, {"skills": "nobody has it"}]
)
@simulated
async def test_a_request_that_will_be_refused_replaces_nobody(crew, bad):
    desk = await open_desk(crew, workers=0)

    @desk.app.playbook
    def count(plan: Plan, times: int):
        return plan.step("count", skills="clerk", input={"writes": times})

    await crew.worker(desk.app)
    holder = await desk.work("holder", seconds=5, key="k")
    await reaches(holder, "running")
    mistake = await desk.client.submit(key="k", on_busy="replace", **bad)
    assert await holder.result() == "holder"
    with pytest.raises(TaskRefused):
        await mistake.result()


@simulated
async def test_the_next_holder_does_not_race_a_write_that_outlasts_its_task(crew):
    desk = await open_desk(crew, capacity=8)
    await crew.tool_runner()
    slow = {"id": "slow", "skills": "slow_write"}
    doomed = {"id": "doomed", "skills": "work", "input": {"seconds": 60}, "timeout": 1, "retries": 0}
    await desk.client.submit(plan={"steps": [slow, doomed]}, key="k")
    await (await desk.work("next", writes=1, key="k")).result(timeout=10)
    assert desk.paid == ["slowly", "next 0"]


def test_a_partition_that_is_given_up_leaves_no_timer_for_a_place_in_line():
    """After a restore, a task that ended during a write may find itself behind the holder."""
    state, key = State(Settings(), 1, "supervisor", 0.0), Key("", "k")
    state.partitions.owned[0] = Ownership(1)
    places = {(key, id): Place(number, 0.0, lined_up=True) for number, id in enumerate(["holder", "ended"])}
    places[key, "ended"].free_at = 60.0
    lines.take(state, 0, places)
    lines.drop(state, 0)
    assert state.partitions.key_timers.next_at is None


@simulated
async def test_a_replaced_task_keeps_the_key_until_its_undo_is_done(crew):
    app, done = App("stock"), []

    @app.tool
    async def release(sku: str) -> None:
        await asyncio.sleep(5)
        done.append(f"released {sku}")

    @app.tool(undo=release)
    async def reserve(sku: str) -> None:
        done.append(f"reserved {sku}")

    @app.agent
    async def packer(ctx: Context, sku: str, seconds: float = 0) -> None:
        await ctx.call(reserve, sku=sku)
        await asyncio.sleep(seconds)

    client = await crew.open()
    await crew.tools(app), await crew.tool_runner(), await crew.worker(app), await crew.supervisor()
    await client.submit(skills="packer", parameters={"sku": "old", "seconds": 500}, key="k")
    await asyncio.sleep(10)
    await (await client.submit(skills="packer", parameters={"sku": "new"}, key="k", on_busy="replace")).result()
    assert done == ["reserved old", "released old", "reserved new"]


@simulated
async def test_a_retry_takes_the_key_again_and_replaces_nobody(crew):
    desk = await open_desk(crew, capacity=8)
    failed = await desk.client.submit(skills="fragile", key="k", on_busy="replace")
    with pytest.raises(TaskFailed):
        await failed.result()
    desk.broken = False
    await reaches(holder := await desk.work("holder", seconds=2, writes=1, key="k"), "running")
    await finish([await failed.retry(), holder])
    assert desk.paid == ["before", "holder 0", "after"]


@simulated
async def test_a_task_joins_the_line_at_its_start_time(crew):
    desk = await open_desk(crew, capacity=8)
    later = await desk.work("later", key="k", start_at=timedelta(seconds=50))
    await reaches(await desk.work("now", seconds=70, key="k"), "running")
    await later.result()
    assert desk.started_at["later"] - desk.started_at["now"] >= 70


@simulated
async def test_a_long_line_neither_fills_the_supervisor_nor_its_ownership_row(crew):
    desk = await open_desk(crew, capacity=8, supervisors=2, max_open_tasks=2)
    tasks = [await desk.work(f"t{number}", seconds=4 * (number == 0), key="k", deadline=9) for number in range(40)]
    await reaches(tasks[-1], "waiting")
    await (await desk.work("other")).result(timeout=2)
    assert all(len(crew.database.row(partition_tables(it).ownership, OWNER)) < 500 for it in range(2))
    await finish(tasks)


@simulated
async def test_a_task_that_is_unread_under_its_key_is_found_and_takes_signals(crew):
    desk = await open_desk(crew, supervisors=0)
    key = id_in(0, "key")
    one, bulk, kept = [await desk.work(id_in(1, name), key=key, tenant=name) for name in ("one", "bulk", "kept")]
    assert ((status := await one.status()).key, status.admitted_at) == (key, None)
    await one.cancel()
    await desk.client.cancel_all(tenant="bulk")
    await crew.supervisor()
    await is_cancelled(one), await is_cancelled(bulk), await kept.result()
    assert desk.started == [kept.id]
    assert crew.promises.events(kept.id, events.KeyTaken)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"on_busy": "refuse"}, "has no key"),
        ({"key": "k", "on_busy": "wait"}, "Give queue"),
        ({"key": "\n"}, "control"),
    ],
)
def test_a_bad_key_is_refused_with_the_cause(fields, cause):
    with pytest.raises(InputError, match=cause):
        Request(text="x", **fields).check()


@simulated
async def test_a_bulk_retry_keeps_the_order_in_which_the_tasks_of_a_key_failed(crew):
    desk = await open_desk(crew, capacity=8, supervisors=2, partitions=4)
    plan = {"steps": [{"id": "first", "skills": "fragile"}, {"id": "then", "skills": "work", "after": ["first"]}]}
    ids = [f"t{number}" for number in range(12, 0, -1)]
    tasks = [await desk.client.submit(plan=plan, task_id=id, key="account") for id in ids]
    await asyncio.gather(*(task.result() for task in tasks), return_exceptions=True)
    desk.broken = False
    await finish(await desk.client.retry_all(code="no_stock"))
    assert desk.started == [f"{id}.retry1" for id in ids]


@simulated
async def test_a_holder_whose_journal_is_lost_frees_its_key(crew):
    desk = await open_desk(crew, capacity=8)
    await reaches(await desk.work("holder", seconds=500, key="account"), "running")
    await reaches(behind := await desk.work("behind", key="account"), "waiting")
    crew.staying("supervisor")[0].kill()
    [journal] = [rows for table, rows in crew.database.tables.items() if table.name == "journal:holder"]
    crew.broker.watch = crew.database.watch = lambda *_: None  # The simulator expects whole journals.
    journal.clear()
    await crew.supervisor()
    assert await behind.result(timeout=60) == "behind"
