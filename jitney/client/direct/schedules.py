"""Finding schedules in the store, where supervisors keep them."""

from jitney_core.errors import InputError, nearest
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.schedules import read_schedules
from jitney_core.tasks.schedules import StoredSchedule


async def current_schedules(tasks: TaskRepository, tenant: str | None = None) -> list[StoredSchedule]:
    """Of one tenant, or of all."""
    stored = await read_schedules(tasks.store, range(tasks.partitions))
    return [it for it in stored if not it.removed and tenant in (None, it.status.tenant)]


async def find_schedule(tasks: TaskRepository, name: str, tenant: str | None = None) -> StoredSchedule:
    """By its playbook's full name, or by the bare name if only one app has a schedule of that name."""
    known = {it.status.name: it for it in await current_schedules(tasks, tenant)}
    matches = [name] if name in known else [full for full in known if full.endswith(f".{name}")]
    if len(matches) > 1:
        raise InputError(f"Several apps have a schedule {name!r}. Give one of {', '.join(matches)}.")
    if not matches:
        hint = nearest(name, known) if known else "A schedule is known once its app and a supervisor have run."
        raise InputError(f"There is no schedule {name!r}. {hint}")
    return known[matches[0]]
