"""The crew as one request may see it. Routes find a task only through `RequestScope`, which keeps tenants apart.

A token that is tied to tenant `acme` calls a task `t1`, and the crew stores that task as `@acme/t1`. The token also
reaches those of its tenant's tasks that were submitted another way, by their own ids. It is told that every other task
does not exist, and may use that task's id.
"""

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from jitney.client.arguments import login_name
from jitney.client.direct import DirectTransport
from jitney.web.access import HttpError, Identity
from jitney_core import limits
from jitney_core.errors import InputError, TaskNotFound
from jitney_core.settings import Settings
from jitney_core.tasks.repository.index import OpenTasks
from jitney_core.tasks.requests import check_name, check_task_id
from jitney_core.tasks.reviews import MODEL_CALLER
from jitney_core.tasks.status import Summary


@dataclass(frozen=True)
class Located:
    id: str
    """As the crew knows it."""
    summary: Summary | None
    """None if no such task has been admitted."""


class RequestScope:
    def __init__(
        self, settings: Settings, transport: DirectTransport, open_tasks: OpenTasks, identity: Identity
    ) -> None:
        self.settings = settings
        self.transport = transport
        self.tasks = transport.lookup.tasks
        self.open_tasks = open_tasks
        self.identity = identity
        self._prefix = "" if identity.tenant is None else f"@{quote(identity.tenant, safe='')}/"

    def tenant(self, named: str | None) -> str | None:
        """The tenant that a request is about. A bound token need not name its own, and may not name another."""
        own = self.identity.tenant
        if own is not None and named not in (None, "", own):
            raise HttpError(403, "wrong_tenant", f"Token {self.identity.name!r} is tied to tenant {own!r}.")
        return named if own is None else own

    def actor(self, claimed: str = "") -> str:
        """The name to record. Without tokens only this machine is served, so its user's login is the last resort."""
        check_name("name in `by`", claimed)
        return self.identity.name or claimed.strip() or login_name()

    def sees(self, tenant: str) -> bool:
        return self.identity.tenant in (None, tenant)

    def check_tenant(self, id: str, tenant: str) -> None:
        if not self.sees(tenant):
            raise TaskNotFound(f"There is no task {self.shown(id)!r}: it was never submitted here, or it has expired.")

    async def check_again(self, task: Located) -> None:
        """An id that was free when it was located may since have been given to another tenant's task."""
        if self._prefix and not task.summary and (summary := await self.tasks.summary(task.id)):
            self.check_tenant(task.id, summary.tenant)

    def check_may_answer(self, task: Summary | None) -> None:
        """Every protocol asks this, since a model that has a token for one of them may have it for all."""
        if (token := self.identity.name) and task and task.labels.get(MODEL_CALLER) == token:
            reason = f"A model started this task with token {token!r}, so a person must answer with another token."
            raise HttpError(403, "forbidden", reason)

    def is_own(self, task_id: str) -> bool:
        return task_id.startswith(self._prefix)

    def shown(self, task_id: str) -> str:
        return task_id.removeprefix(self._prefix)

    async def locate(self, task_id: str, *, unread_too: bool = True) -> Located:
        """`unread_too` also finds a task from upstream that is still on the bus, which takes a search."""
        check_task_id(task_id)
        tasks, own_id = self.tasks, self._prefix + task_id
        if summary := await tasks.summary(own_id):
            self.check_tenant(own_id, summary.tenant)
            return Located(own_id, summary)
        if self._prefix:
            summary = await tasks.summary(task_id)
            if summary and self.sees(summary.tenant):
                return Located(task_id, summary)
            if unread_too and not summary and await self._is_queued_for_tenant(task_id):
                return Located(task_id, None)
            if len(own_id) > limits.NAME_CHARACTERS:
                room = limits.NAME_CHARACTERS - len(self._prefix)
                raise InputError(f"The task_id is {len(task_id)} characters long, and this token's limit is {room}.")
        return Located(own_id, None)

    async def _is_queued_for_tenant(self, task_id: str) -> bool:
        with suppress(TaskNotFound):
            return self.sees((await self.transport.status(task_id)).tenant)
        return False
