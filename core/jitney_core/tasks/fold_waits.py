"""What the events of waits and named signals do to a task. `fold` holds these rules with its own."""

from jitney_core.tasks import events
from jitney_core.tasks.awaited import NamedSignal, Review, Run, summarise
from jitney_core.tasks.graph import abandon_with_descendants, add_run, move
from jitney_core.tasks.reviews import review_id
from jitney_core.tasks.state import Mail, Phase, Task
from jitney_core.tasks.waits import ForOneOf


def _wait_began(task: Task, event: events.WaitBegan, at: float) -> None:
    step = task.steps[event.step]
    step.calls.waits[event.wait] = step.calls.open_waits[event.wait] = event.options
    task.waiting[step.id] = None
    task.touched.append(step)
    for label, option in event.options.items():
        if isinstance(option, Run):
            # Its id is the same in a retry, and so are the ids of the calls made under it.
            run = add_run(step, f"{label}-{event.wait[:10]}", option)
            step.calls.runs.setdefault(event.wait, {})[label] = run.id
    if step.spec.only_waits:
        step.wait, step.started_at = summarise(step.awaited), at


def _wait_ended(task: Task, event: events.WaitEnded, at: float) -> None:
    step, winner = task.steps[event.step], event.winner
    step.calls.winners[event.wait] = winner
    for label, option in step.calls.open_waits.pop(event.wait).items():
        if isinstance(option, Review) and (review := review_id(task.id, option.question)) in task.reviews:
            del task.reviews[review]
            task.reviews_changed = True
        elif isinstance(option, NamedSignal) and label == winner.label and winner.signal:
            key = Mail.key(option.name, winner.signal)
            _mail_of(task).kept.pop(key, None)  # It is not there if a retry has inherited the winner.
            _mail_of(task).used[key] = None
    abandon_with_descendants(step.runs_of(event.wait).values(), at)
    if not step.calls.open_waits:
        del task.waiting[step.id]
    step.answered |= not event.at_once
    task.touched.append(step)
    if step.phase is Phase.REVIEW:
        move(step, Phase.PENDING, at)
    elif isinstance(step.wait, ForOneOf):
        step.wait = None


def _signal_received(task: Task, event: events.SignalReceived, at: float) -> None:
    _mail_of(task).kept[Mail.key(event.name, event.signal)] = event
    for step in map(task.steps.__getitem__, task.waiting):
        if any(isinstance(option, NamedSignal) and option.name == event.name for option in step.awaited):
            task.touched.append(step)


def _signal_discarded(task: Task, event: events.SignalDiscarded, at: float) -> None:
    del _mail_of(task).kept[Mail.key(event.name, event.signal)]


def _mail_of(task: Task) -> Mail:
    if task.mail is None:
        task.mail = Mail()
    return task.mail


RULES = (_wait_began, _wait_ended, _signal_received, _signal_discarded)
