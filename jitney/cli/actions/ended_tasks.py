"""`jitney feedback`, `reflection` and `playbooks export`: commands that work from the journal of an ended task."""

from pathlib import Path

from rich.text import Text

from jitney.cli.display.text import note, one_line, safe, show, show_json, show_table
from jitney.cli.invocation import Invocation
from jitney.client import Client
from jitney.operations.recipe_export import playbook_file
from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.plans.parsing import parse_name
from jitney_core.tasks.events import decode_event
from jitney_core.tasks.fold import fold
from jitney_core.tasks.state import Task
from jitney_core.values.files import writing_to
from jitney_supervisor.agents.reflector.report import derive


async def show_scores(invocation: Invocation, task_id: str, comment: str) -> None:
    if comment:
        raise InputError("A comment goes with a score. Give one from 0 to 1.")
    async with invocation.client() as client:
        scores = (await read_task_state(client, task_id)).feedback
    if invocation.json:
        show_json([{"score": it.score, "comment": it.comment, "low": it.low} for it in scores])
    elif scores:
        show_table(("score", "comment"), ([Text(f"{it.score:g}"), one_line(it.comment)] for it in scores))
    else:
        note(f"Task {task_id} has had no feedback.")


async def show_reflection(invocation: Invocation, task_id: str) -> None:
    async with invocation.client() as client:
        task = await read_task_state(client, task_id)
    if task.ended is None:
        raise InputError(f"Task {task_id!r} has not ended, so there is nothing to reflect on yet.")
    report = task.reflected.report if task.reflected else values.to_json(derive(task))
    if invocation.json:
        show_json(report)
        return
    for name, value in report.items():
        if value not in (None, "", []):
            words = ", ".join(value) if isinstance(value, list) else str(value)
            show(Text.assemble((f"{name.replace('_', ' '):<12}", "dim"), one_line(words, limit=1_000)))


async def export_plan(invocation: Invocation, task_id: str, name: str, output: Path | None) -> None:
    async with invocation.client() as client:
        text = playbook_file(await read_task_state(client, task_id), parse_name(name))
    if output:
        # It is never overwritten, as it may hold examples that someone has added since.
        with writing_to(output), output.open("x", encoding="utf-8") as file:
            file.write(text)
    if invocation.json:
        show_json({"name": name, "yaml": text})
    elif output:
        note(f"Wrote {output}. To use it: app.include({str(output)!r})")
    else:
        show(safe(text.rstrip()))


async def read_task_state(client: Client, task_id: str) -> Task:
    task = Task(task_id)
    for event in await client.task(task_id).journal():
        fold(task, decode_event(event.kind, values.canonical(event.data)), event.at)
    return task
