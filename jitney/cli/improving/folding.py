"""A task's whole state, for commands that judge it."""

from jitney.client import Client
from jitney_core import values
from jitney_core.tasks.events import decode_event
from jitney_core.tasks.fold import fold
from jitney_core.tasks.state import Task


async def folded(client: Client, task_id: str) -> Task:
    task = Task(task_id)
    for event in await client.task(task_id).journal():
        fold(task, decode_event(event.kind, values.canonical(event.data)), event.at)
    return task
