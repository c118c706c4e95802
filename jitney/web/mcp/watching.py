"""Waiting for a task, and telling a model where it stands.

Everything here comes from the journal and the stream, in which secrets are redacted.
"""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress

from mcp.types import CallToolResult, ContentBlock, TextContent

from jitney.client.files import fill_files, owner_in
from jitney.client.task import Task
from jitney.client.transport import Ticket
from jitney.web.mcp import files
from jitney.web.mcp.tools import FOLLOW
from jitney.web.routes import watching as routes
from jitney.web.scope import RequestScope
from jitney_core import values
from jitney_core.errors import InputError, shorten
from jitney_core.process import clock
from jitney_core.process.background import stop_tasks
from jitney_core.tasks import events
from jitney_core.tasks.status import TaskState
from jitney_core.values import Json
from jitney_core.values.file_type import File, referenced_in

Progress = Callable[[float, None, str], Awaitable[None]]
_Say = Callable[[str], Awaitable[None]]

_MESSAGE_CHARACTERS = 500
_INLINE_FILES = 4
_STEP_NEWS = {events.StepAssigned.kind: "started", events.StepSucceeded.kind: "done", events.StepFailed.kind: "failed"}


class Watched:
    """A task that the request has been found to have the right to see."""

    def __init__(self, scope: RequestScope, task_id: str) -> None:
        self._scope = scope
        self.task = Task(scope.transport, Ticket(task_id, submitted_at=clock.now()))
        self.handle = scope.shown(task_id)

    async def wait(self, seconds: float, progress: Progress | None, *, until_review: bool) -> None:
        count = itertools.count(1)  # How much is left is not known, and MCP asks only that the number rises.
        in_order = asyncio.Lock()

        async def say(message: str) -> None:
            if progress:
                async with in_order:
                    await progress(next(count), None, message)

        streaming = [asyncio.create_task(self._relay_stream(say))] if progress else []
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds), aclosing(self.task.events()) as journal:
                    await say(f"Task {self.handle}")
                    async for event in journal:
                        if news := _STEP_NEWS.get(event.kind):
                            await say(f"{event.data['step']}: {news}")
                        elif until_review and event.kind == events.ReviewOpened.kind and await self._reviews():
                            return
                    await asyncio.gather(*streaming)
        finally:
            await stop_tasks(*streaming)

    async def report(self, note: str = "", *, refused: bool = False) -> tuple[CallToolResult, bool]:
        """The result for a model, and whether it is the task's outcome."""
        status = await routes.status(self._scope, self.handle)
        report: dict[str, Json] = {"task_id": self.handle, "state": status.state.value}
        blocks: list[ContentBlock] = []
        if status.state is TaskState.SUCCEEDED:
            journal = await self.task.journal()
            report["result"] = routes.redacted_value(journal)
            found = referenced_in(report["result"])
            inline = [file for file in found if files.suits_a_model(file)][:_INLINE_FILES]
            await fill_files(self._scope.transport, inline, *owner_in(journal))
            blocks = [files.block_of(self.handle, file) for file in found]
        elif status.state.final:
            report["error"] = {"code": status.code, "message": status.reason}
        else:
            advice = f"The task goes on. Do not make the call again: use {FOLLOW.name} with this task_id."
            if reviews := await self._reviews():
                report["reviews"] = reviews
                advice = f"It waits for a person, and you cannot answer for them. Tell the user. {advice}"
            report |= {"reason": status.reason} if status.reason else {}
            note = f"{note} {advice}".strip()
        report |= {"note": note} if note else {}
        text = TextContent(text=values.encode(report).decode())
        result = CallToolResult(
            content=[text, *blocks], structured_content=report, is_error=refused or "error" in report
        )
        return result, status.state.final

    async def file(self, file_id: str) -> File:
        journal = await self.task.journal()
        for file in referenced_in(routes.redacted_value(journal)):
            if file.id == file_id:
                file.fill(await self._scope.transport.download(file, *owner_in(journal)))
                return file
        raise InputError(f"The result of task {self.handle!r} has no file {shorten(file_id, 80)!r}.")

    async def _reviews(self) -> list[Json]:
        reviews = await self._scope.transport.reviews(self.task.id)
        return [{"id": it.id, "kind": it.question.kind, "text": it.question.text} for it in reviews]

    async def _relay_stream(self, say: _Say) -> None:
        texts: defaultdict[str, str] = defaultdict(str)
        async with aclosing(self.task.stream()) as chunks:
            async for chunk in chunks:
                match chunk.kind:
                    case "reset":
                        texts.pop(chunk.step, None)
                    case "text":  # A client shows only the latest message, so each holds the end of the text so far.
                        texts[chunk.step] = (texts[chunk.step] + chunk.data)[-_MESSAGE_CHARACTERS:]
                        await say(f"{chunk.step}: {texts[chunk.step]}")
                    case "value":
                        await say(f"{chunk.step}: {shorten(values.encode(chunk.data).decode(), _MESSAGE_CHARACTERS)}")
                    case "tool":
                        await say(f"{chunk.step}: {chunk.data['name']} {chunk.data['state']}")
