"""The built-in planner, as it runs in a worker."""

import msgspec

from jitney_core.errors import InputError, shorten
from jitney_core.settings import Settings
from jitney_core.values import Json
from jitney_supervisor.agents.briefs import Brief, ChooseBrief, FillBrief
from jitney_supervisor.agents.context import Context
from jitney_supervisor.agents.planner.filling import fill
from jitney_supervisor.agents.planner.proposing import propose

_NAMES_SHOWN = 5


async def answer(ctx: Context, data: Json, settings: Settings) -> object:
    try:
        brief: Brief = msgspec.convert(data, Brief)
    except msgspec.ValidationError as error:
        raise InputError(f"The planner takes its work from a supervisor. {error}.") from None
    if isinstance(brief, ChooseBrief):
        nearest = ", ".join(brief.playbooks[:_NAMES_SHOWN])
        question = f"Which playbook should handle {shorten(ctx.task.text)!r}? Nearest: {nearest}."
        return await ctx.ask(question, returns={"type": "string", "enum": brief.playbooks})
    if isinstance(brief, FillBrief):
        return await fill(ctx, brief, settings.planner)
    return await propose(ctx, brief, settings.planner)
