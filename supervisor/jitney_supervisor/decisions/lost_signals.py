"""A signal that left the bus unread may have been a cancel. So each task that it could have meant writes only if a
person agrees."""

from jitney_core.tasks.calls import GateRequest
from jitney_core.tasks.reviews import Question
from jitney_core.tasks.state import Task
from jitney_core.values import schemas
from jitney_supervisor.decisions.state import State


def questions(state: State, task: Task, request: GateRequest) -> list[Question]:
    ownership = state.partitions.owned[task.partition]
    lost = ownership.lost_signals
    if lost is None or not (request.write or request.idempotent):
        return []
    partition, offset = task.origin
    was_submitted = partition < len(lost.task_ends) and offset < ownership.task_offset(
        partition, lost.task_ends[partition]
    )
    if not was_submitted and (task.admitted_at or 0) > lost.found_at:
        return []
    text = (
        "Signals left the bus before any supervisor had read them, and one may have cancelled or paused this task. "
        f"Approve {request.name}({schemas.show(request.arguments, 500)}) only if the task should go on."
    )
    call = request.call_id
    id = f"{call}:lost-signals:{lost.found_at}"
    return [Question(id, "approval", text, call_id=call, tool=request.name, arguments=request.arguments)]
