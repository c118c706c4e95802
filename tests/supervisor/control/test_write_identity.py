"""One write keeps one key, one doubt and one verdict through attempts, retries, plans, escalations and expiry."""

import asyncio
import itertools

import pytest

from jitney import App, Context, Fail, Plan, Rejected, TaskFailed, ToolContext, ToolError
from jitney.testing import Crew
from jitney_core.store import Change
from jitney_core.tasks.repository.tables import task_tables
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import reaches

RETENTION_SECONDS = 40
HANG = 30.0


class Bank:
    def __init__(self, **options):
        self.keys, self.faults, self.broken = [], [], False
        self.app = app = App("bank")
        wordings = itertools.count()

        @app.tool(**options)
        async def pay(call: ToolContext, order: int | str, note: int = 0) -> str:
            self.keys.append(call.id)
            if self.faults and self.faults[0] is HANG:
                await asyncio.sleep(self.faults.pop(0))
            if self.faults:
                raise self.faults.pop(0)
            return f"receipt {len(self.keys)}"

        @app.tool
        async def apologise() -> str:
            return "sorry"

        @app.agent
        async def clerk(ctx: Context, order: int | str = 7, then: str = "") -> str:
            note = await ctx.once("note", lambda: next(wordings)) if then == "note" else 0
            try:
                receipt = await ctx.call(pay, order=order, note=note)
            except Rejected:
                await ctx.call(apologise)
                raise
            if self.broken:
                raise ConnectionError() if then == "note" else Fail("The warehouse is closed.")
            if then == "ask":
                await ctx.ask("May it ship?")
            return receipt

        @app.agent
        async def insister(ctx: Context, patience: float | None = None) -> list[str]:
            seen = []
            while len(seen) < 3 and not any(it.startswith("receipt") for it in seen):
                try:
                    async with asyncio.timeout(patience):
                        seen.append(await ctx.call(pay, order=7))
                except (ToolError, Rejected, TimeoutError) as error:
                    seen.append(type(error).__name__)
            if self.broken:
                raise Fail("The warehouse is closed.")
            await ctx.call(apologise)
            await ctx.ask("May it ship?")
            return seen

        @app.agent
        async def twins(ctx: Context) -> list[str]:
            both = await asyncio.gather(*(ctx.call(pay, order=7) for _ in range(2)), return_exceptions=True)
            await ctx.ask("May it ship?")
            return sorted(it if isinstance(it, str) else "error" for it in both)

        @app.agent
        async def delegator(ctx: Context, repeats: bool) -> Plan:
            is_first_run = not self.keys
            if is_first_run or repeats:
                await ctx.call(pay, order=7)
            if is_first_run:
                raise ConnectionError()
            plan = Plan()
            plan.step("deep", skills="clerk", input={"order": 8})
            return plan

    async def open(self, crew, *faults, **settings):
        self.faults += faults
        self.client = await crew.open(partitions=3, backoff_seconds=0.01, **settings)
        await asyncio.gather(crew.tools(self.app), crew.worker(self.app), crew.supervisor())
        return self

    async def submit(self, id, **parameters):
        return await self.client.submit(skills="clerk", parameters=parameters, task_id=id)

    async def review(self, task, kind="in_doubt"):
        await reaches(task, "review")
        [review] = await self.client.reviews.list(task_id=task.id)
        assert review.kind == kind
        return review

    async def cancelled_in_doubt(self, id):
        review = await self.review(task := await self.submit(id))
        await task.cancel()
        return task, review


async def failure_of(task):
    with pytest.raises(TaskFailed) as failed:
        await task.result()
    return failed.value


async def expires(crew, id):
    while crew.database.row(task_tables(id, crew.broker.partitions).summaries, id):
        await asyncio.sleep(0.5)


@simulated
async def test_an_idempotent_call_has_one_key_in_every_attempt_and_retry(crew):
    bank = await Bank(effect="idempotent", retries=0).open(crew, *[ConnectionError()] * 4, retries=1)
    task = await bank.submit("t", then="note")
    for _ in range(2):
        [write] = (await failure_of(task)).partial["writes"]
        assert (write["tool"], write.get("made", False)) == ("pay", False)
        task = await task.retry()
    assert (await task.result(), len(set(bank.keys))) == ("receipt 5", 1)
    await (await bank.submit("another")).result()
    assert len(set(bank.keys)) == 2


@simulated
async def test_an_idempotent_call_that_returned_is_listed_and_is_not_made_again(crew):
    bank = await Bank(effect="idempotent").open(crew)
    bank.broken = True
    task = await bank.submit("t", then="note")
    [write] = (await failure_of(task)).partial["writes"]
    assert (write["tool"], write["made"], write["result"]) == ("pay", True, "receipt 1")
    bank.broken = False
    assert (await (await task.retry()).result(), len(bank.keys)) == ("receipt 1", 1)


@simulated
async def test_an_idempotent_call_that_did_nothing_is_not_listed(crew):
    bank = await Bank(effect="idempotent").open(crew, ToolError("No such order."), retries=0)
    assert (await failure_of(await bank.submit("t"))).partial["writes"] == []


@pytest.mark.parametrize("answered_in", [0, 1])
@simulated
async def test_a_result_given_in_any_task_of_a_chain_serves_a_retry_with_nobody_asked(crew, answered_in):
    bank = await Bank(needs_approval=True).open(crew, ConnectionError())
    task, doubts = await bank.submit("t"), []
    for _ in range(2):
        await (await bank.review(task, "approval")).approve()
        doubts.append(await bank.review(task))
        await task.cancel()
        if len(doubts) == 2:
            await doubts[answered_in].answer("by hand")
        task = await task.retry()
    assert (await task.result(), len(bank.keys)) == ("by hand", 1)


@pytest.mark.parametrize("verdict", ["rejected", "expired"])
@simulated
async def test_a_doubt_that_was_not_settled_is_asked_again_by_each_retry(crew, verdict):
    bank = await Bank().open(crew, ConnectionError(), review_seconds=20)
    task = await bank.submit("t")
    for _ in range(2):
        review = await bank.review(task)
        if verdict == "rejected":
            await review.reject()
        assert (await failure_of(task)).code == verdict
        task = await task.retry()
    await (await bank.review(task)).approve()
    assert (await task.result(), len(set(bank.keys))) == ("receipt 2", 1)


@simulated
async def test_approving_an_escalation_does_not_approve_a_doubt(crew):
    bank = await Bank(once="order", escalate=True).open(crew, ToolError("Closed."), ConnectionError())
    escalation = await bank.review(first := await bank.submit("first"), "result")
    await bank.review(await bank.submit("second"))
    await escalation.approve()
    await (await bank.review(first)).answer("by hand")
    assert (await first.result(), len(bank.keys)) == ("by hand", 2)


@simulated
async def test_doubts_and_escalations_of_one_call_each_need_their_own_approval(crew):
    faults = [ConnectionError(), ToolError("Closed."), ConnectionError(), ConnectionError(), ToolError("Closed.")]
    bank = await Bank(escalate=True).open(crew, *faults)
    task = await bank.submit("t")
    for runs, fault in enumerate(faults, 1):
        review = await bank.review(task, "result" if isinstance(fault, ToolError) else "in_doubt")
        assert len(bank.keys) == runs
        await review.approve()
    assert await task.result() == "receipt 6"


@pytest.mark.parametrize("asker", ["first", "second"])
@simulated
async def test_a_result_given_for_a_once_write_outlasts_every_task(crew, asker):
    bank = await Bank(once="order").open(crew, ConnectionError(), retention_seconds=RETENTION_SECONDS)
    for id in ("first", "second"):
        await bank.cancelled_in_doubt(id)
    for review in await bank.client.reviews.list():
        await (review.answer("by hand") if review.task_id == asker else review.reject())
    for id in ("first", "second"):
        await expires(crew, id)
    assert (await (await bank.submit("later")).result(), len(bank.keys)) == ("by hand", 1)


@pytest.mark.parametrize("repeats", [True, False])
@simulated
async def test_a_returned_plan_asks_before_it_writes_if_the_run_missed_an_earlier_write(crew, repeats):
    bank = await Bank().open(crew)
    task = await bank.client.submit(skills="delegator", parameters={"repeats": repeats})
    if not repeats:
        await bank.review(task, "strayed")
        await task.cancel()
        review = await bank.review(task := await task.retry(), "strayed")
        assert ('"order":7' in review.text, '"order":8' in review.text, len(bank.keys)) == (True, True, 1)
        await review.approve()
    await task.result()
    assert len(bank.keys) == 2


@simulated
async def test_a_task_keeps_its_id_until_its_last_retry_expires(crew):
    bank = await Bank().open(crew, retention_seconds=RETENTION_SECONDS)
    bank.broken = True
    await failure_of(task := await bank.submit("t", then="ask"))
    await failure_of(await task.retry())
    bank.broken = False
    question = await bank.review(retry := await task.retry(), "question")
    await asyncio.sleep(3 * RETENTION_SECONDS)
    await failure_of(await bank.submit("t", then="ask"))
    await question.approve()
    await asyncio.sleep(RETENTION_SECONDS - 5)
    assert (await (await task.retry()).result(), len(bank.keys)) == ("receipt 1", 1)

    await expires(crew, retry.id)
    for id in ("t", "t.retry1"):
        assert not crew.database.row(task_tables(id, 3).summaries, id)
    assert not any(rows for table, rows in crew.database.tables.items() if table.name.startswith("ledger:"))


@simulated
async def test_a_retry_stays_for_as_long_as_the_task_that_it_retries(crew):
    bank = await Bank().open(crew, ConnectionError(), retention_seconds=RETENTION_SECONDS)
    task, doubt = await bank.cancelled_in_doubt("t")
    await (await bank.review(retry := await task.retry())).reject()
    await asyncio.sleep(3 * RETENTION_SECONDS)
    assert ((await failure_of(retry)).code, len(bank.keys)) == ("rejected", 1)
    await doubt.reject()
    await expires(crew, retry.id)


@simulated
async def test_a_retry_whose_first_task_has_just_expired_asks_before_it_writes(crew):
    bank = await Bank().open(crew, ConnectionError())
    task, _ = await bank.cancelled_in_doubt("t")
    await bank.review(retry := await task.retry())
    await retry.cancel()
    tables = task_tables("t", 3)
    await crew.upstream.store.commit(Change(tables.shard).drop(tables.ledger("t")).delete(tables.summaries, "t"))
    assert "'t' has expired" in (await bank.review(await retry.retry())).text
    assert len(bank.keys) == 1


@pytest.mark.parametrize(("fault", "error"), [(ConnectionError(), "ToolError"), (HANG, "TimeoutError")])
@simulated
async def test_an_agent_that_calls_again_after_an_unknown_outcome_keeps_the_key(crew, fault, error):
    bank = await Bank(effect="idempotent", retries=0).open(crew, fault)
    task = await bank.client.submit(skills="insister", parameters={"patience": 5})
    await (await bank.review(task, "question")).approve()
    seen = await task.result()
    assert (seen[-1], len(bank.keys), len(set(bank.keys))) == ("receipt 2", 2, 1)
    assert error == "TimeoutError" or seen == [error, "receipt 2"]  # A replay does not wait, so it meets no timeout.


@simulated
async def test_a_call_that_an_agent_repeated_is_one_write_in_the_result_and_in_a_retry(crew):
    bank = await Bank(effect="idempotent", retries=0).open(crew, ConnectionError())
    bank.broken = True
    task = await bank.client.submit(skills="insister")
    [write] = (await failure_of(task)).partial["writes"]
    assert (write["made"], write["result"]) == (True, "receipt 2")
    bank.broken = False
    await (await bank.review(retry := await task.retry(), "question")).approve()
    assert (await retry.result(), len(bank.keys)) == (["receipt 2"], 2)


@pytest.mark.parametrize("expires", [False, True])
@simulated
async def test_an_agent_cannot_get_past_an_unsettled_doubt_by_calling_again(crew, expires):
    bank = await Bank().open(crew, ConnectionError(), review_seconds=20)
    review = await bank.review(task := await bank.client.submit(skills="insister"))
    await (asyncio.sleep(25) if expires else review.reject())
    await (await bank.review(task, "question")).approve()
    assert (await task.result(), len(bank.keys)) == (["Rejected"] * 3, 1)


def test_two_like_calls_side_by_side_stay_two_when_one_has_no_known_outcome(tmp_path):
    bank = Bank(effect="idempotent", retries=0)
    bank.faults.append(ConnectionError())
    with Crew(bank.app, tmp_path) as crew:  # The simulation takes calls with the same arguments for one write.
        crew.review(task := crew.client.submit(skills="twins")).approve()
        assert (task.result(60), len(bank.keys), len(set(bank.keys))) == (["error", "receipt 2"], 2, 2)


@pytest.mark.parametrize("answered", [0, 1, 2, None])
@simulated
async def test_one_answer_closes_every_review_that_a_chain_of_retries_has_about_the_doubt(crew, answered):
    bank = await Bank().open(crew, ConnectionError())
    first, review = await bank.cancelled_in_doubt("t")
    reviews = [review, await bank.review(second := await first.retry())]
    await second.cancel()
    reviews.append(await bank.review(last := await second.retry()))
    await (reviews[-1].approve() if answered is None else reviews[answered].answer("by hand"))
    assert await last.result(timeout=60) == ("receipt 2" if answered is None else "by hand")
    await asyncio.sleep(5)
    assert (await bank.client.reviews.list(), await bank.client.dead_letters.list()) == ([], [])


@simulated
async def test_an_approval_in_a_cancelled_task_does_not_let_its_retry_run(crew):
    bank = await Bank().open(crew, ConnectionError())
    task, old = await bank.cancelled_in_doubt("t")
    review = await bank.review(retry := await task.retry())
    await old.approve()
    await asyncio.sleep(5)
    assert ((await bank.review(retry)).id, len(bank.keys)) == (review.id, 1)
