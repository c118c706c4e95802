import asyncio
import queue
import sys
import time
from dataclasses import dataclass, field

import pytest
from pydantic_ai import Agent, ModelResponse, ModelRetry, RunContext, TextPart, Tool
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.toolsets import FunctionToolset

from jitney import TaskFailed
from jitney.integrations.pydantic_ai import JitneyDurability
from jitney.testing import Reply
from tests.integrations.rig import MCP_SERVER, recorded, submit


def model_at(model):
    return OpenAIResponsesModel("scripted", provider=OpenAIProvider(base_url=model.url, api_key="none"))


def agent_on(model, declared=None, capabilities=(), **options):
    return Agent(model_at(model), name="desk", capabilities=[*capabilities, JitneyDurability(declared)], **options)


def replayed(agent, **options):
    """The step waits after the run, and so makes the whole run again."""

    async def script(ctx):
        output = (await agent.run("Help.", **options)).output
        await ctx.sleep(60)
        return output

    return script


class Engine:
    """A run is a step that then waits for signals. Each signal makes it run again from its record, as a crash does."""

    name = "Jitney"

    def __init__(self, crew, stream):
        self._crew, self._stream = crew, stream
        self._outputs, self._kept = queue.Queue(), None

    def durability(self):
        return JitneyDurability(stream=self._stream)

    async def run(self, agent, prompt):
        async def script(ctx):
            for call in self._calls()[self._kept :] if self._kept else ():
                del ctx._calls.checkpoints[call["id"]]
            try:
                self._outputs.put((await agent.run(prompt)).output)
            except Exception as error:
                self._outputs.put(error)
            while True:
                await ctx.wait_for("recover")

        self._task, self._record = await asyncio.to_thread(submit, self._crew, script), []
        return await asyncio.to_thread(self._outcome)

    async def recover(self, run, *, after=None):
        self._kept = after
        await asyncio.to_thread(self._task.send, "recover")
        return await asyncio.to_thread(self._outcome)

    def _calls(self):
        return [call for call in self._record if call["kind"] != "wait"]

    def _outcome(self):
        output = self._outputs.get(timeout=60)
        while "signal" not in self._task.status().reason.lower():  # Until the step has given up its slot.
            time.sleep(0.02)
        self._record = recorded(self._task)
        units = [call["name"] for call in self._calls() if "error" not in call]
        return EngineRun(self._task.id, output, units, failed=[it["name"] for it in self._calls() if "error" in it])


class TestConformance(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self, crew, request):
        return Engine(crew, stream="concurrent_units" not in request.node.name)  # That test's model cannot stream.


@pytest.mark.parametrize("approved", [True, False])
def test_the_frameworks_own_approval_is_a_review(crew, model, approved):
    paid = []
    model.play([Reply(calls=[("pay", {"amount": 5})]), "Done."])
    pay = Tool(lambda amount: paid.append(amount), name="pay", requires_approval=True)
    task = submit(crew, replayed(agent_on(model, tools=[pay])))
    review = crew.review(task)
    assert (review.arguments, paid) == ({"amount": 5}, [])
    review.approve() if approved else review.reject()
    assert (crew.result(task), paid, len(model.requests)) == ("Done.", [5] * approved, 2)


def test_a_toolset_that_a_run_adds_is_recorded_with_its_retries(crew, model):
    tries = []

    def pay(amount: int):
        tries.append(amount)
        if amount > 5:
            raise ModelRetry("Pay less.")

    model.play([Reply(calls=[("pay", {"amount": 9})]), Reply(calls=[("pay", {"amount": 5})]), "Done."])
    task = submit(crew, replayed(agent_on(model), toolsets=[FunctionToolset([pay])]))
    assert (crew.result(task), tries) == ("Done.", [9, 5])
    assert "Pay less." in model.requests[1].text


def test_a_write_that_passes_the_frameworks_timeout_is_in_doubt(crew, model):
    async def pay():
        await asyncio.Event().wait()

    model.play([Reply(calls=[("pay", {})]), "Done."])
    task = submit(crew, replayed(agent_on(model, tools=[Tool(pay, timeout=0.01)])))
    assert (crew.review(task).kind, len(model.requests)) == ("in_doubt", 1)


def test_a_hosted_tool_is_refused_unless_it_is_declared_a_read(crew, model):
    search = [NativeTool(WebSearchTool())]
    with pytest.raises(TaskFailed, match="'web_search' is run by the provider"):
        crew.result(submit(crew, replayed(agent_on(model, capabilities=search))))
    assert not model.requests
    durability = JitneyDurability({"web_search": "read"}, stream=False)
    searching = FunctionModel(lambda messages, info: ModelResponse([TextPart("Found.")]))
    assert (
        crew.result(submit(crew, replayed(Agent(searching, name="desk", capabilities=[*search, durability]))))
        == "Found."
    )


def test_an_mcp_servers_tools_are_recorded_and_its_error_leaves_a_write_in_doubt(crew, model, tmp_path):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    model.play([Reply(calls=[("look", {})]), Reply(calls=[("pay_and_fail", {})])])
    transport = StdioTransport(sys.executable, [MCP_SERVER, str(tmp_path)], keep_alive=False)
    agent = agent_on(model, {"look": "read"}, toolsets=[MCPToolset(transport, id="bank", init_timeout=60)])
    review = crew.review(task := submit(crew, replayed(agent)))
    assert (review.kind, review.tool, (tmp_path / "paid").exists()) == ("in_doubt", "pay_and_fail", True)
    assert "look" in [call["name"] for call in recorded(task)] and "key None" in model.requests[1].text


def test_an_output_function_is_refused_unless_it_may_repeat(crew, model):
    ran = []

    def conclude(note: str) -> str:
        ran.append(note)
        return note.upper()

    model.play(lambda request: Reply(calls=[("final_result", {"note": "done"})]))
    with pytest.raises(TaskFailed, match="Output function 'conclude' would run again"):
        crew.result(submit(crew, replayed(agent_on(model, output_type=conclude))))
    assert not ran
    assert crew.result(submit(crew, replayed(agent_on(model, {"conclude": "read"}, output_type=conclude)))) == "DONE"


def test_what_reads_have_put_in_the_deps_is_there_again_on_a_replay(crew, model):
    @dataclass
    class Basket:
        items: list = field(default_factory=list)

    async def pick(run: RunContext[Basket], item: str):
        await asyncio.sleep(0.01)  # So that the calls of one reply overlap.
        run.deps.items.append(item)

    async def script(ctx):
        await agent_on(model, {"pick": "read"}, tools=[pick]).run("Shop.", deps=(basket := Basket()))
        await ctx.sleep(60)
        return sorted(basket.items)

    picks = [("pick", {"item": item}) for item in "abc"]
    model.play([Reply(calls=picks[:2]), Reply(calls=picks[2:]), "Done."])
    assert crew.result(submit(crew, script)) == ["a", "b", "c"]


def test_a_tool_that_runs_an_agent_is_told_to_be_a_delegate(crew, model):
    async def consult():
        await agent_on(model).run("Why?")

    model.play([Reply(calls=[("consult", {})])])
    with pytest.raises(TaskFailed, match="'consult': 'delegate'"):
        crew.result(submit(crew, replayed(agent_on(model, {"consult": "read"}, tools=[consult]))))


def test_a_misspelt_declaration_does_not_lose_an_approval(crew, model):
    paid = []
    model.play([Reply(calls=[("refund", {})])])
    agent = agent_on(model, {"refunds": {"needs_approval": True}}, tools=[Tool(lambda: paid.append(1), name="refund")])
    with pytest.raises(TaskFailed, match="'refund' is not declared, and 'refunds' needs approval"):
        crew.result(submit(crew, replayed(agent)))
    assert not paid


def test_run_stream_gives_its_caller_the_text_on_a_replay_too(crew, model):
    model.play(["Good morning."])
    agent, seen = agent_on(model), []

    async def script(ctx):
        async with agent.run_stream("Hello.") as result:
            seen.append("".join([piece async for piece in result.stream_text(delta=True, debounce_by=None)]))
        await ctx.sleep(60)

    crew.result(submit(crew, script))
    assert seen == ["Good morning."] * 2


def test_a_blocking_agent_uses_run_sync(crew, model):
    paid = []
    model.play([Reply(calls=[("pay", {})]), "Done."])
    agent = agent_on(model, {"pay": {"needs_approval": True}}, tools=[Tool(lambda: paid.append(1), name="pay")])
    task = submit(crew, lambda ctx: agent.run_sync("Pay.").output, agent="blocking")
    crew.review(task).approve()
    assert (crew.result(task), paid) == ("Done.", [1])


async def test_outside_a_step_the_agent_runs_as_before(model):
    model.play([Reply(calls=[("pay", {})]), "Done."])
    agent = agent_on(model, {"pay": {"needs_approval": True}}, tools=[Tool(lambda: "paid", name="pay")])
    assert (await agent.run("Pay.")).output == "Done."
    assert not model.requests[0].body.get("stream")
