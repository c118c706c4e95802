"""A simulated crew that serves a test's own agents, each with one slot."""

import asyncio

from jitney import App


async def serve(crew, *agents, **settings):
    app = App("waiting")
    for agent in agents:
        app.agent(agent, capacity=1)
    client = await crew.open(**settings)
    await crew.supervisor(), await crew.worker(app)
    return client, app


async def until_waiting(task):
    """The reason, once the task has given up its slots for a wait."""
    while True:
        reason = (await task.status()).reason
        if any(words in reason for words in ("Sleeping", "for signal", "for review")):
            return reason
        await asyncio.sleep(0.1)


async def events_of(task, kind):
    return [event for event in await task.journal() if event.kind == kind]
