"""What a reply means: actions to take, a final answer, or that the model cannot go on."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from jitney_core import values
from jitney_core.models import Action, Completion
from jitney_core.models.reading import Unreadable, bracketed, read_answer, read_value
from jitney_core.values import Json, Schema, schemas
from jitney_workers.agent_loop.text_calls import action_of, actions_in, calls_in
from jitney_workers.agent_loop.tool_names import ToolNames
from jitney_workers.calls.models import require_whole

MOST_ACTIONS = 20

_ROUND_KEYS = frozenset({"thought", "actions", "critical", "answer", "final_answer"})
_MENTIONED = "It mentions a call among other words. To make a call, send it alone. Otherwise leave it out."
_CRITICAL = re.compile(r"\W{0,3}CRITICAL\b")
_CANNOT = re.compile(r"\W{0,3}CANNOT\W{0,3}:\W*(.*)", re.DOTALL)


@dataclass(slots=True)
class Acting:
    thought: str
    actions: list[Action]
    critical: bool = False


@dataclass(slots=True)
class Answering:
    answer: Json


@dataclass(slots=True)
class GivingUp:
    reason: str


Intent = Acting | Answering | GivingUp


def read_intent(
    completion: Completion, names: ToolNames, output: Schema | None, made: Callable[[Action], bool]
) -> Intent:
    """Raises `Unreadable`. Then no part of the reply is acted on."""
    require_whole(completion)
    text = completion.text.strip()
    if completion.actions:
        return _acting(text, [action_of(names.require(call.name), call.arguments) for call in completion.actions])
    if intent := _as_round(text, names, output):
        return intent
    if output is not None:
        with suppress(Unreadable):  # An answer may look like a call, so a reply that fits the schema is the answer.
            if output.get("required") and not schemas.faults(output, value := read_value(text, mend=False)):
                return Answering(value)
    if names.specs and not _CANNOT.match(text) and (written := calls_in(text, names)).actions:
        if not written.in_prose:
            return _acting("", written.actions)
        # "I called refund(order_id=7)" is a report. What follows a call that opens the reply is mostly examples.
        meant = written.actions[:1] if written.leading else written.actions
        if new := [action for action in meant if not made(action)]:
            intent = _acting(text, new)
            if len(intent.actions) > 1 or names.specs[new[0].name].effect != "read":
                raise Unreadable(_MENTIONED)
            return intent
    return _final_intent(text, output)


def _final_intent(answer: Json, output: Schema | None) -> Answering | GivingUp:
    if isinstance(answer, str) and (cannot := _CANNOT.match(answer)):
        return GivingUp(cannot[1])
    if output is not None:
        fits = not isinstance(answer, str) and not schemas.faults(output, answer)
        return Answering(answer if fits else read_answer(as_text(answer), output))
    if answer is None or not as_text(answer).strip():
        raise Unreadable("It holds neither a tool call nor an answer.")
    return Answering(as_text(answer))


def _as_round(text: str, names: ToolNames, output: Schema | None) -> Intent | None:
    """The JSON form of a round, which a model with no tool calls of its own is asked for."""
    if not names.specs:
        return None
    for start, end in islice(bracketed(text), 8):
        try:
            value = read_value(text[start:end])
        except Unreadable:
            continue
        if not isinstance(value, dict) or not value.keys() <= _ROUND_KEYS or not value.keys() & {"thought", "actions"}:
            continue
        if value.get("actions"):
            listed = value["actions"] if isinstance(value["actions"], list) else [value["actions"]]
            each = [actions_in(item, names) for item in listed]
            if all(each):
                actions = [action for found in each for action in found]
                return _acting(as_text(value.get("thought") or ""), actions, value.get("critical") is True)
        answer = value.get("answer", value.get("final_answer"))
        if output and output.get("required") and not schemas.faults(output, value):
            # The schema's own fields have these names.
            return Answering(answer if isinstance(answer, dict) and not schemas.faults(output, answer) else value)
        if value.get("actions"):
            raise Unreadable('Each action needs a tool\'s "name" and its "parameters".')
        return _final_intent(answer, output)
    return None


def _acting(thought: str, actions: list[Action], critical: bool = False) -> Acting:
    distinct = {values.canonical([action.name, action.arguments]): action for action in actions}
    if len(distinct) > MOST_ACTIONS:
        raise Unreadable(f"It makes {len(distinct)} calls, and the limit is {MOST_ACTIONS} at a time.")
    return Acting(thought, list(distinct.values()), critical or bool(_CRITICAL.match(thought)))


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else values.encode(value).decode()
