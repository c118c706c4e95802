"""A task as a command line or a row of a file asks for it."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from jitney.client import Client, Task
from jitney_core import values
from jitney_core.errors import InputError, shorten
from jitney_core.tasks.requests import Request, check_task_id
from jitney_core.values import Json
from jitney_core.values.file_type import File

_AT_ONCE = 500


@dataclass(frozen=True)
class Submission:
    request: Request
    task_id: str | None = None
    priority: int = 0
    files: tuple[File, ...] = ()
    """Those that the request refers to."""

    def with_files(self, attachments: Iterable[Path], parameters: Mapping[str, str]) -> "Submission":
        attached = [File(path) for path in attachments]
        named = {name: File(Path(path).expanduser()) for name, path in parameters.items()}
        request = msgspec.structs.replace(
            self.request,
            files=[file.reference() for file in attached],
            parameters=self.request.parameters | {name: file.reference() for name, file in named.items()},
        )
        return replace(self, request=request, files=(*attached, *named.values()))

    def check(self) -> None:
        self.request.check()
        values.encode(self.request)  # Which measures its size and nesting, and refuses what is not Unicode.
        if self.task_id is not None:
            check_task_id(self.task_id)

    async def submit(self, client: Client) -> Task:
        request = self.request
        return await client.submit(
            request.text,
            task_id=self.task_id,
            playbook=request.playbook,
            skills=request.skills,
            plan=request.plan,
            parameters=request.parameters,
            files=[File.from_reference(reference) for reference in request.files],
            priority=self.priority,
            deadline=request.deadline_seconds,
            tenant=request.tenant,
            user=request.user,
            conversation=request.conversation,
            in_reply_to=request.in_reply_to,
            zone=request.zone,
            labels=request.labels,
            budget=values.to_json(request.budget),
            confirmed=request.confirmed,
            key=request.key,
            on_busy=request.on_busy,
            start_at=request.start_at,
        )


def request_from_flags(text: str, playbook: str, skills: str | None, parameters: Iterable[str] | None) -> Request:
    return Request(
        text=text, playbook=playbook, skills=parse_skills(skills), parameters=parse_pairs(parameters or (), "parameter")
    )


async def submit_all(client: Client, submissions: Sequence[Submission]) -> AsyncIterator[list[Task]]:
    """In order, and many at a time, since calls that overlap share their writes."""
    owned = {(file, it.request.tenant, it.request.user): None for it in submissions for file in it.files}
    for file, tenant, user in owned:
        await client.files.upload(file, tenant=tenant, user=user)
    for start in range(0, len(submissions), _AT_ONCE):
        yield await asyncio.gather(*(it.submit(client) for it in submissions[start : start + _AT_ONCE]))


def parse_pairs(pairs: Iterable[str], what: str) -> dict[str, str]:
    parsed = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (equals and key.strip()):
            raise InputError(f"The {what} {shorten(pair, 80)!r} must be written as name=value.")
        parsed[key.strip()] = value
    return parsed


def parse_skills(skills: Json) -> Json:
    """A name, names with commas between, or the JSON form that a plan's steps take."""
    if not isinstance(skills, str):
        return skills
    if skills.lstrip().startswith(("{", "[")):
        return values.decode(skills)
    names = [name.strip() for name in skills.split(",") if name.strip()]
    return names[0] if len(names) == 1 else names or None
