"""Schedules. A token that is tied to a tenant reaches only those whose runs are that tenant's."""

from jitney.client.direct.schedules import current_schedules, find_schedule
from jitney.client.http.bodies import Signalled, Submitted
from jitney.signals import Decision
from jitney.web.endpoints import Endpoints
from jitney.web.scope import RequestScope
from jitney_core.tasks.requests import check_name
from jitney_core.tasks.schedules import ScheduleStatus

routes = Endpoints()


@routes.add("GET", "/schedules", "view")
async def list_schedules(scope: RequestScope) -> list[ScheduleStatus]:
    """Each schedule, with its next time and the runs that it skipped."""
    return [it.status for it in await current_schedules(scope.tasks, scope.identity.tenant)]


@routes.add("POST", "/schedules/{name}/pause", "operate")
async def pause_schedule(scope: RequestScope, name: str, body: Decision) -> Signalled:
    """Skip its runs until it is resumed."""
    name = await _full_name(scope, name)
    return Signalled(await scope.transport.pause_schedule(name, paused=True, by=scope.actor(body.by)))


@routes.add("POST", "/schedules/{name}/resume", "operate")
async def resume_schedule(scope: RequestScope, name: str, body: Decision) -> Signalled:
    """Go on from its next time."""
    name = await _full_name(scope, name)
    return Signalled(await scope.transport.pause_schedule(name, paused=False, by=scope.actor(body.by)))


@routes.add("POST", "/schedules/{name}/trigger", "operate", status=202)
async def trigger_schedule(scope: RequestScope, name: str, body: Decision) -> Submitted:
    """Start a run now."""
    ticket = await scope.transport.trigger_schedule(await _full_name(scope, name), by=scope.actor(body.by))
    return Submitted(ticket.task_id, ticket.fingerprint)


async def _full_name(scope: RequestScope, name: str) -> str:
    check_name("schedule's name", name)
    return (await find_schedule(scope.tasks, name, scope.identity.tenant)).status.name
