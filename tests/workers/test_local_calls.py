"""`ctx.record_tool` and `ctx.record_model`. Killing a worker in one is tested with the adapters."""

import asyncio
import threading
import uuid
from collections import Counter

import pytest

from jitney import App, Context, ModelReply, Rejected, TaskCancelled, TaskFailed, ToolError
from jitney.testing import Crew
from tests.support.waiting import until

app = App("local")
scripts = {}


@app.agent
async def clerk(ctx: Context, script: str):
    return await scripts[script](ctx)


@app.agent
def blocking(ctx: Context):
    said = ctx.record_model("m", lambda: ModelReply("hi", input_tokens=1), prompt="p")
    return [said, ctx.record_tool("double", lambda n: 2 * n, {"n": 4})]


@app.playbook(examples=["Pay the bill"], confirm=True)
def pay_bill(plan):
    return plan.step("pay", skills="clerk", input={"script": "pay_bill"})


@pytest.fixture(scope="module")
def crew(tmp_path_factory):
    priced = {"priced": {"name": "scripted", "url": "http://127.0.0.1:1", "input_price": 2, "output_price": 10}}
    with Crew(app, tmp_path_factory.mktemp("local"), models=priced, lease_seconds=1.5) as crew:
        yield crew


def submit(crew, script, **options):
    scripts[name := uuid.uuid4().hex] = script
    return crew.client.submit(skills="clerk", parameters={"script": name}, **options)


def replying(asked, value, **usage):
    return lambda: asked.append(value) or ModelReply(value, **usage or {"input_tokens": 10})


@pytest.mark.parametrize("amount, asks", [(20, False), (200, True)])
def test_a_write_is_approved_by_its_rule_and_made_once(crew, amount, asks):
    paid = []

    async def script(ctx):
        pay = lambda amount: paid.append(amount) or "paid"  # noqa: E731
        result = await ctx.record_tool("pay", pay, {"amount": amount}, needs_approval="amount > 100", queue="finance")
        await ctx.sleep(60)
        return result

    task = submit(crew, script)
    if asks:
        review = crew.review(task)
        assert (review.kind, review.queue, review.arguments, paid) == ("approval", "finance", {"amount": 200}, [])
        review.approve()
    assert (crew.result(task), paid) == ("paid", [amount])


def test_a_guessed_write_waits_for_its_sender(crew):
    paid = []
    scripts["pay_bill"] = lambda ctx: ctx.record_tool("pay", lambda: paid.append(1))
    task = crew.client.submit("Pay the bill")
    review = crew.review(task)
    assert (review.kind, paid) == ("confirm", [])
    review.approve()
    assert (crew.result(task), paid) == (None, [1])


@pytest.mark.parametrize("fault", ["raises", "times out", "returns a lock"])
def test_a_write_that_does_not_say_how_it_ended_is_in_doubt(crew, fault, monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", "hunter2hunter2")
    runs = []

    async def pay():
        runs.append(1)
        if fault == "raises":
            raise ConnectionError("hunter2hunter2 was cut off")
        return await asyncio.Event().wait() if fault == "times out" else threading.Lock()

    task = submit(crew, lambda ctx: ctx.record_tool("pay", pay, timeout=0.05))
    review = crew.review(task)
    assert review.kind == "in_doubt" and "hunter2" not in review.text
    review.answer("it was paid")
    assert (crew.result(task), runs) == ("it was paid", [1])


def test_a_doubt_runs_again_only_if_approved_and_a_refusal_says_that_it_may_have_acted(crew):
    runs = []

    async def script(ctx):
        try:
            await ctx.record_tool("pay", lambda: runs.append(1) or 1 / 0)
        except Rejected as rejection:
            return rejection.code

    task = submit(crew, script)
    (first := crew.review(task)).approve()
    second = crew.review(task)
    assert second.id != first.id
    second.reject()
    assert (crew.result(task), runs) == ("in_doubt", [1, 1])


def test_a_tool_error_says_that_nothing_was_done(crew):
    def pay():
        raise ToolError("No funds.", code="no_funds")

    with pytest.raises(TaskFailed) as failure:
        crew.result(submit(crew, lambda ctx: ctx.record_tool("pay", pay)))
    assert (failure.value.code, failure.value.partial["writes"]) == ("no_funds", [])


@pytest.mark.parametrize("effect", ["read", "idempotent"])
def test_a_call_that_is_safe_to_repeat_is_retried_unasked(crew, effect):
    runs = []
    look = lambda: runs.append(1) or 1 / (len(runs) - 1)  # noqa: E731
    assert crew.result(submit(crew, lambda ctx: ctx.record_tool("look", look, effect=effect))) == 1


async def test_a_write_outlasts_its_lease_and_a_cancel_and_no_other_starts(crew):
    made = []

    async def slow():
        made.append("began")
        await asyncio.sleep(2.5)
        made.append("ended")

    async def script(ctx):
        await ctx.record_tool("slow", slow)
        await ctx.record_tool("next", lambda: made.append("next"))

    task = await asyncio.to_thread(submit, crew, script)
    await until(lambda: made)
    await asyncio.to_thread(task.cancel)
    with pytest.raises(TaskCancelled):
        await asyncio.to_thread(crew.result, task)
    await until(lambda: made == ["began", "ended"])
    assert await asyncio.to_thread(crew.client.reviews.list, task_id=task.id) == []


def test_a_key_tells_equal_calls_apart_whatever_their_order(crew):
    order = ["ana", "ben"]

    async def script(ctx):
        seen = {who: await ctx.record_tool("balance", lambda who=who: who, effect="read", key=who) for who in order}
        order[:] = ["ben", "ana"]
        await ctx.sleep(60)
        return seen

    assert crew.result(submit(crew, script)) == {"ana": "ana", "ben": "ben"}


@pytest.mark.parametrize(
    "options, said",
    [
        ({"effect": "reads"}, "Give one of read, idempotent, write"),
        ({"needs_aproval": True}, "Nearest: needs_approval"),
        ({"needs_approval": "amount >"}, "needs_approval"),
        ({"timeout": 0}, "above 0"),
    ],
)
def test_a_bad_declaration_fails_the_step_and_runs_nothing(crew, options, said):
    runs = []
    with pytest.raises(TaskFailed, match=said) as failure:
        crew.result(submit(crew, lambda ctx: ctx.record_tool("pay", lambda: runs.append(1), **options)))
    assert (failure.value.code, runs) == ("invalid_definition", [])


def test_a_recorded_function_may_not_make_calls(crew):
    async def script(ctx):
        await ctx.record_tool("look", lambda: asyncio.sleep(0), effect="read")

        async def nested():
            await ctx.once("id", uuid.uuid4)

        await ctx.record_tool("outer", nested, effect="read")

    with pytest.raises(TaskFailed, match=r"record_tool\('outer'\) uses the context"):
        crew.result(submit(crew, script))


def test_a_blocking_agent_makes_both_calls(crew):
    assert crew.run(skills="blocking") == ["hi", 8]


def test_a_reply_is_replayed_though_the_instructions_tell_the_time_and_it_came_from_a_fallback(crew):
    asked = []

    async def script(ctx):
        about = {"prompt": "Hello", "instructions": f"It is {uuid.uuid4()}."}
        try:
            said = await ctx.record_model("main", lambda: asked.append("main") or 1 / 0, **about)
        except ZeroDivisionError:
            said = await ctx.record_model("spare", replying(asked, "spare"), **about)
        await ctx.sleep(60)
        return said

    assert (crew.result(submit(crew, script)), asked) == ("spare", ["main", "spare"])


def test_replies_to_one_prompt_go_back_to_their_own_instructions_whatever_the_order(crew):
    asked, order = [], ["kind", "strict"]

    async def script(ctx):
        said = {it: await ctx.record_model("m", replying(asked, it), prompt="Judge", instructions=it) for it in order}
        order[:] = ["strict", "kind"]
        await ctx.sleep(60)
        return said

    assert crew.result(submit(crew, script)) == {"kind": "kind", "strict": "strict"}
    assert Counter(asked) == {"kind": 1, "strict": 1}


def test_equal_calls_side_by_side_keep_their_own_replies_in_whatever_order_those_came(crew):
    async def script(ctx):
        ended = [asyncio.Event() for _ in range(4)]
        ended[3].set()

        async def sample(number):
            async def ask():
                await ended[number + 1].wait()
                return ModelReply(number)

            said = await ctx.record_model("m", ask, prompt="Write")
            ended[number].set()
            return said

        said = await asyncio.gather(*map(sample, range(3)))
        await ctx.sleep(60)
        return said

    assert crew.result(submit(crew, script)) == [0, 1, 2]


@pytest.mark.parametrize(
    "model, usage, budget, calls",
    [
        ("m", {"input_tokens": 30, "output_tokens": 10}, {"tokens": 100}, 3),
        ("m", {"input_tokens": 0}, {"tokens": 250}, 3),  # About 100 are estimated for each.
        ("m", {"input_tokens": 1, "money": 0.4}, {"money": 1}, 3),
        ("scripted", {"input_tokens": 100_000, "output_tokens": 10_000}, {"money": 1}, 4),
        ("gpt-4o", {"input_tokens": 100_000}, {"money": 0.6}, 3),  # Its list price is 2.50 for a million.
        ("unheard-of", {"input_tokens": 1}, {"money": 1}, 1),
    ],
)
def test_a_loop_ends_with_its_budget(crew, model, usage, budget, calls):
    asked = []

    async def script(ctx):
        for _ in range(20):
            await ctx.record_model(model, replying(asked, "More.", **usage), prompt="x" * 400)

    with pytest.raises(TaskFailed) as failure:
        crew.result(submit(crew, script, budget=budget))
    assert (failure.value.code, len(asked)) == ("over_budget", calls)
