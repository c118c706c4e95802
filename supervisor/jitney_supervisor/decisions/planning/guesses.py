"""Whether a task's plan rests on a guess, and whether its sender must confirm that. `confirmation` enforces it."""

from collections.abc import Mapping, Sequence

from jitney_core.plans.model import Playbook
from jitney_core.tasks.events import Guess
from jitney_core.tasks.state import Task
from jitney_core.values import Json
from jitney_supervisor.decisions.planning.consulting import senders_day
from jitney_supervisor.decisions.state import State

_IN_ADVANCE = Guess(False, "The sender confirmed it in advance.")


def about_playbook(
    state: State, task: Task, playbook: Playbook, parameters: Mapping[str, Json], answered: Sequence[str]
) -> Guess | None:
    """None if the sender or another person gave the playbook, and every parameter that does not have its default."""
    request, fields = task.request, playbook.parameters.get("properties", {})
    named = bool(request.playbook) or "choose" in task.consultations
    given = {*request.parameters, *answered}
    if named and all(name in given or value == fields[name].get("default") for name, value in parameters.items()):
        return None
    if request.confirmed:
        return _IN_ADVANCE
    if playbook.confirm != "auto":
        return Guess(bool(playbook.confirm), f"Playbook {playbook.name!r} has confirm={playbook.confirm}.")
    from jitney_supervisor.routing.plain.judging import objection  # Its patterns are slow to compile.

    if fault := objection(playbook, request.text, parameters, given, senders_day(state, task), named=named):
        return Guess(True, f"The text is not a plain request: {fault}.")
    return Guess(False, "The text is a plain request for this playbook.")


def about_model_plan(task: Task, *, reused: bool) -> Guess:
    """Such a plan has no examples, so nothing shows that the text plainly asked for what it does."""
    if task.request.confirmed:
        return _IN_ADVANCE
    return Guess(True, f"A model wrote the plan{', for an earlier request with like wording' if reused else ''}.")
