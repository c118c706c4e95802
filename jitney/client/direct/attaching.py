"""The files that a task refers to are held for it before it goes on the bus."""

from jitney_core.errors import InputError
from jitney_core.services.file_store import StoredFiles
from jitney_core.services.files import unknown_file
from jitney_core.services.operations import Caller
from jitney_core.tasks.requests import Request
from jitney_core.values.file_type import may_hold_files, referenced_in
from jitney_core.wire import TaskRequest


async def hold_files_of(stored: StoredFiles, task_id: str, wire: TaskRequest) -> None:
    """Raises `InputError` for a file that the task could not open, while its sender can still upload it."""
    if not any(map(may_hold_files, (wire.files, wire.typed_parameters, wire.plan))):
        return
    request = Request.from_wire(wire)
    caller = Caller(tenant=request.tenant, user=request.user, conversation=request.conversation, task_id=task_id)
    if missing := await stored.exchange(caller).hold(referenced_in([request.files, request.parameters, request.plan])):
        raise InputError(str(unknown_file(missing[0].name)))
    if request.conversation and request.files:
        await stored.attach(caller, referenced_in(request.files))
