"""Two apps in one namespace, whose tools, playbooks and agents have the same names."""

from contextlib import AsyncExitStack
from functools import partial
from types import SimpleNamespace

import pytest

from jitney import App, Context, DefinitionError, InputError, Plan, ServiceError, TaskCancelled, TaskError, ToolError
from jitney.roles import run_roles
from jitney.testing import Reply, ScriptedModel
from jitney_core.settings import load_settings
from tests.support.waiting import until


def business(name, paid):
    app = App(name)

    @app.tool(once="order")
    def refund(order: int) -> str:
        paid.append((name, order))
        return name

    @app.tool(effect="read", name=f"{name}_hours")
    def hours() -> str:
        return name

    @app.agent
    async def clerk(ctx: Context, order: int, tool: str = "") -> str:
        return await ctx.call(tool or refund, order=order)

    @app.agent
    def delegate(order: int):
        plan = Plan()
        plan.step("pay", tool="refund", input={"order": order})
        return plan

    @app.playbook
    def pay(plan: Plan, order: int):
        return plan.step("pay", tool=refund, input={"order": order})

    @app.playbook
    def everything(plan: Plan):
        return [
            plan.step("tool", tool="refund", input={"order": 1}),
            plan.step("agent", skills="clerk", input={"order": 2}),
            plan.step("playbook", playbook="pay", input={"order": 3}),
            plan.step("returned", skills="delegate", input={"order": 4}),
        ]

    app.model_agent("adviser", instructions="Help.", tools=["refund", "arcade.arcade_*"], recall=0)
    return SimpleNamespace(app=app, refund=refund, pay=pay)


@pytest.fixture
async def town(tmp_path):
    paid, url = [], f"sqlite:///{tmp_path}"
    shop, arcade = business("shop", paid), business("arcade", paid)

    @shop.app.agent
    async def neighbour(ctx: Context) -> list[str]:
        return [await ctx.call(arcade.refund, order=1), await ctx.call("arcade_hours")]

    async with AsyncExitStack() as stack:
        model = stack.enter_context(ScriptedModel([Reply(calls=[("refund", {"order": 1})]), "Done."]))
        settings = load_settings(bus=url, store=url, grace_seconds=0, models={"default": model.settings()})
        shop.tools = await stack.enter_async_context(AsyncExitStack())
        await shop.tools.enter_async_context(run_roles(shop.app, ["tools"], settings))
        await stack.enter_async_context(run_roles(arcade.app, ["worker", "tools"], settings))
        running = await stack.enter_async_context(run_roles(shop.app, ["worker", "supervisor", "memory"], settings))

        async def both_are_known():
            return len(await running.client.tools.health()) == 4 and len(await running.client.workers()) == 2

        await until(both_are_known)
        yield SimpleNamespace(
            client=running.client, shop=shop, arcade=arcade, paid=paid, model=model, settings=settings
        )


async def run(client, *text, **options):
    return await (await client.submit(*text, **options)).result(timeout=60)


async def test_an_apps_plans_and_agents_reach_its_own_tools_agents_and_playbooks(town):
    for name in ("shop", "arcade"):
        assert await run(town.client, playbook=f"{name}.everything") == [name] * 4
    assert sorted(town.paid) == [(name, order) for name in ("arcade", "shop") for order in (1, 2, 3, 4)]


async def test_another_apps_is_reached_by_its_full_name_its_function_or_a_name_that_only_it_has(town):
    client = town.client
    assert await run(client, skills="neighbour") == ["arcade", "arcade"]
    assert await run(client, skills="shop.clerk", parameters={"order": 2, "tool": "arcade.refund"}) == "arcade"
    assert await run(client, plan={"steps": [{"id": "a", "tool": "shop.refund", "input": {"order": 3}}]}) == "shop"
    for name, it in (("shop", town.shop), ("arcade", town.arcade)):
        assert await client.tools.call(it.refund, {"order": 4}) == name
        assert await run(client, playbook=it.pay, parameters={"order": 5}) == name
        assert [task.playbook for task in await client.tasks(playbook=it.pay)] == [f"{name}.pay"]


async def test_a_bare_name_that_two_apps_have_is_refused_outside_both(town):
    steps = [{"id": "a", "tool": "refund", "input": {"order": 1}}]
    for request in ({"playbook": "pay"}, {"skills": "clerk"}, {"plan": {"steps": steps}}):
        with pytest.raises(TaskError, match=r"Write 'arcade\.\w+' or 'shop\.\w+'") as refusal:
            await run(town.client, **request, parameters={"order": 1})
        assert refusal.value.code == "ambiguous_name"
    with pytest.raises(ToolError, match=r"'arcade\.refund' or 'shop\.refund'"):
        await town.client.tools.call("refund", {"order": 1})
    with pytest.raises(ServiceError, match="Several apps"):
        await town.client.tools.switch("refund", "off")
    assert town.paid == []


async def test_a_bulk_signal_for_a_playbook_that_two_apps_have_needs_its_full_name(town):
    await town.shop.tools.aclose()
    task = await town.client.submit(playbook="shop.pay", parameters={"order": 1})
    await until(town.client.tasks)
    with pytest.raises(InputError, match=r"Write 'arcade\.pay' or 'shop\.pay'"):
        await town.client.cancel_all(playbook="pay")
    assert [await town.client.cancel_all(playbook=f"{app}.pay") for app in ("arcade", "shop")] == [0, 1]
    with pytest.raises(TaskCancelled):
        await task.result(timeout=60)


async def test_a_model_is_offered_its_own_apps_tool_under_the_bare_name(town):
    assert await run(town.client, "Refund order 1.", skills="shop.adviser") == "Done."
    offered = {tool["function"]["name"] for tool in town.model.requests[0].body["tools"]}
    assert (offered, town.paid) == ({"refund", "arcade_arcade_hours"}, [("shop", 1)])


async def test_a_switch_is_one_apps(town):
    await town.client.tools.switch(town.arcade.refund, "off")
    switches = {tool.name: tool.switch for tool in await town.client.tools.health()}
    assert switches == {"arcade.refund": "off", "shop.refund": "on", "arcade_hours": "on", "shop_hours": "on"}
    assert await town.client.tools.call("shop.refund", {"order": 1}) == "shop"
    with pytest.raises(ToolError, match="switched"):
        await town.client.tools.call("arcade.refund", {"order": 1})


async def test_a_call_waits_for_its_own_apps_service_while_another_apps_is_running(town):
    await town.shop.tools.aclose()
    task = await town.client.submit(skills="shop.clerk", parameters={"order": 1})
    assert await run(town.client, skills="arcade.clerk", parameters={"order": 2}) == "arcade"
    async with run_roles(town.shop.app, ["tools"], town.settings):
        assert await task.result(timeout=60) == "shop"


async def test_an_included_apps_functions_are_the_including_apps_own(tmp_path):
    billing, desk, whole = App("billing"), App("desk"), App("whole")

    @billing.tool
    def notify() -> str:
        return "sent"

    @desk.agent
    async def call(ctx: Context) -> str:
        return await ctx.call(notify)

    @desk.playbook
    def both(plan: Plan):
        return [plan.step("tool", tool=notify), plan.step("agent", skills="call")]

    whole.include(desk)
    whole.include(billing)
    async with whole.embedded(tmp_path) as client:
        assert await run(client, playbook=both) == ["sent", "sent"]
        assert await client.tools.call(notify) == "sent"


class Bank:
    def __init__(self, name):
        self.name = name

    def pay(self, amount: int, key: object = None, **notes) -> list:
        """Pay some money."""
        return [self.name, amount, key]


async def test_a_function_means_that_very_function_and_keeps_what_is_bound_to_it(tmp_path):
    app, live, sandbox = App("desk"), Bank("live"), Bank("sandbox")
    app.tool(live.pay)
    app.tool(sandbox.pay, name="rehearse")
    keyed = app.tool(partial(live.pay, key="k-123"), name="keyed")
    contract = app.tools["keyed"].contract
    assert (list(contract.input["properties"]), contract.description) == (["amount"], "Pay some money.")
    async with app.embedded(tmp_path) as client:
        assert await client.tools.call(sandbox.pay, {"amount": 1}) == ["sandbox", 1, None]
        assert await client.tools.call(keyed, {"amount": 1}) == ["live", 1, "k-123"]
        with pytest.raises(ToolError, match="key: is not an argument"):
            await client.tools.call(keyed, {"amount": 1, "key": "mine"})
        for stranger in (Bank("third").pay, partial(live.pay, key="k-456")):
            with pytest.raises(DefinitionError, match="has not been declared") as refusal:
                await client.tools.call(stranger, {"amount": 1})
            assert "k-456" not in str(refusal.value)


async def test_a_renamed_app_does_not_compete_with_its_old_self_in_an_idle_folder(tmp_path):
    for order, name in enumerate(("draft", "final")):
        async with business(name, []).app.embedded(tmp_path) as client:
            assert await run(client, playbook="pay", parameters={"order": order}) == name


async def test_a_renamed_app_asks_before_it_repeats_a_write_of_its_old_self(tmp_path):
    paid = []
    async with business("draft", paid).app.embedded(tmp_path) as client:
        for order in (1, 2):
            await run(client, playbook="pay", parameters={"order": order})
    async with business("final", paid).app.embedded(tmp_path) as client:
        with pytest.raises(ToolError, match="has run already under the app 'draft'"):
            await client.tools.call("refund", {"order": 1})
        assert await run(client, playbook="pay", parameters={"order": 3}) == "final"
        same, other = [await client.submit(playbook="pay", parameters={"order": order}) for order in (1, 2)]
        [first], [second] = [await until(partial(client.reviews.list, task_id=it.id)) for it in (same, other)]
        assert paid == [("draft", 1), ("draft", 2), ("final", 3)]
        await first.answer("draft")
        await second.approve()
        assert [await task.result(timeout=60) for task in (same, other)] == ["draft", "final"]
        assert await run(client, playbook="pay", parameters={"order": 2}) == "final"
    assert paid[3:] == [("final", 2)]
