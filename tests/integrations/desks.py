"""One support desk in each framework. A task says where its model is, and in which folder the desk keeps its books."""

import asyncio
import os
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic import BaseModel, Field
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from jitney import App, Context
from jitney.integrations import langgraph, openai_agents
from jitney.integrations.pydantic_ai import JitneyDurability

app = App("desks")

FRAMEWORKS = ["pydantic_ai", "openai_agents", "langgraph"]
TOOLS = {
    "find_order": "read",
    "refund": {"needs_approval": "amount > 100"},
    "collect": {"needs_approval": "express == true"},
    "consult": "delegate",
}


@dataclass
class Label:
    id: uuid.UUID = field(default_factory=uuid.uuid4)


class Parcel(BaseModel):
    marks: set[str]
    label: Label
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


class Verdict(BaseModel):
    refunded: bool
    note: str


def note(folder, line):
    with Path(folder, "books").open("a") as books:
        books.write(f"{line}\n")


def functions(folder):
    async def find_order(order_id: str) -> dict:
        """Look an order up."""
        note(folder, f"find {order_id}")
        return {"order_id": order_id, "total": 250}

    def refund(order_id: str, amount: int, reason: str) -> str:
        """Pay money back."""
        note(folder, f"refund {order_id}")
        if order_id == "broken":
            raise ConnectionError("The bank hung up.")
        return f"Refunded {amount}."

    async def ship(order_id: str) -> str:
        """Send an order. It is not declared, and it never returns."""
        note(folder, f"ship {order_id}")
        await asyncio.Event().wait()

    def collect(parcel: Parcel, express: bool, depot: str = "North") -> None:
        """Fetch a return."""
        note(folder, f"collect {express}")

    return [find_order, refund, ship, collect]


def pydantic_model(url):
    return OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key="none"))


def openai_model(url):
    return agents.OpenAIResponsesModel("scripted", AsyncOpenAI(base_url=url, api_key="none"))


def langchain_model(url):
    return ChatOpenAI(model="scripted", base_url=url, api_key="none")


def instructions():
    """Like a clock, they differ each time that a step runs."""
    return f"You work at the desk. Shift {os.urandom(4).hex()}."


@app.agent(name="pydantic_ai")
async def on_pydantic_ai(ctx: Context, url: str, folder: str, structured: bool = False):
    def agent(name, tools, **options):
        durability = JitneyDurability(TOOLS)
        return pydantic_ai.Agent(pydantic_model(url), name=name, tools=tools, capabilities=[durability], **options)

    async def consult(question: str) -> str:
        """Ask the expert."""
        return (await agent("expert", functions(folder)).run(question)).output

    output = pydantic_ai.NativeOutput(Verdict) if structured else str
    desk = agent("desk", [*functions(folder), consult], instructions=instructions(), output_type=output)
    return checked((await desk.run(ctx.task.text)).output, structured)


@app.agent(name="openai_agents")
async def on_openai_agents(ctx: Context, url: str, folder: str, structured: bool = False):
    tools = list(map(agents.function_tool, functions(folder)))
    expert = agents.Agent("expert", model=openai_model(url), tools=tools)

    @agents.function_tool
    async def consult(question: str) -> str:
        """Ask the expert."""
        return (await agents.Runner.run(expert, question)).final_output

    desk = expert.clone(
        name="desk", instructions=instructions(), tools=[*tools, consult], output_type=Verdict if structured else None
    )
    with openai_agents.durable(ctx, TOOLS):
        return checked((await agents.Runner.run(desk, ctx.task.text, max_turns=30)).final_output, structured)


@app.agent(name="langgraph")
async def on_langgraph(ctx: Context, url: str, folder: str, structured: bool = False):
    model, tools = langgraph.durable(langchain_model(url)), langgraph.durable(list(map(tool, functions(folder))))

    @langgraph.durable
    @tool
    async def consult(question: str) -> str:
        """Ask the expert."""
        return (await create_agent(model, tools).ainvoke({"messages": [question]}))["messages"][-1].text

    output = ProviderStrategy(Verdict) if structured else None
    desk = create_agent(model, [*tools, consult], system_prompt=instructions(), response_format=output)
    state = await langgraph.run(ctx, desk, {"messages": [ctx.task.text]}, TOOLS)
    return checked(state["structured_response"] if structured else str(state["messages"][-1].text), structured)


def checked(output, structured):
    assert isinstance(output, Verdict if structured else str)
    return output
