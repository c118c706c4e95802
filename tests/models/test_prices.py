"""A money budget counts every model call, or the call is not made."""

import pytest

from jitney import Context, TaskError
from jitney.testing import Crew
from jitney.testing.model import Refusal, Reply, ScriptedModel
from jitney_core.models import ModelsDown
from tests.models.test_providers import HELLO, complete, models_for

FREE = {"input_price": 0, "output_price": 0}


@pytest.mark.parametrize(("of_task", "of_agent"), [({"money": 1}, None), (None, {"money": 1})])
@pytest.mark.parametrize("prices", [{}, {"input_price": 1}])
async def test_a_money_budget_refuses_a_model_with_no_price(app, model, tmp_path, of_task, of_agent, prices):
    app.model_agent("writer", instructions="Write.", budget=of_agent, recall=0)
    async with app.embedded(tmp_path, models={"default": model.settings(**prices)}) as client:
        with pytest.raises(TaskError, match=r"models\.default\.output_price") as caught:
            await (await client.submit("Go.", skills="writer", budget=of_task)).result()
    assert caught.value.code == "unpriced" and not model.requests


async def test_an_agents_budget_refuses_a_task_whose_earlier_calls_had_no_price(app, model, tmp_path):
    @app.agent
    async def draft(ctx: Context) -> str:
        return await ctx.model("Draft.", model="local")

    app.model_agent("edit", instructions="Edit.", budget={"money": 1}, recall=0)
    plan = {"steps": [{"id": "a", "skills": "draft"}, {"id": "b", "skills": "edit", "after": ["a"]}]}
    model.play(lambda request: "Done.")
    async with app.embedded(tmp_path, models={"default": model.settings(**FREE), "local": model.settings()}) as client:
        with pytest.raises(TaskError, match="a model with no price"):
            await (await client.submit(plan=plan)).result()
    assert len(model.requests) == 1


async def test_a_fallback_with_no_price_is_not_tried_under_a_money_budget(model):
    model.play(lambda request: Refusal(503))
    with ScriptedModel(["Hi"]) as spare:
        first = model.settings(retries=0, fallback=["spare"], **FREE)
        async with models_for(first, spare=spare.settings()) as models:
            with pytest.raises(ModelsDown, match=r"models\.spare\.input_price"):
                await models.complete(HELLO, needs_price=True)
            assert not spare.requests
            assert (await models.complete(HELLO)).text == "Hi"


@pytest.mark.parametrize("tokens", [(0, 0), (10, 0), (0, 10)])
@pytest.mark.parametrize("settings", [{"name": "gpt-4o"}, {"input_price": 1, "output_price": 1}])
async def test_tokens_that_a_server_does_not_count_are_estimated_and_priced(model, tokens, settings):
    model.play([Reply("Hi there", tokens=tokens)])
    usage = (await complete(model.settings(**settings))).usage
    assert usage.input_tokens and usage.output_tokens and usage.money and not usage.unpriced


async def test_a_price_that_is_not_set_is_the_list_price(model):
    model.play(lambda request: Reply("Hi", tokens=(1_000, 1_000)))
    halves = [(await complete(model.settings(name="gpt-4o", **{name: 0}))).usage.money for name in FREE]
    assert all(halves) and sum(halves) == pytest.approx((await complete(model.settings(name="gpt-4o"))).usage.money)


@pytest.mark.parametrize(("prices", "money"), [({}, 0), ({"input_price": 1_000}, 0.1)])
def test_an_agent_with_a_money_budget_runs_in_a_tests_crew(app, tmp_path, prices, money):
    app.model_agent("writer", instructions="Write.", budget={"money": 1}, recall=0)
    models = {"default": {"name": "gpt-4o", **prices}}
    with Crew(app, tmp_path, model=Reply("Done.", tokens=(100, 1)), models=models) as crew:
        task = crew.client.submit("Go.", skills="writer")
        assert (task.result(), task.status().usage.money) == ("Done.", money)
