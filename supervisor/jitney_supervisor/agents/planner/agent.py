"""The planner's entry point: it chooses a playbook, fills in parameters or proposes a plan."""

import msgspec

from jitney_core.errors import InputError, shorten
from jitney_core.services.memory import FEWEST_TOKENS
from jitney_core.services.memory_facade import if_memory_answers
from jitney_core.settings import Settings
from jitney_core.values import Json
from jitney_supervisor.agents.context import WorkerContext
from jitney_supervisor.agents.planner.briefs import ChooseBrief, FillBrief, PlannerBrief, RecallBrief
from jitney_supervisor.agents.planner.filling import fill
from jitney_supervisor.agents.planner.proposing import propose

_NAMES_SHOWN = 5


async def answer(ctx: WorkerContext, data: Json, settings: Settings) -> object:
    try:
        brief: PlannerBrief = msgspec.convert(data, PlannerBrief)
    except msgspec.ValidationError as error:
        raise InputError(f"The planner takes its work from a supervisor. {error}.") from None
    if isinstance(brief, RecallBrief):
        conversation = await if_memory_answers(ctx.memory.conversation(tokens=FEWEST_TOKENS))
        return msgspec.to_builtins(conversation and conversation.in_charge)
    if isinstance(brief, ChooseBrief):
        nearest = ", ".join(brief.playbooks[:_NAMES_SHOWN])
        question = f"Which playbook should handle {shorten(ctx.task.text)!r}? Nearest: {nearest}."
        return await ctx.ask(question, returns={"type": "string", "enum": brief.playbooks})
    if isinstance(brief, FillBrief):
        return await fill(ctx, brief, settings.planner)
    return await propose(ctx, brief, settings.planner)
