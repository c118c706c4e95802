"""`ctx.model`, through the real supervisor."""

import asyncio

import pytest
from pydantic import BaseModel, field_validator

from jitney import Context, TaskFailed
from jitney.testing.model import Reply
from jitney_core.models.reading import Unreadable
from jitney_core.tasks.calls import Checkpoint
from jitney_workers.calls.models import completion_in, require_whole
from tests.support.waiting import until


class Verdict(BaseModel):
    team: str
    urgent: bool

    @field_validator("team")
    @classmethod
    def _staffed(cls, team):
        assert team != "nobody", "that team is not staffed"
        return team


async def test_an_unusable_reply_is_asked_for_again_with_the_exact_fault(app, model, tmp_path):
    @app.agent
    async def triage(ctx: Context):
        return (await ctx.model("Sort this ticket.", output=Verdict)).team

    good = "Sure!\n```json\n{'team': 'billing', 'urgent': True,}\n```"
    model.play([{"team": "billing"}, {"team": "nobody", "urgent": True}, good])
    async with app.embedded(tmp_path, models={"default": model.settings()}) as client:
        assert await (await client.submit(skills="triage")).result(timeout=60) == "billing"
        model.play(lambda request: Reply('{"team": "billing", "urgent": true}', finish="cut_off"))
        with pytest.raises(TaskFailed, match="cut off") as caught:
            await (await client.submit(skills="triage")).result(timeout=60)
    assert "urgent: is required" in model.requests[1].last and "not staffed" in model.requests[2].last
    assert "urgent" in model.requests[0].body["response_format"]["json_schema"]["schema"]["properties"]
    assert caught.value.code == "unreadable" and len(model.requests) == 6


async def test_a_resumed_step_does_not_pay_again(app, model, tmp_path):
    @app.agent
    def drafter(ctx: Context):
        draft = ctx.model("Draft a reply.")
        ctx.ask(f"Send {draft}?")
        return draft

    model.play([Reply("Dear Ana", tokens=(30, 12))])
    async with app.embedded(tmp_path, models={"default": model.settings(output_price=1e6)}) as client:
        task = await client.submit(skills="drafter")
        [review] = await until(client.reviews.list, 60)
        await review.approve()
        assert await task.result(timeout=60) == "Dear Ana"
        usage = (await task.status()).usage
    assert (len(model.requests), usage.tokens, usage.money) == (1, 42, 12)


async def test_with_no_model_the_error_says_what_to_add(app, tmp_path):
    @app.agent
    async def drafter(ctx: Context):
        return await ctx.model("Draft a reply.")

    async with app.embedded(tmp_path) as client:
        with pytest.raises(TaskFailed, match=r"Add \[models.default\]"):
            await (await client.submit(skills="drafter")).result(timeout=60)


async def test_the_rate_limit_is_shared_by_all_workers(app, model, backend):
    from jitney.roles import ROLES, run_roles
    from jitney_core.settings import load_settings

    arrived, both_workers = [], asyncio.Event()

    @app.agent(capacity=1)
    async def drafter(ctx: Context):
        arrived.append(ctx.task.id)
        if len(arrived) == 2:
            both_workers.set()
        await both_workers.wait()
        await ctx.model("Warm up.", model="unlimited")
        started = asyncio.get_running_loop().time()
        await asyncio.gather(*(ctx.model(f"Draft {number}.") for number in range(4)))
        return started, asyncio.get_running_loop().time()

    model.play(lambda request: "Done")
    models = {"default": model.settings(requests_per_minute=300), "unlimited": model.settings()}
    settings = load_settings(**backend, models=models)
    async with run_roles(app, ROLES, settings) as running, run_roles(app, ["worker"], settings):
        tasks = [await running.client.submit(skills="drafter") for _ in range(2)]
        starts, ends = zip(*[await task.result(timeout=60) for task in tasks], strict=True)
    assert max(ends) - min(starts) > 7 * 0.2 - 0.02  # A limit for each worker would allow 3 × 0.2.


def test_replies_that_the_first_release_recorded_are_read_as_they_were_meant():
    def recorded(**value):
        return completion_in(Checkpoint("1", "model", "default", value=value))

    assert recorded(text="Perhaps 3?</think>7").text == "7"
    # The words are in the id of the call that asked again, by which a replay finds it.
    with pytest.raises(Unreadable, match=r"^It was cut off at the length limit\. Be briefer\.$"):
        require_whole(recorded(text="1", finish="cut_off"))
