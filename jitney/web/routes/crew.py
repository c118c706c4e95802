"""The caller, and what concerns the whole crew: its workers, degradation and dead letters."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Query
from msgspec.structs import replace

from jitney.client.dead_letters import DeadLetters
from jitney.client.http.bodies import NewLevel, Resend, Session
from jitney.client.transport import DeadLetter, WorkerInfo
from jitney.web.access import Refusal
from jitney.web.routing import Routes
from jitney.web.visit import Visit
from jitney_core.degradation import Degradation
from jitney_core.errors import JitneyError, shorten

routes = Routes()


@routes.add("GET", "/session", "view")
async def session(visit: Visit) -> Session:
    """The name, role and tenant of the token."""
    identity = visit.identity
    return Session(identity.name, identity.role, identity.tenant, visit.crew.settings.namespace)


@routes.add("GET", "/workers", "view", crew_wide=True)
async def list_workers(visit: Visit) -> list[WorkerInfo]:
    """The workers whose lease has not run out, with their agents and load."""
    return await visit.crew.transport.workers()


@routes.add("GET", "/degradation", "view")
async def degradation(visit: Visit) -> Degradation:
    """The level of degradation that holds, from 0 to 3, and its causes."""
    return await visit.crew.transport.degradation()


@routes.add("POST", "/degradation", "operate", crew_wide=True)
async def set_degradation(visit: Visit, body: NewLevel) -> None:
    """Hold the crew at one level, or hand the choice back to the supervisors."""
    by = visit.identity.name or shorten(body.by, 200)
    await visit.crew.transport.set_degradation(body.level, shorten(body.reason), by)


@routes.add("GET", "/dead-letters", "view", crew_wide=True)
async def list_dead_letters(
    visit: Visit, limit: Annotated[int, Query(ge=1, le=1_000)] = 50, after: str | None = None
) -> list[DeadLetter]:
    """Records that a supervisor refused, newest first."""
    with _letters(visit) as letters:
        return [_shown(visit, letter) for letter in await letters.list(limit=limit, after=after)]


@routes.add("GET", "/dead-letters/{letter_id}", "view", crew_wide=True)
async def dead_letter(visit: Visit, letter_id: str) -> DeadLetter:
    """One refused record."""
    with _letters(visit) as letters:
        return _shown(visit, await letters.get(letter_id))


@routes.add("POST", "/dead-letters/{letter_id}/resend", "operate", crew_wide=True)
async def resend(visit: Visit, letter_id: str, body: Resend) -> None:
    """Publish the record on its topic again: as it was, or under another `task_id`."""
    with _letters(visit) as letters:
        await letters.resend(letter_id, task_id=body.task_id)


def _shown(visit: Visit, letter: DeadLetter) -> DeadLetter:
    """Raw bytes cannot be redacted, so they are for operators alone."""
    return letter if visit.identity.role == "operate" or not letter.value else replace(letter, value=b"", cut=True)


@contextmanager
def _letters(visit: Visit) -> Iterator[DeadLetters]:
    try:
        yield DeadLetters(visit.crew.transport)
    except JitneyError as error:
        if type(error) is JitneyError:  # The letter, or the record behind it, is no longer kept.
            raise Refusal(404, "unknown_letter", str(error)) from None
        raise
