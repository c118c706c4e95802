"""Submitting and listing."""

import uuid
from typing import Annotated, Any

from fastapi import Header, Query
from msgspec.structs import asdict, replace

from jitney.client.http.bodies import BulkRetry, Retried, Retry, Submission, Submitted, Text
from jitney.client.task import in_key_order
from jitney.web.access import HttpError
from jitney.web.activity import Activity, activity_of
from jitney.web.endpoints import Endpoints
from jitney.web.scope import Located, RequestScope
from jitney_core.errors import TaskNotFound
from jitney_core.process import clock
from jitney_core.tasks.repository import TaskFilter
from jitney_core.tasks.requests import Request, clamp_priority, parse_start
from jitney_core.tasks.status import Summary, TaskState
from jitney_supervisor.routing.route import Route

routes = Endpoints()


@routes.add("POST", "/tasks", "submit", status=202)
async def submit(scope: RequestScope, body: Submission, traceparent: Annotated[str, Header()] = "") -> Submitted:
    """Put a task on the bus. The same id with the same content is the same task, and with other content is a 409."""
    fields: dict[str, Any] = asdict(body) | {"tenant": scope.tenant(body.tenant), "traceparent": traceparent}
    fields["start_at"] = None if body.start_at is None else parse_start(body.start_at)
    task_id, priority = fields.pop("task_id"), fields.pop("priority")
    task = await scope.locate(uuid.uuid4().hex if task_id is None else task_id, unread_too=False)
    return await _publish(scope, task, Request(**fields), clamp_priority(priority), scope.identity.name)


@routes.add("POST", "/tasks/{task_id}/retry", "submit", status=202)
async def retry(scope: RequestScope, task_id: str, body: Retry) -> Submitted:
    """Go on from a failed task's failed steps, as a new task. A retry that has not failed is not made again."""
    failed = await _admitted(scope, task_id)
    if failed.ended_at is None or failed.state is TaskState.SUCCEEDED:  # A refusal would use up the retry's id.
        raise HttpError(409, "not_failed", f"Task {task_id!r} has not failed, so it cannot be retried.")
    return await _retry(scope, failed, body.replan, scope.actor(body.by))


@routes.add("POST", "/bulk/retry", "operate")
async def retry_all(scope: RequestScope, body: BulkRetry) -> Retried:
    """Retry every failed task that matches, and has not been retried yet."""
    body.check()  # Even a bound token must say what it means by "all".
    by = scope.actor(body.by)
    failed = await scope.transport.lookup.retryable(replace(body, tenant=scope.tenant(body.tenant)))
    keyed = [] if body.dry_run else [(task, task.key) for task in failed]
    retries = await in_key_order(lambda task: _retry(scope, task, body.replan, by), keyed)
    return Retried([scope.shown(task.id) for task in failed], [retry.task_id for retry in retries])


@routes.add("GET", "/tasks", "view")
async def list_tasks(
    scope: RequestScope,
    state: Annotated[list[TaskState] | None, Query(max_length=len(TaskState))] = None,
    tenant: str | None = None,
    playbook: str | None = None,
    label: Annotated[list[str] | None, Query(max_length=32, description="key=value")] = None,
    search: Annotated[str, Query(max_length=200)] = "",
    limit: Annotated[int, Query(ge=1, le=1_000)] = 50,
    after: Annotated[str | None, Query(description="The last id of the page before.")] = None,
) -> list[Summary]:
    """Admitted tasks, newest first. A page shorter than `limit` is the last."""
    wanted = TaskFilter(state or (), scope.tenant(tenant), playbook, label or (), tuple(set(search.split())))
    last = None if after is None else await _admitted(scope, after)
    page = await scope.tasks.page(wanted, limit, last, scope.open_tasks)
    return [replace(task, id=scope.shown(task.id)) for task in page]


@routes.add("GET", "/activity", "view")
async def activity(
    scope: RequestScope, tenant: str | None = None, seconds: Annotated[int, Query(ge=60, le=31 * 86_400)] = 3_600
) -> Activity:
    """Throughput, open tasks and latency over the last `seconds`, in 60 intervals."""
    return await activity_of(scope.tasks, scope.open_tasks, scope.tenant(tenant), seconds)


@routes.add("POST", "/route", "view")
async def route(scope: RequestScope, body: Text) -> Route:
    """A dry run: the playbook that this text would get."""
    return await scope.transport.route(body.text)


async def _admitted(scope: RequestScope, task_id: str) -> Summary:
    if summary := (await scope.locate(task_id, unread_too=False)).summary:
        return summary
    raise TaskNotFound(f"There is no admitted task {task_id!r}.")


async def _retry(scope: RequestScope, failed: Summary, replan: bool, by: str) -> Submitted:
    id, request = await scope.transport.lookup.next_retry(failed, replan)
    return await _publish(scope, Located(id, await scope.tasks.summary(id)), request, failed.priority, by)


async def _publish(scope: RequestScope, task: Located, request: Request, priority: int, by: str) -> Submitted:
    request.check()
    shown, fingerprint = scope.shown(task.id), request.fingerprint()
    if task.summary and task.summary.fingerprint != fingerprint:
        reason = f"The id {shown!r} belongs to a task with other content, which is untouched. Use a new id."
        raise HttpError(409, "duplicate_id", reason)
    await scope.transport.submit(task.id, request.to_wire(), priority, by=by)
    # A recent time in the receipt lets later calls skip the search of the bus. It is left out if the id lacks the
    # token's tenant prefix, because only that search can find such a task while it is unread.
    return Submitted(shown, f"{fingerprint}-{int(clock.now())}" if scope.is_own(task.id) else fingerprint)
