"""`jitney playbooks export`."""

from pathlib import Path

from jitney.cli.display.text import note, safe, show, show_json
from jitney.cli.improving.folding import folded
from jitney.cli.invocation import Invocation
from jitney.operations.recipe_export import playbook_file
from jitney_core.plans.parsing import parse_name
from jitney_core.values.files import writing_to


async def export_plan(invocation: Invocation, task_id: str, name: str, output: Path | None) -> None:
    async with invocation.client() as client:
        text = playbook_file(await folded(client, task_id), parse_name(name))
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
