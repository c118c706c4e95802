import asyncio
import operator
import sys
import threading
import uuid
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel

from jitney import TaskFailed
from jitney.integrations.langgraph import durable, run
from jitney.testing import Reply
from tests.integrations.rig import MCP_SERVER, recorded, submit


class Notes(TypedDict):
    notes: Annotated[list, operator.add]


class Size(BaseModel):
    inches: int


def chat(model):
    return ChatOpenAI(model="scripted", base_url=model.url, api_key="none")


def replayed(graph, declared=None, **options):
    """The step waits after the run, and so makes the whole run again."""

    async def script(ctx):
        state = await run(ctx, graph, {"messages": ["Help."], "notes": []}, declared, **options)
        await ctx.sleep(60)
        return state["notes"] if "notes" in state else str(state["messages"][-1].text)

    return script


def graph_of(*nodes, **options):
    """Its nodes run side by side."""
    graph = StateGraph(Notes)
    for number, node in enumerate(nodes):
        graph.add_node(f"node{number}", node).add_edge(START, f"node{number}")
    return graph.compile(**options)


def copies_of(node, count):
    graph = StateGraph(Notes).add_node("node", node)
    return graph.add_conditional_edges(START, lambda _: [Send("node", {"copy": n}) for n in range(count)]).compile()


def retrying(node):
    policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)
    return StateGraph(Notes).add_node("node", node, retry_policy=policy).add_edge(START, "node").compile()


def tool_loop(model, tools, **options):
    """Unlike `create_agent`, it makes all of a reply's calls in one node."""
    bound = durable(chat(model)).bind_tools(tools)
    graph = StateGraph(MessagesState).add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(durable(tools), **options)).add_conditional_edges("model", tools_condition)
    return graph.add_edge(START, "model").add_edge("tools", "model").compile()


def paying(paid):
    @tool
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    return pay


def test_an_interrupt_is_a_review_and_the_person_gets_the_draft_that_they_saw(crew, model):
    model.play(lambda request: f"Draft {uuid.uuid4()}")
    writer = durable(chat(model))

    def node(state):
        draft = str(writer.invoke("Write.").text)
        return {"notes": [draft, interrupt(draft), interrupt("Which size?", response_schema=Size).inches]}

    task = submit(crew, replayed(graph_of(node), queue="editors"))
    draft = crew.review(task)
    assert draft.queue == "editors"
    draft.approve()
    crew.review(task).answer({"inches": 12})
    assert (crew.result(task), len(model.requests)) == ([draft.text, True, 12], 1)


def test_parallel_interrupts_each_get_their_own_answer(crew):
    nodes = [lambda state, n=n: {"notes": [[n, interrupt({"number": n})]]} for n in (1, 2)]
    task = submit(crew, replayed(graph_of(*nodes)))
    for _ in nodes:
        (review := crew.review(task)).answer(review.text)
    assert sorted(crew.result(task)) == [[1, '{"number": 1}'], [2, '{"number": 2}']]


@pytest.mark.parametrize("breakpoint", [False, True])
def test_a_rejected_interrupt_or_breakpoint_ends_the_task(crew, breakpoint):
    went_on = []
    options = {"interrupt_before": ["node0"], "checkpointer": InMemorySaver()} if breakpoint else {}
    graph = graph_of(lambda state: went_on.append(breakpoint or interrupt("Go?")), **options)
    crew.review(task := submit(crew, replayed(graph))).reject()
    with pytest.raises(TaskFailed) as failure:
        crew.result(task)
    assert (failure.value.code, went_on) == ("rejected", [])


def test_tools_that_interrupt_in_one_node_get_their_own_answers_and_no_write_beside_them_repeats(crew, model):
    paid, booked = [], []

    @tool
    def book(room: str) -> str:
        """Book a room."""
        booked.append([room, interrupt(room)])
        return "booked"

    model.play([Reply(calls=[("book", {"room": "A"}), ("pay", {"amount": 5}), ("book", {"room": "B"})]), "Done."])
    task = submit(crew, replayed(tool_loop(model, [book, paying(paid)])))
    for _ in range(2):
        (review := crew.review(task)).answer(review.text.lower())
    assert (crew.result(task), paid, sorted(booked)) == ("Done.", [5], [["A", "a"], ["B", "b"]])


def test_the_middleware_for_people_asks_about_each_call(crew, model):
    paid = []
    model.play([Reply(calls=[("pay", {"amount": 5}), ("pay", {"amount": 7})]), "Done."])
    middleware = [HumanInTheLoopMiddleware({"pay": True})]
    task = submit(crew, replayed(create_agent(durable(chat(model)), durable([paying(paid)]), middleware=middleware)))
    for _ in range(2):
        review = crew.review(task)
        review.approve() if "5" in review.text else review.reject()
    assert (crew.result(task), paid) == ("Done.", [5])


def test_a_tool_hands_off_with_a_command_on_a_replay_too(crew, model):
    @tool
    def transfer(id: Annotated[str, InjectedToolCallId]) -> Command:
        """Pass the customer on."""
        return Command(goto="billing", graph=Command.PARENT, update={"messages": [ToolMessage("", tool_call_id=id)]})

    model.play([Reply(calls=[("transfer", {})])])
    graph = StateGraph(MessagesState).add_node("desk", create_agent(durable(chat(model)), durable([transfer])))
    graph.add_node("billing", lambda state: {"messages": [("ai", "Billing here.")]}).add_edge(START, "desk")
    assert (crew.result(submit(crew, replayed(graph.compile()))), len(model.requests)) == ("Billing here.", 1)


def test_structured_output_keeps_its_type_on_a_replay(crew, model):
    model.play([{"inches": 12}])
    sizer = durable(chat(model)).with_structured_output(Size)
    graph = graph_of(lambda state: {"notes": [sizer.invoke("How big?").inches]})
    assert (crew.result(submit(crew, replayed(graph))), len(model.requests)) == ([12], 1)


def test_a_node_that_swallows_errors_cannot_let_the_model_repeat_a_write_in_doubt(crew, model):
    @tool
    def pay() -> str:
        """Pay."""
        raise ConnectionError

    model.play(lambda request: Reply(calls=[("pay", {})]))
    crew.review(task := submit(crew, replayed(tool_loop(model, [pay], handle_tool_errors=True)))).reject()
    with pytest.raises(TaskFailed) as failure:
        crew.result(task)
    assert (failure.value.code, len(model.requests)) == ("in_doubt", 1)


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
def test_an_mcp_servers_tools_are_recorded_and_its_error_leaves_a_write_in_doubt(crew, model, tmp_path):
    from fastmcp.client.transports import StdioTransport
    from langchain.mcp import MCPAdapter

    model.play([Reply(calls=[("look", {})]), Reply(calls=[("pay_and_fail", {})]), "I will try again."])

    async def script(ctx):
        async with MCPAdapter(StdioTransport(sys.executable, [MCP_SERVER, str(tmp_path)], keep_alive=False)) as server:
            graph = create_agent(durable(chat(model)), durable(await server.list_tools()))
            await run(ctx, graph, {"messages": ["Pay."]}, {"look": "read"})

    review = crew.review(task := submit(crew, script))
    assert (review.kind, review.tool, (tmp_path / "paid").exists()) == ("in_doubt", "pay_and_fail", True)
    assert "look" in [call["name"] for call in recorded(task)] and "key None" in model.requests[1].text


@pytest.mark.parametrize(
    "fault, said, requests",
    [
        ("model", "Model ChatOpenAI is not recorded", 0),
        ("tool", "Tool 'pay' is not recorded", 1),
        ("read", "Tool 'pay' is not recorded", 1),
        ("hosted", "'bank' is run by the provider", 0),
        ("thread", "Leave out thread_id", 0),
    ],
)
def test_what_cannot_be_recorded_is_refused_before_it_runs(crew, model, fault, said, requests):
    paid = []
    model.play([Reply(calls=[("pay", {"amount": 5})]), "Done."])
    hosted = {"type": "mcp", "server_label": "bank", "server_url": model.url}
    graph = create_agent(
        chat(model) if fault == "model" else durable(chat(model)),
        [hosted] if fault == "hosted" else [paying(paid)],
        checkpointer=InMemorySaver(),
    )
    config = {"configurable": {"thread_id": "1"}} if fault == "thread" else {}
    with pytest.raises(TaskFailed, match=said):
        crew.result(submit(crew, replayed(graph, {"pay": "read"} if fault == "read" else {}, config=config)))
    assert (paid, len(model.requests)) == ([], requests)


@pytest.mark.parametrize("way", ["by itself", "through an agent"])
def test_a_node_that_is_retried_does_not_write_again(crew, model, way):
    paid, faults = [], [ConnectionError()]
    model.play(lambda request: "Done." if "paid" in request.text else Reply(calls=[("pay", {"amount": 5})]))
    pay = durable(paying(paid))
    payer = pay if way == "by itself" else create_agent(durable(chat(model)), [pay])

    async def flaky(state):
        await payer.ainvoke({"amount": 5, "messages": ["Pay."]})
        if faults:
            raise faults.pop()

    crew.result(submit(crew, replayed(retrying(flaky))))
    assert (paid, faults) == ([5], [])


def test_a_node_that_has_not_written_is_retried_with_a_new_reply(crew, model):
    model.play(["Twelve.", "12"])
    sizer = durable(chat(model))
    graph = retrying(lambda state: {"notes": [int(sizer.invoke("How big?").text)]})
    assert (crew.result(submit(crew, replayed(graph))), len(model.requests)) == ([12], 2)


def test_copies_of_a_subgraph_keep_their_own_replies_in_whatever_order_they_run(crew, model):
    model.play(lambda request: f"Draft {uuid.uuid4()}")
    writer, order, drafts = create_agent(durable(chat(model))), [0, 1], set()

    async def node(state):
        while order[0] != state["copy"]:
            await asyncio.sleep(0.01)
        drafts.add((state["copy"], (await writer.ainvoke({"messages": ["Write."]}))["messages"][-1].text))
        order.pop(0)
        order.extend([] if order else [1, 0])

    crew.result(submit(crew, replayed(copies_of(node, 2))))
    assert (len(drafts), len(model.requests)) == (2, 2)


def test_more_blocking_nodes_than_asyncio_has_threads_can_call_tools_at_once(crew):
    paid, all_started = [], threading.Barrier(33, timeout=30)
    pay = durable(paying(paid))

    def node(state):
        all_started.wait()
        pay.invoke({"amount": state["copy"]})

    crew.result(submit(crew, replayed(copies_of(node, 33), {"pay": "read"})))
    assert sorted(paid) == list(range(33))


def test_a_node_may_give_a_tool_an_object_that_is_not_data(crew):
    @durable
    @tool
    def count(pages: range, extra: int = 1) -> int:
        """Count the pages."""
        return len(pages) + extra

    graph = graph_of(lambda state: {"notes": [count.invoke({"pages": range(3)})]})
    assert crew.result(submit(crew, replayed(graph))) == [4]


def test_a_graph_that_is_invoked_directly_in_a_step_is_refused(crew, model):
    with pytest.raises(TaskFailed, match="start the graph with"):
        crew.result(submit(crew, lambda ctx: tool_loop(model, [paying([])]).ainvoke({"messages": ["Pay."]})))
    assert not model.requests


def test_outside_a_step_the_graph_is_as_before(model):
    paid = []
    model.play([Reply(calls=[("pay", {"amount": 5})]), "Done."])
    state = tool_loop(model, [paying(paid)]).invoke({"messages": ["Pay."]})
    assert (state["messages"][-1].text, paid) == ("Done.", [5])
