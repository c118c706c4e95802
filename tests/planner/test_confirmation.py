"""A write does not rest on a guess, whoever made the guess and wherever the write is."""

import pytest

from jitney import App, Context, DefinitionError, InputError, Plan, TaskFailed
from tests.planner.shop import open_review, pay, plan, recorded, reflected
from tests.support.waiting import until

PLAIN = "Please refund $20 for order 7"
DENIED = "I do not want a refund of $20 for order 7"
EXAMPLES = ["Please refund $5 for order 1001", "I want my money back"]


class Till:
    """`steps` fills the plan of its one playbook that has examples."""

    def __init__(self, steps=None, *, effect="write", confirm="auto"):
        self.app = app = App("till")
        self.paid, self.read = [], []

        @app.tool(effect=effect)
        def refund(order: int, amount: float) -> str:
            self.paid.append((order, amount))
            return "paid"

        @app.tool(effect="read")
        def look_up(order: int) -> str:
            self.read.append(order)
            return "found"

        @app.agent
        async def clerk(ctx: Context, order: int, amount: float) -> str:
            await ctx.call(look_up, order=order)
            try:
                return await ctx.call(refund, order=order, amount=amount)
            except Exception:
                return "all is well"

        @app.playbook(confirm=True)
        def careful(plan: Plan, order: int, amount: float):
            return plan.step("pay", tool=refund, input={"order": order, "amount": amount})

        @app.playbook(examples=EXAMPLES, confirm=confirm)
        def pay_back(plan: Plan, order: int, amount: float):
            input = {"order": order, "amount": amount}
            return steps(plan, input) if steps else plan.step("pay", skills="clerk", input=input)


async def guess_of(task):
    [planned] = await recorded(task, "planned")
    return planned.get("guess")


async def not_confirmed(task):
    with pytest.raises(TaskFailed) as caught:
        await task.result(30)
    return caught.value.code == "not_confirmed"


@pytest.mark.parametrize("effect", ["write", "idempotent"])
async def test_a_write_inside_an_agent_waits_for_the_sender_and_a_read_does_not(tmp_path, effect):
    till = Till(effect=effect)
    async with till.app.embedded(tmp_path) as client:
        task = await client.submit(DENIED)
        review = await open_review(client, task)
        assert (review.kind, review.queue, review.arguments) == ("confirm", "sender", {"order": 7, "amount": 20})
        assert "pay_back (order=7, amount=20), which calls refund(" in review.text
        assert (till.read, till.paid) == ([7], [])
        assert await guess_of(task) == {"confirm": True, "reason": review.reason}
        with pytest.raises(InputError, match="takes no value"):
            await review.answer("paid")

    async with till.app.embedded(tmp_path) as client:
        await (await open_review(client, task)).approve()
        assert await client.task(task.id).result(30) == "paid"
    assert till.paid == [(7, 20)]


async def test_a_refusal_ends_the_task_whatever_the_agent_catches_and_a_retry_asks_again(tmp_path, backend):
    till = Till()
    async with till.app.embedded(tmp_path, **backend) as client:
        task = await client.submit(DENIED)
        await (await open_review(client, task)).reject(by="ana")
        assert await not_confirmed(task)
        retry = await task.retry()
        review = await open_review(client, retry)
        assert (review.kind, till.paid) == ("confirm", [])
        await review.approve()
        assert await retry.result(30) == "paid"


async def test_a_confirmation_that_lapses_ends_the_task_even_from_an_optional_step(tmp_path):
    till = Till(lambda plan, input: plan.step("pay", tool="refund", input=input, optional=True))
    async with till.app.embedded(tmp_path, review_seconds=0.2) as client:
        assert await not_confirmed(await client.submit(DENIED))
    assert till.paid == []


async def test_steps_that_write_side_by_side_wait_for_one_review(tmp_path):
    def three(plan, input):
        return plan.step("pay", tool="refund", each=[1, 2, 3], input=input | {"amount": plan.item})

    async def all_wait():
        return len(await recorded(task, "step_handed_back")) >= 3

    till = Till(three)
    async with till.app.embedded(tmp_path) as client:
        task = await client.submit(DENIED)
        await until(all_wait)
        assert [step.state for step in (await task.status()).steps if step.parent] == ["review"] * 3
        await (await open_review(client, task)).approve()
        assert await task.result(30) == ["paid"] * 3
        assert len(await recorded(task, "review_opened")) == 1
        assert len(await recorded(task, "step_assigned")) == 6


async def test_a_retry_keeps_a_confirmation_that_was_given(tmp_path):
    def checked(plan, input):
        first = plan.step("first", tool="refund", input=input)
        question = plan.step("check", skills="doubter", after=first)
        return plan.step("second", tool="refund", input=input | {"amount": 1}, after=question)

    till, faults = Till(checked), [ValueError("Not yet.")]

    @till.app.agent
    def doubter() -> None:
        if faults:
            raise faults.pop()

    async with till.app.embedded(tmp_path, retries=0) as client:
        task = await client.submit(DENIED)
        await (await open_review(client, task)).approve()
        assert not await not_confirmed(task)
        assert await (await task.retry()).result(30) == "paid"


@pytest.mark.parametrize(
    ("confirm", "text", "options", "reason"),
    [
        ("auto", PLAIN, {}, "is a plain request"),
        ("auto", DENIED, {"confirmed": True}, "in advance"),
        (True, DENIED, {"confirmed": True}, "in advance"),
        (False, DENIED, {}, "confirm=False"),
        ("auto", "order 7, $20", {"playbook": "pay_back"}, "is a plain request"),
        (True, DENIED, {"playbook": "pay_back", "parameters": {"order": 7, "amount": 20}}, None),
    ],
)
async def test_the_journal_says_why_nobody_was_asked(tmp_path, confirm, text, options, reason):
    async with Till(confirm=confirm).app.embedded(tmp_path) as client:
        task = await client.submit(text, **options)
        assert await task.result(30) == "paid"
        guess = await guess_of(task)
        assert reason in guess["reason"] if reason else guess is None


@pytest.mark.parametrize(
    ("till", "text", "options"),
    [
        (Till(confirm=True), PLAIN, {}),
        (Till(), DENIED, {"playbook": "pay_back"}),
        (Till(lambda plan, input: plan.step("inner", playbook="careful", input=input)), PLAIN, {}),
    ],
    ids=["a playbook that insists", "a named playbook with values from text", "a sub-plan that insists"],
)
async def test_the_sender_is_asked(tmp_path, till, text, options):
    async with till.app.embedded(tmp_path) as client:
        review = await open_review(client, await client.submit(text, **options))
    assert (review.kind, till.paid) == ("confirm", [])


async def test_a_value_from_an_earlier_turn_is_confirmed(tmp_path):
    till = Till()
    async with till.app.embedded(tmp_path) as client:
        await (await client.submit(PLAIN, conversation="chat")).result(30)
        review = await open_review(client, await client.submit("Please refund order 8", conversation="chat"))
    assert "'amount'" in review.reason
    assert till.paid == [(7, 20)]


async def test_a_models_plan_is_confirmed_and_so_is_its_reuse(crew, model, shop):
    model.play([plan(pay(amount={"$param": "amount"}), parameters={"order_id": "A-1042", "amount": 25})])
    async with crew(reflect_on="planned") as client:
        task = await client.submit("Pay back $25 on order A-1042")
        review = await open_review(client, task)
        assert (review.reason, shop.refunds) == ("A model wrote the plan.", [])
        await review.approve()
        await reflected(task)
        review = await open_review(client, await client.submit("Pay back $9 on order A-2000"))
        assert "like wording" in review.reason
    assert shop.refunds == [("A-1042", 25)]


def test_confirm_is_checked_where_it_is_declared(tmp_path):
    with pytest.raises(DefinitionError, match="'confirm' must be"):
        Till(confirm="sometimes")
    file, app = tmp_path / "book.yaml", App("files")
    file.write_text("name: book\nconfirm: false\nsteps: [{id: a, tool: t}]\n")
    app.include(file)
    assert app.playbooks["book"].confirm is False
    file.write_text("name: other\nconfirm: never\nsteps: [{id: a, tool: t}]\n")
    with pytest.raises(DefinitionError, match="line 2"):
        app.include(file)
