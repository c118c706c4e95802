"""The tasks that a command line or a file asks for. All are checked before any is submitted."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from jitney.client import Client, Task
from jitney_core import values
from jitney_core.errors import InputError, shorten
from jitney_core.requests import Request, check_task_id, parse_budget
from jitney_core.rows import Columns, Row, blaming, read_rows
from jitney_core.values import Json

_AT_ONCE = 500
WAYS = ("playbook", "skills", "plan")
_TEXTS = ("text", "playbook", "tenant", "user", "conversation", "zone")
KNOWN = ("id", *_TEXTS, "skills", "plan", "priority", "deadline", "labels", "budget", "parameters")
ALIASES = {"task_id": "id", "task_description": "text", "timeout_sec": "deadline", "params": "parameters"}


@dataclass(frozen=True)
class Submission:
    request: Request
    task_id: str | None = None
    priority: int = 0

    @staticmethod
    def from_flags(
        text: str,
        playbook: str,
        skills: str | None,
        parameters: Iterable[str] | None,
        task_id: str | None = None,
        priority: int = 0,
        deadline: float | None = None,
        labels: Iterable[str] | None = None,
        **who: str | bool,
    ) -> "Submission":
        request = Request(
            text=text,
            playbook=playbook,
            skills=parse_skills(skills),
            parameters=parse_pairs(parameters or (), "parameter"),
            deadline_seconds=deadline,
            labels=parse_pairs(labels or (), "label"),
        )
        return Submission(msgspec.structs.replace(request, **who), task_id, priority)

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
            priority=self.priority,
            deadline=request.deadline_seconds,
            tenant=request.tenant,
            user=request.user,
            conversation=request.conversation,
            zone=request.zone,
            labels=request.labels,
            budget=values.to_json(request.budget),
            confirmed=request.confirmed,
        )


def gather(given: Submission, file: Path | None) -> list[Submission]:
    if file is None:
        given.check()
        return [given]
    if given.request.text or given.task_id is not None:
        raise InputError("--file cannot go with TEXT or --id. Put them in its columns text and id.")
    return read_submissions(file, given)


async def submit_all(client: Client, submissions: Sequence[Submission]) -> AsyncIterator[list[Task]]:
    """In order, and many at a time, since calls that overlap share their writes."""
    for start in range(0, len(submissions), _AT_ONCE):
        yield await asyncio.gather(*(it.submit(client) for it in submissions[start : start + _AT_ONCE]))


def read_submissions(path: Path, defaults: Submission) -> list[Submission]:
    """`defaults` fills in whatever a row leaves out. A row that repeats an earlier one, id and all, counts once."""
    has_way = any(getattr(defaults.request, way) for way in WAYS)
    columns = Columns(KNOWN, needed=() if has_way else ("text", *WAYS), aliases=ALIASES)
    submissions = []
    firsts: dict[str, tuple[int, str]] = {}
    for row in read_rows(path, columns):
        with blaming(row.source, row.line):
            submission = from_row(row, columns, defaults)
            submission.check()
            if (task_id := submission.task_id) is not None:
                fingerprint = submission.request.fingerprint()
                if task_id in firsts:
                    line, first = firsts[task_id]
                    if first != fingerprint:
                        raise InputError(f"The id {task_id!r} is already that of another task, on line {line}.")
                    continue
                firsts[task_id] = row.line, fingerprint
        submissions.append(submission)
    return submissions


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


def from_row(row: Row, columns: Columns, defaults: Submission) -> Submission:
    base = defaults.request
    if any(way in row.cells for way in WAYS):
        base = msgspec.structs.replace(base, playbook="", skills=None, plan=None)
    given = {
        **{name: row.text(name) for name in _TEXTS},
        "skills": parse_skills(row.cells.get("skills")),
        "plan": row.mapping("plan"),
        "deadline_seconds": row.number("deadline"),
        "budget": parse_budget(row.mapping("budget")),
        "labels": base.labels | _labels(row),
        "parameters": base.parameters | row.others(columns) | (row.mapping("parameters") or {}),
    }
    request = msgspec.structs.replace(base, **{name: value for name, value in given.items() if value is not None})
    priority = row.integer("priority")
    return Submission(request, row.text("id"), defaults.priority if priority is None else priority)


def _labels(row: Row) -> dict[str, str]:
    cell = row.cells.get("labels")
    if isinstance(cell, str) and not cell.startswith("{"):
        return parse_pairs((pair.strip() for pair in cell.split(",")), "label")
    return row.mapping("labels") or {}
