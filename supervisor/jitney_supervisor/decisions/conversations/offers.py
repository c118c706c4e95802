"""The message's side: it is offered to the present turn, and then ends or takes its place in line."""

from jitney_core.tasks.events import Ended, MessageHeard, MessageOffered
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import TaskState
from jitney_supervisor.decisions.keys import messages
from jitney_supervisor.decisions.keys.messages import Said
from jitney_supervisor.decisions.state import State


def may_answer(task: Task) -> bool:
    """A retry, and a task with a start time, were not written in reply to whatever is being asked by then."""
    request = task.request
    return bool(task.turn and not (task.turn.verdict or request.retry_of or request.start_at))


def offer(state: State, task: Task, holder: str) -> None:
    """The message goes to one turn only, so that it cannot answer two questions."""
    if task.turn and not task.turn.offered_to:
        state.tasks.record(task, MessageOffered(holder))
    state.tasks.unsettled[task] = None


def say(state: State, task: Task) -> None:
    """Send the words to the turn, with the playbook that they would get as a request. A repeat is harmless."""
    request, turn = task.request, task.turn
    if not (turn and turn.awaits_verdict and task.key):
        return
    work, routed = request.work_digest(), None
    is_routable = request.text.strip() and not (work or request.is_secret or turn.may_be_secret)
    if is_routable and state.registry.playbooks:
        if (route := state.planning.unplanned.setdefault(task, None)) is None:
            state.planning.to_route[task.id] = request
            return
        routed = route.playbook
    content = request.text, work, routed or "", tuple(request.files), request.in_reply_to
    messages.send(state, Said(task.key, turn.offered_to, task.id, turn.sent_at, *content))


def take_verdict(state: State, task: Task, heard: MessageHeard) -> None:
    if task.has_key or not (task.turn and task.turn.awaits_verdict):
        return
    state.tasks.record(task, heard)
    state.planning.forget(task)  # It may be long before its turn, and the playbooks may have changed by then.
    if heard.is_used_up:
        state.tasks.end(task, Ended(TaskState.SUCCEEDED, {"continues": heard.turn}))
