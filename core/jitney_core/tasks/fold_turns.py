"""What the events of a conversation do to a task. `fold` holds these rules with its own."""

from jitney_core.tasks import events
from jitney_core.tasks.requests import SECRET_WANTED
from jitney_core.tasks.state import Task


def _turn_placed(task: Task, event: events.TurnPlaced, at: float) -> None:
    assert task.turn is not None
    task.turn.place = event.place


def _user_asked(task: Task, event: events.UserAsked, at: float) -> None:
    turn = task.turn
    assert turn is not None
    turn.askings = turn.askings + 1 if turn.asked == event.review else 1
    turn.asked, turn.asked_at = event.review, at
    turn.asked_for_secret = event.id.endswith(SECRET_WANTED)


def _message_offered(task: Task, event: events.MessageOffered, at: float) -> None:
    assert task.turn is not None
    task.turn.offered_to = event.turn


def _message_heard(task: Task, event: events.MessageHeard, at: float) -> None:
    assert task.turn is not None
    if event.message == task.id:
        task.turn.verdict = event
    else:
        task.turn.heard[event.message] = event


def _handed_off(task: Task, event: events.HandedOff, at: float) -> None:
    task.steps[event.step].handoff = event


RULES = (_turn_placed, _user_asked, _message_offered, _message_heard, _handed_off)
