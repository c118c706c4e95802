"""Whether the descriptions that the tools files name can be read from here, and which operations they leave out."""

import asyncio

from jitney.operations.doctor.check import Check
from jitney_core.errors import DefinitionError
from jitney_core.settings.services import ToolSettings
from jitney_tools.contracts.tool import LeftOut


async def examine_descriptions(settings: ToolSettings) -> list[Check]:
    if not settings.files:
        return []
    from jitney_tools.sources.files import ToolFiles

    files = ToolFiles(settings)
    try:
        offers = await asyncio.to_thread(files.read)
    except DefinitionError as error:
        # Only a warning, since the tool service may have variables and extras that this shell lacks.
        remedy = "Correct it, unless the tool service runs with other variables or extras than this command."
        return [Check("tool files", "warning", fault, remedy) for fault in str(error).splitlines()]
    finally:
        await files.close()
    checks = [
        Check("description", "fault", why, "Start its server, or correct the URL.") for why in files.awaited.values()
    ]
    for entry in (entry for offer in offers.values() for entry in offer if isinstance(entry, LeftOut)):
        remedy = "Set 'only' to the operations that can be used. An 'http' entry or a Python tool can stand in."
        checks.append(Check(f"tool {entry.tool}", "fault" if entry.was_asked_for else "warning", entry.reason, remedy))
    return checks
