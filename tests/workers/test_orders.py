import asyncio
import threading

import pytest

from jitney_core.plans.manifest import Manifest
from jitney_core.wire import Presence
from jitney_core.wire.partitioning import partition_of
from tests.support.waiting import until
from tests.workers.rig import Run, agent


class Turnstile:
    """An agent whose steps wait to be let through."""

    def __init__(self):
        self.entered, self.cancelled, self.open = [], [], asyncio.Event()

    async def wait(self, ctx):
        self.entered.append(ctx.task.id)
        try:
            await self.open.wait()
        except asyncio.CancelledError:
            self.cancelled.append(ctx.task.id)
            raise
        return "through"


@pytest.fixture
def turnstile():
    return Turnstile()


async def test_queued_steps_start_by_priority_and_a_reorder_changes_it(rig, turnstile):
    await rig.start(agent(turnstile.wait, capacity=1))
    priorities = {"first": 0, "low": -1, "old": 1, "new": 1, "raised": 0}
    runs = {name: await rig.assign(task_id=name, priority=priority) for name, priority in priorities.items()}
    await rig.send("raised", reorder={}, priority=9)

    [load] = (await rig.presence()).agents
    assert sum(load.steps.values()) == 5 and set(load.steps) == {partition_of(name, 4) for name in priorities}
    assert await runs["low"].is_held()
    turnstile.open.set()
    await runs["low"].value()
    assert turnstile.entered == ["first", "raised", "old", "new", "low"]
    assert runs["low"].kinds == ["queued", "started", "succeeded"]


async def test_suspects_run_one_at_a_time_and_say_so_first(rig, turnstile):
    await rig.start(turnstile.wait, agent(turnstile.wait, name="other"))
    first = await rig.assign(task_id="a", suspect=True)
    second = await rig.assign("other", task_id="b", suspect=True)
    await rig.assign(task_id="innocent")
    await until(lambda: len(turnstile.entered) == 2 and first.kinds == ["started"] and second.kinds == ["queued"])
    assert "b" not in turnstile.entered
    turnstile.open.set()
    await second.value()
    assert second.kinds == ["queued", "started", "succeeded"]


async def test_a_repeated_or_late_assignment_does_not_run(rig, turnstile):
    await rig.start(turnstile.wait)
    run = await rig.assign(task_id="t", attempt=2)
    await rig.assign(task_id="t", attempt=2)
    turnstile.open.set()
    await run.let_go()
    await rig.assign(task_id="t", attempt=2)
    await rig.assign(task_id="t", attempt=1)
    await (await rig.assign(task_id="last")).value()
    assert turnstile.entered == ["t", "last"]


async def test_a_stop_or_recall_that_overtakes_its_assignment_still_holds(rig, turnstile):
    await rig.start(turnstile.wait)
    turnstile.open.set()
    stopped, recalled = Run(rig, "a", "step", 1), Run(rig, "b", "step", 1)
    await stopped.stop()
    await recalled.recall()
    await recalled.end("handed_back")
    await rig.assign(task_id="a")
    await rig.assign(task_id="b")
    await (await rig.assign(task_id="b", attempt=2)).value()
    assert turnstile.entered == ["b"] and stopped.kinds == []


async def test_a_recall_takes_back_a_queued_step_but_not_a_running_one(rig, turnstile):
    await rig.start(agent(turnstile.wait, capacity=1))
    running, queued = await rig.assign(task_id="a"), await rig.assign(task_id="b")
    await running.recall()
    await queued.recall()
    await queued.end("handed_back")
    turnstile.open.set()
    assert await running.value() == "through"
    await running.let_go()
    assert turnstile.entered == ["a"]


async def test_a_stop_cancels_the_code_and_passes_on_its_slot(rig, turnstile):
    await rig.start(agent(turnstile.wait, capacity=1))
    run, queued = await rig.assign(task_id="a"), await rig.assign(task_id="b")
    await rig.assign(task_id="c")
    await until(lambda: turnstile.entered)
    await queued.stop()
    await run.stop()
    await run.let_go()
    await until(lambda: turnstile.entered == ["a", "c"])
    assert (turnstile.cancelled, run.kinds, queued.kinds) == (["a"], [], ["queued"])


async def test_a_higher_attempt_stops_the_lower(rig, turnstile):
    await rig.start(turnstile.wait)
    first = await rig.assign(task_id="t")
    await until(lambda: turnstile.entered)
    second = await first.again()
    await until(lambda: turnstile.cancelled)
    turnstile.open.set()
    assert await second.value() == "through"
    assert first.kinds == []


async def test_stopped_blocking_code_keeps_its_slot_and_can_make_no_calls(rig):
    release, seen = threading.Event(), []

    def stubborn(ctx, wait: bool):
        if wait:
            seen.append(ctx)
            release.wait(30)
            try:
                ctx.once("late", lambda: seen.append("called"))
            except asyncio.CancelledError:
                seen.append("refused")
        return "done"

    await rig.start(agent(stubborn, capacity=1))
    run = await rig.assign(input={"wait": True})
    await until(lambda: seen)
    assert not seen[0].cancelled
    await run.stop()
    following = await rig.assign(input={"wait": False})
    [load] = (await rig.presence()).agents
    assert seen[0].cancelled and (load.lingering, sum(load.steps.values())) == (1, 1)
    release.set()
    await following.value()
    assert (following.kinds[0], seen[1:], run.kinds) == ("queued", ["refused"], [])


async def test_code_that_swallows_its_stop_and_retries_does_not_hold_up_the_worker(rig, turnstile):
    refusals = []

    async def deaf(ctx):
        while not turnstile.open.is_set() and len(refusals) < 10_000:
            try:
                await ctx.call("absent")
            except asyncio.CancelledError:
                refusals.append(ctx.cancelled)

    await rig.start(deaf)
    run = await rig.assign()
    assert await run.is_held()
    await run.stop()
    await until(lambda: len(refusals) > 1)
    assert (await rig.presence()).agents[0].lingering == 1 and all(refusals)
    turnstile.open.set()


async def test_an_unknown_agent_fails_its_attempt_by_name(rig, turnstile):
    await rig.start(turnstile.wait)
    failure = await (await rig.assign("wiat")).failure()
    assert not failure.final and "Nearest: wait" in failure.message


async def test_the_manifest_is_sent_when_it_is_wanted(rig, turnstile):
    await rig.start(turnstile.wait)
    await rig.presence()
    sent = [Manifest.unpack(presence.manifest) for presence in rig.presences if presence.manifest]
    assert sent == [rig.worker.manifest] * 2


async def test_draining_hands_back_queued_and_new_steps_and_finishes_running_ones(rig, turnstile):
    await rig.start(agent(turnstile.wait, capacity=1), drain_seconds=60)
    running, queued = await rig.assign(), await rig.assign()
    await until(lambda: queued.kinds)
    leaving = asyncio.create_task(rig.working.aclose())
    await queued.end("handed_back")
    await (await rig.assign()).end("handed_back")
    assert (await rig.presence()).condition == Presence.DRAINING
    turnstile.open.set()
    await leaving
    assert await running.value() == "through"
    await until(lambda: rig.presences[-1].condition == Presence.GONE)


async def test_steps_that_outlast_the_drain_are_handed_back_even_if_they_will_not_stop(rig, turnstile):
    release = threading.Event()

    def stuck():
        turnstile.entered.append("stuck")
        release.wait(60)

    await rig.start(turnstile.wait, stuck)
    runs = [await rig.assign("wait"), await rig.assign("stuck")]
    await until(lambda: len(turnstile.entered) == 2)
    await rig.working.aclose()
    release.set()
    assert [await run.end("handed_back") for run in runs] == ["its worker is stopping"] * 2


async def test_an_agent_that_blocks_the_loop_does_not_cost_the_lease(rig):
    async def hog():
        threading.Event().wait(1)
        await until(lambda: any(presence.condition == Presence.STALLED for presence in rig.presences))

    rig.settings = rig.settings.model_copy(update={"lease_seconds": 0.25})
    await rig.start(hog)
    await (await rig.assign()).value()


async def test_a_step_that_ends_as_the_heartbeats_timeout_fires_is_still_reported(rig):
    async def meet_the_timeout():
        """For one turn of the loop after its timeout, the heartbeat's task counts as being cancelled."""
        while not any(loop.cancelling() for loop in rig.worker._loops):
            await asyncio.sleep(0)
        return "met"

    await rig.start(meet_the_timeout)
    assert await (await rig.assign()).value() == "met"
