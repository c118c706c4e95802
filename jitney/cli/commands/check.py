"""`jitney check`: for a user's CI."""

import typer

from jitney.cli.exits import FAILED
from jitney.cli.invocation import Invocation, command
from jitney_core.errors import DefinitionError

commands = typer.Typer()


@commands.command()
@command
async def check(invocation: Invocation) -> int:
    """Check the app's tools, agents and playbooks without running any of them."""
    from jitney import checking
    from jitney.cli.display.text import count, joined, mark, safe, show, show_json
    from jitney.loading import app_of

    try:
        findings = await checking.check(app_of(invocation.settings), invocation.settings)
    except DefinitionError as error:  # Raised as the app is imported.
        findings = checking.Findings([str(error)])
    if invocation.json:
        show_json({"ok": not findings.faults, "faults": findings.faults})
    elif findings.faults:
        show(*(joined(mark("failed"), safe(fault), separator=" ") for fault in findings.faults))
    else:
        checked = ", ".join(count(number, noun) for noun, number in findings.counts.items())
        show(joined(mark("succeeded"), safe(f"No faults in {checked}."), separator=" "))
    return FAILED if findings.faults else 0
