import asyncio
from typing import Annotated

import pytest
import yaml
from pydantic import AfterValidator, BaseModel, SecretStr

from jitney import Context, Fail, InputError, Plan, TaskFailed
from jitney_core import limits
from jitney_core.bus import Lane, Record, Topic
from jitney_core.settings.sources import SourceSettings
from jitney_core.wire import AgentMessage, ControlSignal
from jitney_supervisor.shell.sources.translation import Translator
from tests.docs.pages import blocks
from tests.simulation.crew import simulated
from tests.waiting.rig import events_of, serve, until_waiting


class Parcel(BaseModel):
    by: str


async def scans(ctx: Context, count: int = 1):
    return [(await ctx.wait_for("scan", returns=Parcel)).by for _ in range(count)]


@simulated
async def test_early_signals_are_kept_in_order_and_an_id_counts_once(crew):
    client, _ = await serve(crew, scans)
    assert await client.task("t").send("scan", {"by": "a"}, id="1") == "unknown_so_far"
    await client.task("t").send("scan", {"by": "b"}, id="2")
    task = await client.submit(skills="scans", parameters={"count": 3}, task_id="t")
    assert "signal 'scan'" in await until_waiting(task)
    assert await task.send("scan", {"by": "again"}, id="1") == "applied"
    await task.send("scan", Parcel(by="c"))
    assert await task.result() == ["a", "b", "c"]
    assert await task.send("scan", {"by": "late"}) == "already_finished"
    assert await task.send("scan", {"by": "b"}, id="2") == "applied"


@simulated
async def test_a_signal_that_does_not_fit_is_refused_and_the_wait_goes_on(crew):
    client, _ = await serve(crew, scans)
    await client.task("t").send("scan", "early and wrong")
    task = await client.submit(skills="scans", task_id="t")
    await until_waiting(task)
    [discarded] = await events_of(task, "signal_discarded")
    assert "must be an object" in str(discarded)
    assert "early and wrong" not in str(discarded)  # The value of a signal that no wait used is never published.
    with pytest.raises(InputError, match=r"by: must be a string \(got 7\)"):
        await task.send("scan", {"by": 7}, id="1")
    await task.send("scan", {"by": "mended"}, id="1")
    assert await task.result() == ["mended"]


@simulated
async def test_a_signal_that_a_validator_refuses_is_discarded_and_the_wait_keeps_its_timeout(crew):
    def even(number):
        if number % 2:
            raise ValueError("it is odd")
        return number

    async def counts(ctx: Context):
        return await ctx.wait_for("count", returns=Annotated[int, AfterValidator(even)], timeout=60)

    client, _ = await serve(crew, counts)
    task = await client.submit(skills="counts")
    before = await until_waiting(task)
    await asyncio.sleep(2)
    await task.send("count", 3)
    assert await until_waiting(task) == before
    await task.send("count", 4)
    assert await task.result() == 4
    assert "it is odd" in str(await events_of(task, "noted"))


@simulated
async def test_the_documented_steps_sleep_and_wait(crew):
    client = await crew.open()
    await crew.supervisor()
    [documented] = blocks("docs/waiting.md", "yaml")
    task = await client.submit(plan=yaml.safe_load(documented.replace("PT1H", "PT2S")))
    await task.send("delivered", {"by": "DHL"})
    assert await task.result() == {"by": "DHL"}


@simulated
async def test_only_its_own_tenant_can_send_to_a_task(crew):
    client, _ = await serve(crew, scans)
    await client.task("t").send("scan", {"by": "early stranger"}, id="1", tenant="bolt")
    with pytest.raises(InputError, match="another tenant"):
        await client.task("t").send("scan", {"by": "owner"}, id="1", tenant="acme")
    task = await client.submit(skills="scans", task_id="t", tenant="acme")
    await until_waiting(task)
    with pytest.raises(InputError, match="tenant 'bolt'"):
        await task.send("scan", {"by": "stranger"}, tenant="bolt")
    await task.send("scan", {"by": "owner"}, id="1", tenant="acme")
    assert await task.result() == ["owner"]


@simulated
async def test_a_signal_cannot_answer_a_review(crew):
    async def asks(ctx: Context):
        return await ctx.ask("May I?")

    client, _ = await serve(crew, asks)
    task = await client.submit(skills="asks")
    await until_waiting(task)
    [review] = await client.reviews.list()
    await task.send(review.id, True, id=review.id)
    assert (await task.status()).state == "review"


@simulated
async def test_kept_signals_are_bounded_but_the_awaited_one_gets_in(crew, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_SIGNALS", 2)
    monkeypatch.setattr(limits, "KEPT_SIGNAL_BYTES", 100)
    client, _ = await serve(crew, scans)
    task = await client.submit(skills="scans")
    await until_waiting(task)
    with pytest.raises(InputError, match="would pass 100 bytes"):
        await task.send("other", "x" * 200)
    await task.send("other"), await task.send("other")
    with pytest.raises(InputError, match="2 signals that it has not used"):
        await task.send("other")
    await task.send("scan", {"by": "a"})
    assert await task.result() == ["a"]


@simulated
async def test_a_timeout_can_be_caught_and_otherwise_fails_the_task_for_a_retry_to_wait_again(crew):
    async def patient(ctx: Context):
        paid = await ctx.wait_for("paid")
        try:
            await ctx.wait_for("scan", timeout=5)
        except TimeoutError:
            return paid, await ctx.wait_for("scan", timeout=5), await ctx.wait_for("tip")

    client, _ = await serve(crew, patient)
    task = await client.submit(skills="patient")
    await task.send("paid", 9), await task.send("tip", 1)
    with pytest.raises(TaskFailed, match="'scan' did not come in time") as failed:
        await task.result()
    assert failed.value.code == "timeout"
    retry = await task.retry()
    while len(await events_of(retry, "wait_began")) < 3:
        await asyncio.sleep(0.1)
    await retry.send("scan", "found")
    assert await retry.result() == [9, "found", 1]


@simulated
async def test_a_failed_attempt_and_a_retry_get_the_same_signal_again(crew):
    runs = []

    async def flaky(ctx: Context):
        runs.append(await ctx.wait_for("go"))
        if len(runs) < 3:
            raise ConnectionError if len(runs) == 1 else Fail("No stock.")
        return runs

    client, _ = await serve(crew, flaky)
    task = await client.submit(skills="flaky")
    await task.send("go", 1), await task.send("go", 2)
    with pytest.raises(TaskFailed):
        await task.result()
    assert await (await task.retry()).result() == [1, 1, 1]


@simulated
async def test_wait_for_steps_need_no_worker(crew):
    client = await crew.open(deadline_seconds=5)
    await crew.supervisor()
    plan = Plan()
    scanned = plan.step("scanned", wait_for=plan.format("scan {}", plan.item), each=["a", "b"], returns=Parcel)
    plan.returns([scanned, plan.step("tip", wait_for="tip", timeout=20, optional=True)])
    task = await client.submit(plan=plan)
    await until_waiting(task)
    with pytest.raises(InputError, match="does not fit"):
        await task.send("scan b", 7)
    await task.send("scan b", {"by": "B"}), await task.send("scan a", {"by": "A"})
    assert await task.result() == [[{"by": "A"}, {"by": "B"}], None]


@simulated
async def test_a_secret_in_a_signal_is_never_published_even_if_it_comes_early(crew):
    class Login(BaseModel):
        password: SecretStr

    async def logs_in(ctx: Context):
        return [len((await ctx.wait_for("login", returns=Login)).password.get_secret_value()) for _ in range(2)]

    client, _ = await serve(crew, logs_in)
    await client.task("t").send("login", {"password": "early-hunter2"})
    task = await client.submit(skills="logs_in", task_id="t")
    await until_waiting(task)
    await task.send("login", {"password": "late-hunter2"})
    assert await task.result() == [13, 12]
    published = [it.value for lane, log in crew.broker.logs.items() if lane.topic is Topic.EVENTS for it in log]
    assert published
    assert not any(b"hunter2" in value for value in published)


@simulated
async def test_a_signal_with_no_type_cancels_nothing(crew):
    client, _ = await serve(crew, scans)
    task = await client.submit(skills="scans")
    await crew.publish(Topic.CONTROL, AgentMessage(task_id=task.id, control=ControlSignal(name="scan")))
    await task.send("scan", {"by": "a"})
    assert await task.result() == ["a"]
    assert [letter.code for letter in crew.promises.dead_letters.values()] == ["bad_signal"]


@simulated
async def test_a_sources_events_become_signals_and_a_repeat_counts_once(crew):
    client, _ = await serve(crew, scans)
    task = await client.submit(skills="scans", parameters={"count": 2}, task_id="orders.7")
    source = SourceSettings(topic="scans", signal="scan", task="event.order", task_prefix="orders.", value="event.scan")
    for offset, by in [(0, b"a"), (0, b"a"), (1, b"b")]:
        event = Record(Lane(Topic.TASKS, 0), offset, 1.0, None, b'{"order": 7, "scan": {"by": "%s"}}' % by)
        await crew.upstream.bus.publish([Translator("scans", source, crew.broker.partitions).translate(event)])
    assert await task.result() == ["a", "b"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "give it a playbook"),
        ({"playbook": "p", "signal": "s", "task": "key"}, "not both"),
        ({"signal": "s"}, "needs the id of its task"),
        ({"signal": "s", "task": "key", "priority": 3}, "priority means nothing beside signal"),
        ({"playbook": "p", "task": "key"}, "task means nothing beside playbook"),
    ],
)
def test_a_source_makes_either_tasks_or_signals(fields, cause):
    with pytest.raises(ValueError, match=cause):
        SourceSettings(topic="t", **fields)
