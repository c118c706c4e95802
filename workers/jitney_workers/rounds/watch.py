"""A model agent watching itself: it warns, starts afresh or stops, and sets the next round's temperature."""

from jitney_core import values
from jitney_core.errors import Fail
from jitney_core.models import Action
from jitney_workers.calls.recorder import Recorder
from jitney_workers.rounds import prompts
from jitney_workers.rounds.history import History
from jitney_workers.rounds.progress import Progress
from jitney_workers.rounds.repetition import Finding, Repetition
from jitney_workers.rounds.toolbox import Outcome

CRITICAL_TEMPERATURE = 0.0
USUAL_TEMPERATURE = 0.3
EXPLORING_TEMPERATURE = 0.7


class Watch:
    def __init__(self, calls: Recorder, history: History, goals: list[str], *, enabled: bool, may_replan: bool) -> None:
        self.temperature = USUAL_TEMPERATURE
        self._calls = calls
        self._history = history
        self._enabled = enabled
        self._may_replan = may_replan
        self._repetition = Repetition()
        self._progress = Progress(calls, goals)
        self._loop: Finding | None = None
        self._denial = ""

    def has_made(self, action: Action) -> bool:
        return self._repetition.has_called(action.name, action.arguments)

    def permit(self, actions: list[Action]) -> None:
        """Raises `Fail` rather than let them run."""
        if self._denial:
            raise Fail(f"It asked for {actions[0].name} after a call was denied. {self._denial}", code="denied")
        if self._loop and any(self._repetition.has_repeated(action.name, action.arguments) for action in actions):
            raise Fail(f"It is in a loop, and a new plan did not help. {self._loop.text}", code="loop")

    async def review(self, outcomes: list[Outcome], *, critical: bool) -> str:
        """Take in a round, and return what the model must be told before the next."""
        findings, found, advanced = list[Finding](), list[str](), False
        for outcome in outcomes:
            action, again = outcome.action, self.has_made(outcome.action)
            if finding := self._repetition.see(action.name, action.arguments, outcome.text):
                findings.append(finding)
            elif not outcome.failed:
                advanced |= again or outcome.wrote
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

    async def _on_repetition(self, findings: list[Finding]) -> str:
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
