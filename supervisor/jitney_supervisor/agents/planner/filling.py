"""Parameters that the text did not settle: from the conversation, else from one model call, else from a person."""

import re
from contextlib import suppress
from decimal import Decimal

import msgspec

from jitney_core import values
from jitney_core.errors import Fail, InputError, shorten
from jitney_core.models.reading import read_answer
from jitney_core.plans.model import Playbook
from jitney_core.process.clock import day_in
from jitney_core.services.memory import Conversation
from jitney_core.services.memory_facade import if_memory_answers
from jitney_core.settings.services import PlannerSettings
from jitney_core.tasks.reviews import USER
from jitney_core.values import Json, Schema
from jitney_supervisor.agents.context import WorkerContext
from jitney_supervisor.agents.planner import prompts
from jitney_supervisor.agents.planner.briefs import FillBrief, Filled
from jitney_supervisor.routing.kinds import ParameterType
from jitney_supervisor.routing.mentions.finder import name_words
from jitney_supervisor.routing.parameters import ParameterError, bind, declared_parameters

_QUESTIONS = 3
"""For one parameter."""


async def fill(ctx: WorkerContext, brief: FillBrief, settings: PlannerSettings) -> Filled:
    playbook, text, given = brief.playbook, ctx.task.text, dict(brief.given)
    conversation = await if_memory_answers(ctx.memory.conversation()) if ctx.task.conversation else None
    history = conversation.text if conversation else ""
    read: dict[str, Json] | None = None
    reasons: list[str] = []
    answered: list[str] = []
    while True:
        try:
            return Filled(bind(playbook, given, text=text, today=brief.today), " ".join(reasons), answered)
        except ParameterError as error:
            fault, name = error, error.name
        if name in given:
            raise Fail(str(fault), code=fault.code)
        # Where the text offers several values, the conversation may pick one of them, and no other.
        sources = text if fault.code == "ambiguous_parameter" else f"{text}\n{history}"
        value, source = _from_conversation(brief, name, conversation), "the conversation"
        if value is not None and fault.code == "ambiguous_parameter" and not _is_stated(playbook, name, value, text):
            value = None
        if value is None and brief.use_model and sources.strip():
            read = await _read_by_model(ctx, brief, history, settings) if read is None else read
            value, source = _checked(playbook, name, read.get(name), sources), "the model's reading"
        mark: Schema = {"secret": True} if name in brief.secret else {}
        if value is None and brief.ask_user and settings.missing_parameter != "refuse":
            value, source = await _from_user(ctx, playbook, name, mark), "the user's answer"
            answered.append(name)
        if value is None and settings.missing_parameter == "ask":
            value, source = await _from_person(ctx, playbook, name, fault, mark), "a person"
            answered.append(name)
        if value is None:
            raise Fail(str(fault), code=fault.code)
        given[name] = value
        reasons.append(f"Parameter {name!r} comes from {source}.")


def _from_conversation(brief: FillBrief, name: str, conversation: Conversation | None) -> Json:
    """The latest mention. As an optional parameter it takes no stray number."""
    playbook = brief.playbook
    field = {key: value for key, value in playbook.parameters["properties"][name].items() if key != "default"}
    schema = {"properties": {name: field}, "$defs": playbook.parameters.get("$defs", {})}
    alone = msgspec.structs.replace(playbook, parameters=schema)
    for turn in reversed(conversation.turns) if conversation else ():
        today = day_in(brief.zone, turn.at) if turn.at else brief.today  # "Tomorrow" counts from when it was said.
        for said in (turn.text, turn.reply):
            try:
                if found := bind(alone, {}, text=said, today=today):
                    return found[name]
            except ParameterError:
                return None  # It named several, and an older mention is no better a guess.
    return None


async def _read_by_model(
    ctx: WorkerContext, brief: FillBrief, history: str, settings: PlannerSettings
) -> dict[str, Json]:
    prompt = prompts.for_parameters(brief, ctx.task.text, history)
    with suppress(InputError, Fail):  # A person may still know, or the refusal will name the parameter.
        return dict(read_answer(await ctx.model(prompt, output=None, model=settings.model), {"type": "object"}))
    return {}


def _checked(playbook: Playbook, name: str, value: Json, sources: str) -> Json:
    if value is None:
        return None
    try:
        value = _kind(playbook, name).convert(value)
    except InputError:
        return None
    return value if _is_stated(playbook, name, value, sources) else None


def _is_stated(playbook: Playbook, name: str, value: Json, sources: str) -> bool:
    """A choice, a flag or a date is a reading of the words. Any other value must be there to see."""
    from jitney_supervisor.routing.mentions.numbers import Numbers  # Its patterns are slow to compile.

    parameter = declared_parameters(values.encode(playbook.parameters), tuple(playbook.examples))[name]
    if isinstance(parameter.finder, Numbers):  # It must be there whole, and in the parameter's currency.
        return Decimal(str(value)) in parameter.finder.readings(sources)
    branches = parameter.kind.branches
    if any("enum" in it or "const" in it or it.get("format", "").startswith(("date", "time")) for it in branches):
        return True
    return _appears(value, sources.casefold())


def _appears(value: Json, text: str) -> bool:
    if isinstance(value, list | dict):
        return all(_appears(inner, text) for inner in (value.values() if isinstance(value, dict) else value))
    if isinstance(value, bool) or value is None or re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)):
        return True
    if isinstance(value, int | float):
        numbers = re.findall(r"(?<![a-z\d-])\d+(?:,\d{3})*(?:\.\d+)?", text)
        return any(float(number.replace(",", "")) == value for number in numbers)
    return bool(value.strip()) and bool(re.search(rf"(?<![a-z\d]){re.escape(value.casefold())}(?![a-z\d])", text))


async def _from_user(ctx: WorkerContext, playbook: Playbook, name: str, mark: Schema) -> Json:
    """The title tells the supervisor which parameter to read from the user's next message."""
    schema = playbook.parameters
    returns = {**schema["properties"][name], "title": name} | ({"$defs": schema["$defs"]} if "$defs" in schema else {})
    return await ctx.ask(f"What is the {' '.join(name_words(name)) or name}?", returns=returns | mark, to=USER)


async def _from_person(ctx: WorkerContext, playbook: Playbook, name: str, fault: ParameterError, mark: Schema) -> Json:
    kind, complaint = _kind(playbook, name), ""
    subject = f"playbook {playbook.name!r}" + (f" and the request {shorten(ctx.task.text)!r}" if ctx.task.text else "")
    for _ in range(_QUESTIONS):
        question = f"{complaint}What is {name!r}, for {subject}? Give {kind.wanted}."
        answer = await ctx.ask(question, returns=mark or None)
        try:
            # A terminal sends 1042 as a number, where the parameter may want it as text.
            return kind.convert(str(answer) if type(answer) in (int, float) else answer)
        except InputError:
            complaint = f"{shorten(repr(answer), 80)} does not fit. "
    raise Fail(f"{complaint}{fault}", code="bad_parameter")


def _kind(playbook: Playbook, name: str) -> ParameterType:
    return ParameterType(playbook.parameters["properties"][name], playbook.parameters.get("$defs", {}))
