"""The journal's assignments, each with the factor that decided it."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct
from rich.text import Text

from jitney.cli.display.text import one_line, show, show_table
from jitney.client import Event
from jitney_core.tasks.events import AttemptFailed, AttemptLost, Score, StepAssigned, StepHandedBack

_FACTORS = {
    "skill": "its skills fit better",
    "load": "it was less busy",
    "success": "more of its recent steps had succeeded",
    "latency": "its recent steps had been quicker",
}


class ExplainedAssignment(Struct):
    step: str
    attempt: int
    at: float
    why: str
    winner: Score
    runners_up: list[Score]
    setback: str = ""
    """Why the attempt did not finish the step."""


def assignments_in(journal: Iterable[Event]) -> list[ExplainedAssignment]:
    choices: list[ExplainedAssignment] = []
    latest: dict[str, ExplainedAssignment] = {}
    for event in journal:
        if event.kind == StepAssigned.kind:
            it = msgspec.convert(event.data, StepAssigned)
            latest[it.step] = ExplainedAssignment(it.step, it.attempt, event.at, _why(it), it.winner, it.runners_up)
            choices.append(latest[it.step])
        elif choice := latest.get(event.data.get("step", "")):
            if event.kind == AttemptFailed.kind:
                choice.setback = f"It failed: {event.data['failure']['message']}"
            elif event.kind == StepHandedBack.kind:
                choice.setback = f"It was handed back: {event.data['reason']}"
            elif event.kind == AttemptLost.kind:
                choice.setback = event.data["reason"]
    return choices


def show_assignment(choice: ExplainedAssignment) -> None:
    show("", one_line(f"{choice.step}, attempt {choice.attempt}: {choice.why}", "bold", limit=1_000))
    show_table(("agent", "score", *_FACTORS, "worker"), map(_row, (choice.winner, *choice.runners_up)))
    if choice.setback:
        show(one_line(choice.setback, "yellow"))


def _row(score: Score) -> list[Text]:
    figures = (Text(f"{getattr(score, name):.2f}") for name in ("total", *_FACTORS))
    return [one_line(score.agent, "cyan"), *figures, one_line(score.worker)]


def _why(assigned: StepAssigned) -> str:
    winner = assigned.winner
    if not assigned.runners_up:
        return f"{winner.agent} had no qualified rival with a free slot."
    rival = assigned.runners_up[0]
    name = f"{rival.agent} on {rival.worker}" if rival.agent == winner.agent else rival.agent
    if winner.total == rival.total:
        return f"{winner.agent} tied with {name}, and it was its turn."
    decisive = max(_FACTORS, key=lambda factor: getattr(winner, factor) / max(getattr(rival, factor), 1e-9))
    return f"{winner.agent} beat {name} because {_FACTORS[decisive]}."
