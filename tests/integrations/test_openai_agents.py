import sys
from contextlib import nullcontext

import pytest
from agents import (
    Agent,
    HostedMCPTool,
    OpenAIChatCompletionsModel,
    OpenAIProvider,
    RunConfig,
    RunContextWrapper,
    Runner,
    SQLiteSession,
    function_tool,
    handoff,
)
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI

from jitney import TaskFailed
from jitney.integrations.openai_agents import durable
from jitney.testing import Refusal, Reply
from tests.integrations.rig import MCP_SERVER, recorded, submit


def agent_on(model, name="desk", **options):
    client = AsyncOpenAI(base_url=model.url, api_key="none")
    return Agent(name, model=OpenAIChatCompletionsModel("scripted", client), **options)


def replayed(agent, declared=None, settings=None, **options):
    """The step waits after the run, and so makes the whole run again."""

    async def script(ctx):
        with durable(ctx, declared, **settings or {}):
            result = await Runner.run(agent, "Help.", **options)
        await ctx.sleep(60)
        return [result.last_agent.name, result.final_output]

    return script


def paying(paid, **options):
    @function_tool(**options)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    return pay


@pytest.mark.parametrize("way, stream", [(lambda agent: agent, True), (handoff, False)], ids=["an agent", "a handoff"])
def test_the_agent_that_takes_over_is_recorded_and_its_own_approval_is_a_review(crew, model, way, stream):
    paid = []
    model.play([Reply(calls=[("transfer_to_billing", {})]), Reply(calls=[("pay", {"amount": 5})]), "Done."])
    billing = agent_on(model, "billing", tools=[paying(paid, needs_approval=True)])
    billing.handoffs.append(desk := agent_on(model, handoffs=[way(billing)]))
    task = submit(crew, replayed(desk, settings={"stream": stream}))
    review = crew.review(task)
    assert (review.arguments, paid) == ({"amount": 5}, [])
    review.approve()
    assert (crew.result(task), paid, len(model.requests)) == (["billing", "Done."], [5], 3)
    assert not any("estimated" in call.get("details", ()) for call in recorded(task))


def test_an_agent_as_a_tool_needs_no_declaration_and_a_named_model_is_recorded(crew, model):
    paid = []
    model.play([Reply(calls=[("billing", {"input": "Pay."})]), Reply(calls=[("pay", {"amount": 5})]), "Paid.", "Done."])
    billing = Agent("billing", model="small", tools=[paying(paid)]).as_tool("billing", "Pays.")
    config = RunConfig(model_provider=OpenAIProvider(base_url=model.url, api_key="none"))
    desk = Agent("desk", model="large", tools=[billing])
    task = submit(crew, replayed(desk, {"pay": {"needs_approval": True}}, run_config=config))
    crew.review(task).approve()
    assert (crew.result(task), paid) == (["desk", "Done."], [5])
    assert [request.body["model"] for request in model.requests] == ["large", "small", "small", "large"]


def test_a_sub_agents_failed_model_call_is_retried_and_not_told_to_its_caller(crew, model):
    consult = Reply(calls=[("expert", {"input": "Why?"})])
    model.play([consult, Refusal(400), consult, "Because.", "Done."])
    desk = agent_on(model, tools=[agent_on(model, "expert").as_tool("expert", "Knows.")])
    assert crew.result(submit(crew, replayed(desk))) == ["desk", "Done."]
    assert [request.last for request in model.requests] == ["Help.", "Why?", "Help.", "Why?", "Because."]


@pytest.mark.parametrize("effect", ["read", "write"])
def test_a_write_does_not_run_without_what_an_earlier_tool_put_in_the_context(crew, model, effect):
    paid = []

    @function_tool
    def identify(run: RunContextWrapper) -> None:
        run.context["customer"] = "Ana"

    @function_tool(needs_approval=True)
    def pay(run: RunContextWrapper) -> None:
        paid.append(run.context["customer"])

    async def script(ctx):
        with durable(ctx, {"identify": effect}):
            await Runner.run(agent_on(model, tools=[identify, pay]), "Pay.", context={"customer": "nobody"})

    model.play([Reply(calls=[("identify", {})]), Reply(calls=[("pay", {})]), "Done."])
    crew.review(task := submit(crew, script)).approve()
    with nullcontext() if effect == "read" else pytest.raises(TaskFailed, match="'identify' changed 'customer'"):
        crew.result(task)
    assert paid == (["Ana"] if effect == "read" else [])
    assert "Ana" not in str(recorded(task))


def test_a_read_that_raises_is_told_to_the_model_as_the_sdk_does(crew, model):
    look = function_tool(lambda: 1 / 0, name_override="look", failure_error_function=lambda *_: "It is broken.")
    model.play([Reply(calls=[("look", {})]), "Sorry."])
    assert crew.result(submit(crew, replayed(agent_on(model, tools=[look]), {"look": "read"}))) == ["desk", "Sorry."]
    assert model.requests[1].last == "It is broken."


def test_run_streamed_gives_its_caller_the_text_on_a_replay_too(crew, model):
    model.play(["Good morning."])
    seen = []

    async def script(ctx):
        with durable(ctx):
            result = Runner.run_streamed(agent_on(model), "Hello.")
            events = [event.data async for event in result.stream_events() if event.type == "raw_response_event"]
        seen.append(["".join(getattr(event, "delta", "") for event in events), result.final_output])
        await ctx.sleep(60)

    crew.result(submit(crew, script))
    assert seen == [["Good morning."] * 2] * 2


async def test_a_replay_reads_a_session_as_it_was_and_adds_nothing(crew, model):
    model.play(["Hello."])
    session = SQLiteSession("chat")
    crew.result(submit(crew, replayed(agent_on(model), session=session)))
    assert (len(await session.get_items()), len(model.requests)) == (2, 1)


def test_an_mcp_servers_tools_are_recorded_and_its_error_leaves_a_write_in_doubt(crew, model, tmp_path):
    model.play([Reply(calls=[("look", {})]), Reply(calls=[("pay_and_fail", {})])])
    command = {"command": sys.executable, "args": [MCP_SERVER, str(tmp_path)]}

    async def script(ctx):
        async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
            with durable(ctx, {"look": "read"}):
                await Runner.run(agent_on(model, mcp_servers=[server]), "Pay.")

    review = crew.review(task := submit(crew, script))
    assert (review.kind, review.tool, (tmp_path / "paid").exists()) == ("in_doubt", "pay_and_fail", True)
    assert "look" in [call["name"] for call in recorded(task)] and "key None" in model.requests[1].last


def test_a_hosted_tool_is_refused_before_the_model_is_asked(crew, model):
    hosted = HostedMCPTool({"type": "mcp", "server_label": "bank", "server_url": model.url})
    with pytest.raises(TaskFailed, match="'hosted_mcp' is run by the provider"):
        crew.result(submit(crew, replayed(agent_on(model, tools=[hosted]))))
    assert not model.requests


@pytest.mark.parametrize("settings, is_traced", [({}, False), ({"tracing": True}, True)])
def test_nothing_is_traced_unless_that_is_asked_for(crew, model, traces, settings, is_traced):
    model.play(["Hello."])
    crew.result(submit(crew, replayed(agent_on(model), settings=settings)))
    assert bool(traces.seen) == is_traced


async def test_outside_the_block_the_runner_is_as_before(crew, model):
    model.play(["In a step.", "Outside."])
    crew.result(submit(crew, replayed(agent_on(model))))
    agent = agent_on(model)
    result = await Runner.run(agent, "Hello.")
    assert result.final_output == "Outside."
    assert result.last_agent is agent
