"""A model agent's two tools for a conversation: it asks its user, or hands off to another agent."""

from collections.abc import Mapping, Sequence

from jitney_core.errors import Fail, Rejected
from jitney_core.models import Action
from jitney_core.models.reading import Unreadable
from jitney_core.plans.manifest import ToolSpec
from jitney_core.services.memory import InCharge
from jitney_core.settings.models import AgentSettings
from jitney_core.tasks.calls import Handoff
from jitney_core.tasks.reviews import USER
from jitney_core.values import Json, Schema, schemas
from jitney_workers.agent_loop.guards import Guards
from jitney_workers.agent_loop.intents import as_text
from jitney_workers.agent_loop.toolbox import ToolOutcome
from jitney_workers.calls.questions import ask
from jitney_workers.calls.recorder import Recorder

ASK_USER = "jitney.ask_user"
HAND_OFF = "jitney.hand_off"

_WORDS = {"type": "string", "pattern": r"\S"}


class Conversing:
    def __init__(self, calls: Recorder, settings: AgentSettings, guards: Guards, given: Mapping[str, Json]) -> None:
        self._calls, self._settings, self._guards, self._given = calls, settings, guards, given
        self.tools: dict[str, ToolSpec] = {}
        if settings.ask_user and calls.attempt.assignment.task.conversation:
            purpose = "Ask the user for something that only they know, and wait for the answer."
            self._add(ASK_USER, purpose, question=_WORDS)
        if settings.handoffs:
            purpose = "Hand the conversation to an agent that suits it better. Say why, and what you have done so far."
            self._add(HAND_OFF, purpose, agent={"type": "string", "enum": settings.handoffs}, reason=_WORDS)

    def check(self, actions: Sequence[Action]) -> None:
        """Raises `Unreadable`. A write beside "Shall I?" would be made before the answer, so each call comes alone."""
        for action in actions:
            if tool := self.tools.get(action.name):
                if len(actions) > 1:
                    raise Unreadable(f"{tool.name} must be the only call in its round.")
                if faults := schemas.faults(tool.input, action.arguments):
                    raise Unreadable(" ".join(faults))

    def handoff(self, to: str, reason: str) -> Handoff:
        return Handoff(to, self._guards.clean(reason), self._calls.attempt.declared.app)

    def standing_handoff(self, in_charge: InCharge | None) -> Handoff | None:
        """An agent that has handed off the conversation passes on its later turns, unless one is handed back."""
        attempt = self._calls.attempt
        if in_charge is None or attempt.assignment.handed_over or not self._settings.handoffs:
            return None
        if in_charge.app != attempt.declared.app or attempt.assignment.agent not in in_charge.former:
            return None
        return self.handoff(in_charge.agent, "An earlier turn handed off the conversation.")

    async def ask_user(self, action: Action) -> ToolOutcome:
        """The user reads the question and writes the answer, so they pass the guards of an answer and an input."""
        guards, question = self._guards, self._guards.clean(action.arguments["question"])
        if reason := guards.words_refusal(question, self._given):
            await self._calls.note("guard", {"guard": "output", "verdict": "refuse", "reason": reason})
            return ToolOutcome(action, "Error (output_refused): The question was not sent.", failed=True, denied=True)
        try:
            answer = guards.clean(await ask(self._calls, question, None, USER, None, open_to_files=True))
        except Rejected as rejection:
            return ToolOutcome(action, f"Error ({rejection.code}): {rejection}", failed=True, denied=True)
        words = as_text(answer.get("text", answer) if isinstance(answer, dict) else answer)
        if reason := guards.input_refusal(words, {**self._given, "text": words}):
            raise Fail(f"The user's answer was refused. {reason}", code="input_refused")
        return ToolOutcome(action, as_text(answer), from_user=True)

    def _add(self, name: str, description: str, **properties: Schema) -> None:
        """As a write, it is not called because a reply merely mentions it."""
        input = {"type": "object", "properties": properties, "required": list(properties)}
        self.tools[name] = ToolSpec(name, "write", description, input)
