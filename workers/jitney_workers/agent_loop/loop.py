"""One run of a model agent.

A resumed step runs the loop again from the top, with its calls replayed, and must take the same path. So everything
that steers the loop is recorded or follows from a record: a model call is identified by its round, and elapsed time is
the sum of the calls' recorded durations.
"""

from dataclasses import dataclass

from jitney_core.errors import Fail, InputError, Rejected, shorten
from jitney_core.models import Completion, Prompt
from jitney_core.models.exchange import CONTEXT_LENGTH, FILES_REFUSED, Reasoning
from jitney_core.services.memory import FEWEST_TOKENS, InCharge
from jitney_core.services.memory_facade import CitationCheck
from jitney_core.settings.models import AgentSettings
from jitney_core.tasks.requests import Budget
from jitney_core.values import Json, schemas
from jitney_workers.agent_loop import memories, prompts
from jitney_workers.agent_loop.attachments import Attachments
from jitney_workers.agent_loop.conversing import ASK_USER, HAND_OFF, Conversing
from jitney_workers.agent_loop.draft import AnswerDraft
from jitney_workers.agent_loop.grounds import Grounds
from jitney_workers.agent_loop.guards import Guards, Verifier
from jitney_workers.agent_loop.history import CONVERSATION_SHARE, ContextWindow, RoundHistory
from jitney_workers.agent_loop.intents import Acting, Answering, GivingUp, Intent, as_text, read_intent
from jitney_workers.agent_loop.monitor import Monitor
from jitney_workers.agent_loop.toolbox import Toolbox
from jitney_workers.calls.files import loaded
from jitney_workers.calls.models import OUT_OF_TIME, TRIES, call_model, complaint, completion_in
from jitney_workers.calls.questions import hand_over
from jitney_workers.calls.recorder import BudgetSpent
from jitney_workers.calls.type_hints import as_exactly
from jitney_workers.context import Context
from jitney_workers.execution import Stopped

_ACHIEVEMENTS_SHOWN = 10
_PAGE_CHARACTERS = range(1_000, 16_000)


@dataclass(frozen=True, slots=True)
class AgentDefinition:
    """What every run of one agent shares."""

    settings: AgentSettings
    output: object
    """The type or schema as it was declared."""
    guards: Guards
    verifier: Verifier | None

    @property
    def streams(self) -> bool:
        """Whether the answer may be shown while it is written: it is text, and no check has to see it first."""
        guards = self.guards.settings
        return self.settings.output is None and not (self.verifier or guards.refuse_output or guards.citations)


class AgentLoop:
    def __init__(self, definition: AgentDefinition, context: Context, input: dict[str, Json]) -> None:
        self._definition, self._settings, self._guards = definition, definition.settings, definition.guards
        self._context, self._calls = context, context._calls
        self._given = self._guards.clean({"text": context.task.text, "input": input})
        self._goal = prompts.goal_of(**self._given)
        if handed_over := self._calls.attempt.assignment.handed_over:
            self._goal = f"{self._goal}\n\n{prompts.as_data('hand-off', handed_over)}"
        self._conversing = Conversing(self._calls, self._settings, self._guards, self._given)
        self._in_charge: InCharge | None = None
        self._system = prompts.system_prompt(
            self._settings.instructions,
            self._settings.output,
            has_tools=bool(self._settings.tools or self._conversing.tools),
            citations=self._guards.settings.citations,
        )
        stated = [self._given["text"], self._settings.instructions]
        self._grounds = Grounds(self._calls.attempt, stated, self._given["input"], is_reminded=bool(handed_over))
        self._toolbox = Toolbox(self._calls, self._grounds, self._conversing.tools.values())
        self._attachments = Attachments(self._calls.attempt, self._given["input"])
        self._history = RoundHistory(self._goal)
        self._monitor = Monitor(
            self._calls,
            self._history,
            [self._goal, self._settings.instructions],
            enabled=self._guards.settings.enabled,
            may_replan=self._settings.on_limit == "fail",
        )
        self._draft = AnswerDraft(self._calls.attempt, self._guards.clean)
        self._round = 0
        self._seconds = 0.0

    async def run(self) -> Json:
        if reason := self._guards.input_refusal(self._goal, self._given):
            raise Fail(f"The input was refused. {reason}", code="input_refused")
        try:
            window = await self._prepare()
            answer = self._conversing.standing_handoff(self._in_charge) or await self._solve(window)
        except Fail as stop:
            self._draft.clear()
            answer = await self._stop(stop)
        if self._settings.output is None and isinstance(answer, str):
            self._draft.settle(answer)
        return answer

    async def _prepare(self) -> ContextWindow:
        window = ContextWindow(self._calls.attempt.models.settings_of(self._settings.model), self._system, self._goal)
        await self._attachments.open(self._settings.model)
        await self._toolbox.open(self._settings.tools, self._goal)
        self._draft.expect_calls(self._toolbox.names.aliases.values())
        tokens = max(int(window.room(self._toolbox.offers()) * CONVERSATION_SHARE), FEWEST_TOKENS)
        if self._context.task.conversation:
            conversation = await self._context.memory.conversation(tokens=tokens)
            self._history.conversation, self._in_charge = conversation.text, conversation.in_charge
            self._grounds.stated += [turn.text for turn in conversation.turns]
            self._grounds.is_reminded |= bool(conversation.text)
        hits = await memories.recall(self._context, self._goal, self._settings)
        self._history.memories = [(memories.source_of(hit), hit.text) for hit in hits]
        self._grounds.shown += [hit.id for hit in hits]
        if self._guards.settings.citations:
            self._history.forbidden = await CitationCheck(self._context.memory).forbidden()
        return window

    async def _solve(self, window: ContextWindow) -> Json:
        notice, faults = "", list[str]()
        while True:
            completion = await self._think(window, notice)
            if completion.finish == "refused":
                self._draft.clear()
                return await self._refuse("The model declined to answer.")
            try:
                intent = self._read(completion)
            except InputError as fault:
                self._draft.clear()
                faults.append(str(fault))
                notice = await self._correct(completion, faults)
                continue
            notice, faults = "", []
            match intent:
                case Acting(actions=[action]) if action.name == HAND_OFF:
                    self._draft.clear()
                    self._monitor.permit([action])
                    return self._conversing.handoff(action.arguments["agent"], action.arguments["reason"])
                case Acting():
                    self._draft.clear()
                    notice = await self._act(intent, completion.reasoning, window)
                case GivingUp():
                    raise Fail(f"It cannot go on: {shorten(intent.reason, 500)}", code="gave_up")
                case Answering() if await self._passes(intent.answer):
                    return await self._release(intent.answer)

    async def _think(self, window: ContextWindow, notice: str) -> Completion:
        settings = self._settings
        if self._round >= settings.max_rounds:
            raise Fail(f"It has used all {settings.max_rounds} of its rounds.", code="out_of_rounds")
        self._round += 1
        offers, budget = self._toolbox.offers(), Budget(settings.budget.tokens, settings.budget.money)
        draft = self._draft if self._definition.streams else None
        while (seconds := settings.max_seconds - self._seconds) > 0:
            messages = self._attachments.added_to(self._history.messages(window.room(offers), notice))
            prompt = Prompt(messages, self._system, offers, settings.output, self._monitor.temperature)
            try:
                checkpoint = await call_model(
                    self._calls,
                    settings.model,
                    prompt,
                    {"round": self._round},
                    budget=budget,
                    seconds=seconds,
                    draft=draft,
                )
            except Fail as error:
                if error.code == OUT_OF_TIME:
                    break
                if error.code in (FILES_REFUSED, CONTEXT_LENGTH) and self._attachments.leave_out_others():
                    continue
                if error.code != CONTEXT_LENGTH:
                    raise
                if not (self._history.shed_reasoning() or window.shrink(self._history.used_tokens)):
                    raise
            else:
                self._seconds += checkpoint.seconds
                return completion_in(checkpoint)
        raise Fail(f"It has used all {settings.max_seconds:g} of its seconds.", code=OUT_OF_TIME)

    def _read(self, completion: Completion) -> Intent:
        intent = read_intent(completion, self._toolbox.names, self._settings.output, self._monitor.has_made)
        if isinstance(intent, Acting):
            self._conversing.check(intent.actions)
        if isinstance(intent, Answering):
            as_exactly(self._definition.output, intent.answer)
        return intent

    async def _correct(self, completion: Completion, faults: list[str]) -> str:
        await self._calls.note("guard", {"guard": "reply", "verdict": "ask again", "reason": faults[-1]})
        if len(faults) >= TRIES:
            raise Fail(f"{TRIES} replies in a row could not be used. {faults[-1]}", code="unreadable")
        calls = [f"{action.name}({as_text(action.arguments)})" for action in completion.actions]
        return complaint(" ".join([completion.text, *calls]).strip(), faults[-1]).text

    async def _act(self, intent: Acting, reasoning: Reasoning | None, window: ContextWindow) -> str:
        self._monitor.permit(intent.actions)
        room = window.room(self._toolbox.offers())  # That many characters are about a third of the room.
        if intent.actions[0].name == ASK_USER:
            outcomes = [await self._conversing.ask_user(intent.actions[0])]
            self._grounds.stated += [outcome.text for outcome in outcomes if outcome.from_user]
        else:
            page_characters = min(max(room, _PAGE_CHARACTERS.start), _PAGE_CHARACTERS.stop)
            outcomes = await self._toolbox.run(intent.actions, page_characters)
        self._seconds += max(outcome.seconds for outcome in outcomes)
        await self._attachments.add(outcomes)
        self._history.add(intent.thought, outcomes, self._toolbox.names.aliases, reasoning)
        return await self._monitor.review(outcomes, critical=intent.critical)

    async def _passes(self, answer: Json) -> bool:
        if self._definition.verifier is None:
            return True
        typed = await loaded(self._calls.attempt, as_exactly(self._definition.output, answer), answer)
        fault = await self._definition.verifier.fault_in(typed, self._given | {"answer": answer}, self._context)
        if fault is None:
            return True
        self._history.lessons.append(f"- {fault} (You answered {schemas.show(answer, 300)}.)")
        if len(self._history.lessons) >= TRIES:
            raise Fail(f"{TRIES} answers failed their check. {fault}", code="unverified")
        return False

    async def _release(self, answer: Json) -> Json:
        answer = self._guards.clean(answer)
        if reason := self._guards.output_refusal(self._given | {"answer": answer}):
            return await self._refuse(reason)
        return await self._check_citations(answer) if self._guards.settings.citations else answer

    async def _check_citations(self, answer: Json) -> Json:
        cited = memories.cited_by(answer)
        checked = await CitationCheck(self._context.memory).check(cited)
        if checked.forbidden:
            return await self._refuse(f"It cites {shorten(', '.join(checked.forbidden), 500)}, which is forbidden.")
        if checked.unknown or not cited:
            return await memories.review_citations(self._context, answer, checked.unknown, self._settings.output)
        return answer

    async def _refuse(self, reason: str) -> Json:
        await self._calls.note("guard", {"guard": "output", "verdict": "refuse", "reason": reason})
        if self._guards.safe_reply is None:
            # The reason can quote the answer, or the rule that names what is guarded, and a chat shows this message.
            raise Fail("The answer was refused. The journal's note 'guard' has the reason.", code="output_refused")
        return self._guards.safe_reply

    async def _stop(self, stop: Fail) -> Json:
        achieved = self._history.achieved()[-_ACHIEVEMENTS_SHOWN:]
        so_far = "\n".join(["So far:", *(shorten(line, 150) for line in achieved)]) if achieved else ""
        stopped = f"Agent {self._calls.attempt.assignment.agent!r} stopped."
        text = f"{stopped} {stop} {so_far}".strip()
        if self._settings.on_limit == "ask":
            try:
                question = f"{text}\nThe goal: {shorten(self._goal)}\nAnswer in its place, or reject."
                return await hand_over(self._calls, stop.code, question, self._settings.output)
            except Rejected as rejection:
                text = f"{text}\n{rejection}"
        details = {"rounds": self._round, "achieved": achieved}
        # A chat shows its user why a turn failed, and that can quote the model and its tools.
        if self._guards.words_refusal(self._guards.clean(text), self._given):
            text = f"{stopped} A guard holds back the reason, which is in the failure's details."
            details["reason"] = str(stop)
        raise Stopped(text, stop.code, details | ({"limit": stop.limit} if isinstance(stop, BudgetSpent) else {}))
