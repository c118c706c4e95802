"""What must be true once the faults have stopped and the work has run out. Each function yields what is not."""

import math

from jitney_core.bus import SUPERVISED
from jitney_core.tasks import events
from jitney_core.tasks.repository.ownership import OWNER, decode_ownership
from jitney_core.tasks.repository.tables import partition_tables
from jitney_core.tasks.status import TaskState
from jitney_core.wire import ControlSignal
from jitney_core.wire.partitioning import partition_of
from jitney_tools.ledger.entries import LedgerEntry
from tests.simulation import keys


def open_tasks(crew, users):
    promises = crew.promises
    for id, order in users.orders.items():
        task = promises.tasks.get(id)
        if promises.history_lost and order.is_large and not (task and task.open):
            continue  # Its request was kept in the store, and may have been lost with it.
        if id not in promises.results or not (task and task.ended):
            steps = {step.id: str(step.phase) for step in task.steps.values()} if task else "it was never read"
            yield f"1: {id} has no result: {steps}"


def debts(crew, users):
    promises = crew.promises
    for id, journal in promises.journals.items():
        if len(promises.announced[id]) != len(journal):
            yield f"6: some events of {id} were never published"
    for id, message in users.signals.items():
        owed = 1 if message.task_id else crew.broker.partitions
        if len({answer.partition for answer in promises.answers[id]}) != owed:
            yield f"5: {id} has no answer"
    if len({it.key for it in promises.dead_letters.values() if it.code == "not_an_envelope"}) != users.poison:
        yield "7: a bad record is no dead letter"
    for lane, log in crew.broker.logs.items():
        if log and lane.topic in SUPERVISED:
            row = crew.database.row(partition_tables(lane.partition).ownership, OWNER)
            if not row or decode_ownership(row).offsets.get(lane.topic, 0) != len(log):
                yield f"7: {lane} was not read to its end"


def wrong_outcomes(crew, users):
    promises = crew.promises
    for id, order in users.orders.items():
        task = promises.tasks[id]
        ended = task.ended
        match ended.state:
            case TaskState.SUCCEEDED if order.accepts(ended.value):
                pass
            case TaskState.FAILED if ended.code in order.codes:
                pass
            case TaskState.CANCELLED if task.cancel.signal in users.signals:
                pass
            case TaskState.CANCELLED | TaskState.REFUSED if keys.gave_way(task, promises.tasks):
                pass
            case TaskState.FAILED | TaskState.REFUSED if ended.code == "set_aside" and _owners(crew, id) >= 4:
                pass  # Two supervisors that are killed while they try one task alone look like two that it killed.
            case _:
                yield f"{id} should not have ended so: {ended}"
    for id, message in users.signals.items():
        heeded = any(answer.outcome == "applied" for answer in promises.answers[id])
        cancels = message.task_id and message.control.type == ControlSignal.CANCEL
        if cancels and heeded and promises.tasks[message.task_id].state is not TaskState.CANCELLED:
            yield f"4: {id} was applied, and {message.task_id} was not cancelled"


def _owners(crew, task_id):
    tables = partition_tables(partition_of(task_id, crew.broker.partitions))
    return decode_ownership(crew.database.row(tables.ownership, OWNER)).epoch


def escapes(crew, users):
    """A bulk cancel covers every matching task that was on the bus before it, and had not ended by its answer."""
    promises = crew.promises
    for number, (id, message) in enumerate(users.signals.items()):
        if message.task_id or message.control.type != ControlSignal.CANCEL:
            continue
        for task in [promises.tasks[id] for id, signals_before in users.published.items() if signals_before <= number]:
            answered_at = promises.answered_at[id, partition_of(task.id, crew.broker.partitions)]
            if (
                task.request.tenant == message.control.selector.tenant
                and task.ended_at > answered_at + promises.skew_seconds
                and not (task.cancel or task.undoing)
            ):
                yield f"4: {task.id} escaped {id}"


def unasked_doubts(crew):
    """Every write that the ledger could not settle has been put to a person."""
    for table, rows in crew.database.tables.items():
        for entry in map(LedgerEntry.decode, rows.values()) if table.name.startswith("ledger:") else ():
            asked = {it.question.id for it in crew.promises.events(entry.task_id, events.ReviewOpened)}
            if entry.state != "done" and entry.doubt and entry.doubt.id not in asked:
                yield f"3: nobody was asked about a write of {entry.task_id} that is {entry.state}"


async def leaks(crew):
    for node in crew.staying("supervisor"):
        driver = node.role.driver
        census = await driver.census()
        held = {
            "tasks": driver.decision.tasks_held,
            "open tasks": census.open_tasks,
            "unplanned tasks": census.unplanned_tasks,
            "slots": census.taken_slots or census.running.total(),
            "queued steps": census.queued.total(),
            "timers": (driver.decision.wake_at or math.inf) < keys.SCHEDULE_AGAIN_AT,
        }
        if left := {what: found for what, found in held.items() if found}:
            yield f"{node.name} still has {left}"
    for node in crew.staying("worker") + crew.staying("runner"):
        if node.started.is_set() and ((pool := node.role._pool)._held or pool._runs):
            yield f"{node.name} still holds {list(pool._held)}"
    for leftover in keys.leftovers(crew):
        yield leftover
    for partition in range(crew.broker.partitions):
        if rows := crew.database.tables.get(partition_tables(partition).open):
            yield f"The store still lists {list(rows)} as open"
