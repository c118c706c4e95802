"""The virtual clock starts at 08:00:00 UTC."""

import asyncio

import pytest

from jitney import InputError, Plan, Schedule
from jitney_supervisor.shell.telemetry.metrics import Meter
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import Desk

EVERY_TEN_SECONDS = "*/10 * * * * *"


def desk_with(schedule, seconds=0):
    desk = Desk(capacity=8)

    @desk.app.playbook(schedule=schedule)
    def report(plan: Plan, seconds: float = seconds):
        return plan.step("write", skills="work", input={"seconds": seconds})

    return desk


async def start(crew, desk, supervisors=1):
    client = await crew.open(partitions=3)
    await crew.worker(desk.app)
    for _ in range(supervisors):
        await crew.supervisor()
    return client


async def until_second(second):
    await asyncio.sleep(second - asyncio.get_running_loop().time())


def seconds_of(ids):
    return [int(id[-6:-4]) * 60 + int(id[-3:-1]) for id in ids]


@simulated
async def test_two_supervisors_start_each_run_once_and_on_time_through_a_death(crew):
    desk = desk_with(Schedule(EVERY_TEN_SECONDS, tenant="acme", parameters={"seconds": 1}))
    client = await start(crew, desk, supervisors=2)
    for second in (21, 41):
        await until_second(second)
        crew.staying("supervisor")[0].kill()
        await crew.supervisor()
    await until_second(65)
    assert seconds_of(desk.started) == [10, 20, 30, 40, 50, 60]
    assert desk.started_at["desk.report@2027-01-15T08:00:10Z"] - 1_800_000_010 < 0.2
    assert len(await client.tasks(tenant="acme", state="succeeded")) == 6


@pytest.mark.parametrize(
    ("catch_up", "started", "skipped"), [("latest", [120, 240], 1), ("all", [0, 120, 240], 0), ("none", [240], 2)]
)
@simulated
async def test_catch_up_says_which_missed_times_run(crew, catch_up, started, skipped):
    desk = desk_with(Schedule("20 */2 * * * *", catch_up=catch_up), seconds=1)
    client = await start(crew, desk)
    await until_second(10)
    crew.staying("supervisor")[0].kill()
    await until_second(205)
    await crew.supervisor()
    await until_second(265)
    assert [second - 20 for second in seconds_of(desk.started)] == started
    [status] = await client.schedules.list()
    assert (status.skipped, len(status.last_skipped)) == (skipped, skipped)


@pytest.mark.parametrize(
    ("overlap", "states", "skipped"),
    [
        ("skip", ["succeeded", "refused", "running"], 1),
        ("queue", ["succeeded", "running", "waiting"], 0),
        ("replace", ["cancelled", "cancelled", "running"], 0),
        ("allow", ["succeeded", "running", "running"], 0),
    ],
)
@simulated
async def test_overlap_says_what_a_run_does_while_the_last_is_open(crew, overlap, states, skipped):
    client = await start(crew, desk_with(Schedule(EVERY_TEN_SECONDS, overlap=overlap), seconds=15))
    await until_second(32)
    assert [task.state for task in reversed(await client.tasks(playbook="report"))] == states
    [status] = await client.schedules.list()
    assert status.skipped == skipped
    metrics = {it.name: it.series for it in await Meter(crew.staying("supervisor")[0].role.driver).collect()}
    assert metrics["jitney_skipped_runs"] == {("desk.report",): skipped}
    assert all("08:00:10Z' was still open" in run.reason for run in status.last_skipped)


@simulated
async def test_a_pause_outlasts_its_supervisor_and_a_trigger_still_runs(crew):
    desk = desk_with(Schedule(EVERY_TEN_SECONDS, catch_up="all"))
    client = await start(crew, desk)
    await until_second(12)
    assert await client.schedules.pause("report") == "applied"
    crew.staying("supervisor")[0].kill()
    await crew.supervisor()
    await (triggered := await client.schedules.trigger("desk.report")).result()
    await until_second(35)
    await client.schedules.resume("report")
    await until_second(45)
    desk.started.remove(triggered.id)
    assert seconds_of(desk.started) == [10, 40]
    assert [run.reason for run in (await client.schedules.list())[0].last_skipped] == ["The schedule was paused."] * 2
    with pytest.raises(InputError, match="no schedule 'reprot'"):
        await client.schedules.pause("reprot")


@simulated
async def test_removing_a_schedule_from_the_app_ends_it(crew):
    client = await start(crew, desk_with(EVERY_TEN_SECONDS))
    await until_second(12)
    crew.staying("worker")[0].leave()
    await crew.worker(Desk().app)
    await until_second(45)
    assert seconds_of(task.id for task in await client.tasks()) == [10]
    assert await client.schedules.list() == []
