import asyncio

import pytest

from jitney import Plan, TaskCancelled
from tests.simulation.crew import simulated
from tests.supervisor.control.desk import reaches
from tests.undo.shop import Shop, error_of, tools_in

_MADE = ["reserve tea", "mail thanks", "charge o1"]
_UNDONE = ["refund c2", "release 1 tea r1"]


@pytest.mark.parametrize("work", [{"playbook": "order"}, {"skills": "clerk"}])
@simulated
async def test_a_failure_undoes_newest_first_and_a_retry_makes_the_calls_again(crew, work):
    shop = await Shop().open(crew)
    task = await shop.client.submit(**work)
    error = await error_of(task)
    assert shop.log == _MADE + _UNDONE
    assert (error.code, str(error)) == ("no_courier", "No courier came. Undone: charge, reserve. Still standing: mail.")
    assert (tools_in(error.partial["undone"]), tools_in(error.partial["writes"])) == (["charge", "reserve"], ["mail"])

    await error_of(task := await task.retry())
    shop.courier = True
    assert (await (await task.retry()).result()).endswith(" r5")
    again = ["reserve tea", "charge o1"]
    assert shop.log == [*_MADE, *_UNDONE, *again, "refund c4", "release 1 tea r3", *again]
    assert len(set(shop.keys)) == 3


@pytest.mark.parametrize("replan", [False, True])
@simulated
async def test_sub_plans_are_undone_and_a_retry_keeps_what_stands_in_them(crew, replan):
    shop = Shop()

    @shop.app.playbook
    def outer(plan: Plan):
        first = plan.step("first", tool="reserve", input={"sku": "pot", "count": 2})
        return plan.step("inner", playbook="order", after=first)

    await shop.open(crew)
    await error_of(task := await shop.client.submit(playbook="outer"))
    assert shop.log[4:] == ["refund c3", "release 1 tea r2", "release 2 pot r1"]
    shop.courier = True
    assert await (await task.retry(replan=replan)).result() == "shipped label of r5"
    assert shop.log[7:] == ["reserve pot", "reserve tea", "charge o1"]


@simulated
async def test_a_standing_write_that_used_an_undone_result_is_not_repeated_unasked(crew):
    shop = Shop()

    @shop.app.playbook
    def told(plan: Plan):
        reservation = plan.step("reserve", tool="reserve", input={"sku": "tea"})
        return plan.step("ship", skills="ship", after=plan.step("mail", tool="mail", input={"text": reservation}))

    await shop.open(crew)
    await error_of(task := await shop.client.submit(playbook="told"))
    await task.retry()
    assert (await shop.review()).kind == "strayed"
    assert "mail r2" not in shop.log


@pytest.mark.parametrize("undo", [True, False])
@simulated
async def test_a_cancel_undoes_unless_it_says_not_to(crew, undo):
    shop = await Shop().open(crew)
    task = await shop.order(seconds=100)
    await shop.logs("charge o1")
    await asyncio.sleep(1)
    await task.pause()
    assert await task.cancel(undo=undo) == "applied"
    error = await error_of(task)
    assert isinstance(error, TaskCancelled)
    assert shop.log == _MADE + _UNDONE * undo
    assert ("undone" in error.partial) == undo


@simulated
async def test_a_write_under_way_at_the_deadline_is_waited_for_and_then_undone(crew):
    shop = await Shop().open(crew)
    shop.charge_seconds = 8
    task = await shop.client.submit(playbook="order", deadline=4)
    await reaches(task, "undoing")
    assert await task.cancel(undo=False) == "already_finished"
    assert (await error_of(task)).code == "deadline_exceeded"
    assert shop.log == _MADE + _UNDONE


@pytest.mark.parametrize(
    ("verdict", "refunds", "standing"),
    [("answer", ["refund c9"], ["mail"]), ("approve", [], ["mail"]), ("reject", [], ["mail", "charge"])],
)
@simulated
async def test_a_call_in_doubt_is_settled_first(crew, verdict, refunds, standing):
    shop = await Shop().open(crew)
    shop.charge_seconds = 60
    task = await shop.order()
    await shop.review()
    await task.cancel()
    await asyncio.sleep(20)
    assert (shop.log, (await task.status()).state) == (_MADE, "review")
    await getattr(await shop.review(), verdict)(*["c9"] * len(refunds))
    assert tools_in((await error_of(task)).partial["writes"]) == standing
    assert shop.log == [*_MADE, *refunds, "release 1 tea r1"]


@pytest.mark.parametrize(
    ("verdict", "refunds", "charges"), [("approve", 1, 2), ("answer", 0, 2), ("reject", 0, 1), ("expire", 0, 1)]
)
@simulated
async def test_an_undo_that_fails_for_good_becomes_a_review(crew, verdict, refunds, charges):
    shop = await Shop().open(crew, review_seconds=30)
    shop.refunds_work = False
    task = await shop.order()
    review = await shop.review()
    assert "The bank says no." in review.text
    assert review.queue == "finance"
    assert shop.log == _MADE
    shop.refunds_work = shop.courier = True
    if verdict != "expire":
        await getattr(review, verdict)(*[True] * (verdict == "answer"))
    assert ("charge" in tools_in((await error_of(task)).partial["writes"])) == (charges == 1)
    await (await task.retry()).result()
    assert [shop.log.count(it) for it in ("refund c2", "charge o1", "release 1 tea r1")] == [refunds, charges, 1]


@simulated
async def test_a_once_write_that_another_task_made_is_never_undone(crew):
    shop = await Shop().open(crew)
    paid = await (await shop.client.submit(playbook="pay")).result()
    error = await error_of(await shop.order())
    assert tools_in(error.partial["undone"]) == ["reserve"]
    assert await (await shop.client.submit(playbook="pay")).result() == paid
    assert shop.log == ["charge o1", "reserve tea", "mail thanks", "release 1 tea r2"]


@simulated
async def test_a_task_cancelled_while_it_waits_for_anothers_once_write_leaves_that_alone(crew):
    shop = await Shop().open(crew)
    shop.charge_seconds = 8
    first = await shop.client.submit(playbook="pay")
    await shop.logs("charge o1")
    second = await shop.client.submit(playbook="pay")
    await asyncio.sleep(2)
    await second.cancel()
    assert (await error_of(second)).partial["undone"] == []
    assert (await first.result(), shop.log) == ("c1", ["charge o1"])


@simulated
async def test_an_undone_call_releases_its_once_for_other_tasks(crew):
    shop = await Shop().open(crew)
    await error_of(await shop.order())
    assert await (await shop.client.submit(playbook="pay")).result() == "c3"


@simulated
async def test_an_undo_that_its_own_once_holds_back_does_not_count_as_done(crew):
    shop = Shop()

    @shop.app.tool(once="seat")
    async def free(seat: int) -> None:
        shop.log.append("free")

    @shop.app.tool(undo=free)
    async def book(seat: int) -> None:
        shop.log.append("book")

    @shop.app.playbook
    def trip(plan: Plan):
        plan.step("ship", skills="ship", after=plan.step("book", tool=book, input={"seat": 1}))

    await shop.open(crew)
    await error_of(task := await shop.client.submit(playbook="trip"))
    await task.retry()
    assert "had run already" in (await shop.review()).text
    assert shop.log == ["book", "free", "book"]


@pytest.mark.parametrize("undo", [True, False])
@simulated
async def test_a_bulk_cancel_undoes_unless_it_says_not_to(crew, undo):
    shop = await Shop().open(crew)
    task = await shop.order(seconds=100)
    await shop.logs("charge o1")
    await asyncio.sleep(1)
    await shop.client.cancel_all(playbook="order", undo=undo)
    assert isinstance(await error_of(task), TaskCancelled)
    assert shop.log == _MADE + _UNDONE * undo
