"""The caller, and what concerns the whole crew: its workers, degradation and dead letters."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Query
from msgspec.structs import replace

from jitney.client.dead_letters import DeadLetters
from jitney.client.http.bodies import NewLevel, Resend, Session
from jitney.client.transport import Absence, DeadLetter, WorkerInfo
from jitney.web.access import HttpError
from jitney.web.endpoints import Endpoints
from jitney.web.scope import RequestScope
from jitney_core.crew.degradation import Degradation
from jitney_core.errors import JitneyError, shorten
from jitney_core.tasks.requests import check_name, check_task_id

routes = Endpoints()

_WITHHELD = "The reason may quote the record, so both are shown to operators only."


@routes.add("GET", "/session", "view")
async def session(scope: RequestScope) -> Session:
    """The name, role and tenant of the token."""
    identity = scope.identity
    return Session(identity.name, identity.role, identity.tenant, scope.settings.namespace, scope.actor())


@routes.add("GET", "/workers", "view", crew_wide=True)
async def list_workers(scope: RequestScope) -> list[WorkerInfo]:
    """The workers whose lease has not run out, with their agents and load."""
    return await scope.transport.workers()


@routes.add("GET", "/absent-roles", "view")
async def absent_roles(scope: RequestScope) -> list[Absence]:
    """The roles of which no process holds a lease."""
    return await scope.transport.absent_roles()


@routes.add("GET", "/degradation", "view")
async def degradation(scope: RequestScope) -> Degradation:
    """The level of degradation that holds, from 0 to 3, and its causes. A tenant's token gets the level alone."""
    found = await scope.transport.degradation()
    return found if scope.identity.tenant is None else Degradation(found.level)


@routes.add("POST", "/degradation", "operate", crew_wide=True)
async def set_degradation(scope: RequestScope, body: NewLevel) -> None:
    """Hold the crew at one level, or hand the choice back to the supervisors."""
    await scope.transport.set_degradation(body.level, shorten(body.reason), scope.actor(body.by))


@routes.add("GET", "/dead-letters", "view", crew_wide=True)
async def list_dead_letters(
    scope: RequestScope, limit: Annotated[int, Query(ge=1, le=1_000)] = 50, after: str | None = None
) -> list[DeadLetter]:
    """Records that a supervisor refused, newest first."""
    with _dead_letters(scope) as letters:
        return [_shown(scope, letter) for letter in await letters.list(limit=limit, after=after)]


@routes.add("GET", "/dead-letters/{letter_id}", "view", crew_wide=True)
async def dead_letter(scope: RequestScope, letter_id: str) -> DeadLetter:
    """One refused record."""
    with _dead_letters(scope) as letters:
        return _shown(scope, await letters.get(letter_id))


@routes.add("POST", "/dead-letters/{letter_id}/resend", "operate", crew_wide=True)
async def resend(scope: RequestScope, letter_id: str, body: Resend) -> None:
    """Publish the record on its topic again: as it was, or under another `task_id`."""
    check_name("dead letter's id", letter_id)
    if body.task_id is not None:
        check_task_id(body.task_id)
    with _dead_letters(scope):
        await scope.transport.resend(letter_id, body.task_id, by=scope.actor(body.by))


def _shown(scope: RequestScope, letter: DeadLetter) -> DeadLetter:
    """Raw bytes cannot be redacted, nor can a reason that quotes them, so both are for operators alone."""
    if scope.identity.role == "operate":
        return letter
    return replace(letter, reason=_WITHHELD, key=None, value=b"", cut=True, message=None)


@contextmanager
def _dead_letters(scope: RequestScope) -> Iterator[DeadLetters]:
    try:
        yield DeadLetters(scope.transport)
    except JitneyError as error:
        if type(error) is JitneyError:  # The letter, or the record behind it, is no longer kept.
            raise HttpError(404, "unknown_letter", str(error)) from None
        raise
