"""Detects loops, stalls and denials in a model agent, and then warns it, resets its history or stops it."""

from functools import partial

from jitney_core import values
from jitney_core.errors import Fail
from jitney_core.models import Action
from jitney_core.text.embedding import EmbedderUnavailable, load_embedder
from jitney_core.values.functions import in_thread
from jitney_workers.agent_loop import prompts
from jitney_workers.agent_loop.history import RoundHistory
from jitney_workers.agent_loop.repetition import Repeat, Repetition
from jitney_workers.agent_loop.toolbox import ToolOutcome
from jitney_workers.calls.recorder import Recorder

IDLE_ROUNDS = 3
RELATED = 0.15
"""The cosine below which a text has nothing to do with the goal."""
_CHARACTERS = 300


class ProgressCheck:
    """A round makes progress if it writes, gets a new result, or finds something close to the goal by embedding.

    Only three idle rounds in a row matter, so embeddings are computed late, and most rounds need none.
    """

    def __init__(self, calls: Recorder, goals: list[str]) -> None:
        """A finding may be close to any of `goals`, since a task's own text can be as bare as "yes"."""
        self._calls = calls
        self._goals = [goal[:_CHARACTERS] for goal in goals]
        self._goal_vectors: list[list[float]] = []
        self._unchecked: list[list[str]] = []

    def made(self) -> None:
        self._unchecked.clear()

    async def stalled(self, findings: list[str]) -> bool:
        """Take in what a round found, and say whether it is the third in a row without progress."""
        self._unchecked.append([finding[:_CHARACTERS] for finding in findings])
        if len(self._unchecked) < IDLE_ROUNDS:
            return False
        for index in reversed(range(IDLE_ROUNDS)):
            if self._unchecked[index] and await self._is_related(self._unchecked[index]):
                self._unchecked = self._unchecked[index + 1 :]
                return False
            self._unchecked[index] = []
        self.made()
        return True

    async def _is_related(self, findings: list[str]) -> bool:
        # Recorded, since vectors differ a little between machines, and a replay must take the same path.
        closeness = await self._calls.observe("progress", partial(in_thread, lambda: self._measure(findings), "embed"))
        return closeness is None or bool(closeness >= RELATED)

    def _measure(self, findings: list[str]) -> float | None:
        try:
            embedder = load_embedder(self._calls.attempt.settings.embedding)
            self._goal_vectors = self._goal_vectors or embedder.embed(self._goals).tolist()
            return round(float((self._goal_vectors @ embedder.embed(findings).T).max()), 3)
        except EmbedderUnavailable:
            return None


CRITICAL_TEMPERATURE = 0.0
USUAL_TEMPERATURE = 0.3
EXPLORING_TEMPERATURE = 0.7


class Monitor:
    def __init__(
        self, calls: Recorder, history: RoundHistory, goals: list[str], *, enabled: bool, may_replan: bool
    ) -> None:
        self.temperature = USUAL_TEMPERATURE
        self._calls = calls
        self._history = history
        self._enabled = enabled
        self._may_replan = may_replan
        self._repetition = Repetition()
        self._progress = ProgressCheck(calls, goals)
        self._loop: Repeat | None = None
        self._denial = ""

    def has_made(self, action: Action) -> bool:
        return self._repetition.has_called(action.name, action.arguments)

    def permit(self, actions: list[Action]) -> None:
        """Raise `Fail` if these actions follow a denial, or continue a loop that a new plan did not end."""
        if self._denial:
            raise Fail(f"It asked for {actions[0].name} after a call was denied. {self._denial}", code="denied")
        if self._loop and any(self._repetition.has_repeated(action.name, action.arguments) for action in actions):
            raise Fail(f"It is in a loop, and a new plan did not help. {self._loop.text}", code="loop")

    async def review(self, outcomes: list[ToolOutcome], *, critical: bool) -> str:
        """Take in a round, and return what the model must be told before the next."""
        findings, found, advanced = list[Repeat](), list[str](), False
        for outcome in outcomes:
            action, again = outcome.action, self.has_made(outcome.action)
            if finding := self._repetition.see(action.name, action.arguments, outcome.text):
                findings.append(finding)
            elif not outcome.failed:
                advanced |= again or outcome.wrote or outcome.from_user
                found.append(f"{action.name} {values.encode(action.arguments).decode()[:150]} {outcome.text}")

        notice = ""
        if denied := next((outcome for outcome in outcomes if outcome.denied), None):
            self._denial, notice, critical = denied.text, prompts.DENIED, True
        elif self._enabled:
            notice = await self._on_repetition(findings)
            if advanced:
                self._progress.made()
            elif await self._progress.stalled(found) and not notice:
                await self._calls.note("guard", {"guard": "progress", "verdict": "reset"})
                self._history.reset()
                notice = prompts.STALLED
        if critical or any(outcome.wrote for outcome in outcomes):
            self.temperature = CRITICAL_TEMPERATURE
        else:
            self.temperature = EXPLORING_TEMPERATURE if notice else USUAL_TEMPERATURE
        return notice

    async def _on_repetition(self, findings: list[Repeat]) -> str:
        if not findings:
            return ""
        worst = max(findings, key=lambda finding: finding.is_loop)
        verdict = "warn"
        if worst.is_loop:
            verdict = "replan" if self._may_replan and not self._loop else "stop"
        await self._calls.note(
            "guard", {"guard": "loop", "verdict": verdict, "pattern": worst.pattern, "reason": worst.text}
        )
        if verdict == "warn":
            return prompts.WARNING.format(finding=worst.text)
        if verdict == "stop":
            raise Fail(f"It is in a loop. {worst.text}", code="loop")
        self._loop = worst
        self._history.reset()
        return prompts.REPLAN.format(finding=worst.text)
