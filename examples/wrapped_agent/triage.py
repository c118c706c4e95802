"""A pydantic-ai agent that a team already has, hosted as a Jitney worker."""

import os
from itertools import count

from pydantic_ai import Agent, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from jitney import App, Context

app = App("triage")
ticket_numbers = count(1)


@app.tool
def open_ticket(title: str) -> str:
    """Open a ticket for the engineer on call, and return its number."""
    return f"T-{next(ticket_numbers)}"


# The existing agent. Its one change: a tool that writes goes through Jitney's context, and so through the ledger.

existing = Agent(deps_type=Context, instructions="Open a ticket if the report is of a fault. Then say what you did.")


@existing.tool
async def file_ticket(run: RunContext[Context], title: str) -> str:
    """Open a ticket for the engineer on call."""
    return await run.deps.call(open_ticket, title=title)


@app.agent(skills="triage")
async def triager(ctx: Context) -> str:
    provider = OpenAIProvider(base_url=os.environ.get("MODEL_URL", "http://localhost:8080/v1"))
    async with provider.client:
        model = OpenAIChatModel(os.environ.get("MODEL_NAME", "local"), provider=provider)
        return (await existing.run(ctx.task.text, model=model, deps=ctx)).output
