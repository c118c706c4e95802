"""Which task a call gets, and what becomes of the task when the call is cancelled.

MCP has no idempotency key. A client that times out cancels its request, just as its user's stop button does, and then
sends the same arguments under a new request id. So a call is known by its token and its content, and these rules hold:

1. A call joins the open task of an identical one, and gets an outcome that no such call has been given yet.
2. An outcome may have been lost on its way, so what has just written is not started afresh unless the caller names the
   earlier task. If that task failed, the call goes on from its failed step.
3. When the last call that waits for a task is cancelled, and nobody has its handle, the task is paused, so that it
   starts no more writes. A retry resumes it. If none comes in time, it is cancelled.
"""

import asyncio
import hashlib
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from msgspec.structs import replace

from jitney.client.arguments import encode_signal
from jitney.client.http.bodies import Retry, Submission
from jitney.client.transport import Event
from jitney.web.access import HttpError
from jitney.web.mcp.records import CallRecord, CallRecords
from jitney.web.routes import tasks as routes
from jitney.web.scope import RequestScope
from jitney_core import values
from jitney_core.errors import TaskNotFound
from jitney_core.process import clock
from jitney_core.process.background import wait_for_event
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.tasks.events import Admitted, CallAllowed, Paused, Resumed
from jitney_core.tasks.reviews import MODEL_CALLER
from jitney_core.tasks.status import Summary, TaskState
from jitney_core.values import Json

CALL_LABEL = "mcp_call"
GRACE_SECONDS = 10.0
RECENT_SECONDS = 900.0
_TOLD = ("nothing", "handle", "outcome")
_PAUSE_REASON = "The MCP call was cancelled. The task is cancelled too, unless the call is made again soon."

Way = Literal["start", "join", "go_on", "already_done"]


@dataclass(frozen=True)
class Call:
    digest: str
    record: CallRecord
    way: Way


def way_for(record: CallRecord, task: Summary | None, *, wrote: bool, asked_again: bool, now: float) -> Way:
    """What to do with a call that is identical to an earlier one. `task` is None if it has not been admitted."""
    if task is None:
        return "start" if record.told == "outcome" else "join"
    if task.ended_at is None:
        return "join"
    if asked_again or task.state is TaskState.ERASED:
        return "start"
    if record.withdrawn_at is not None and task.state is TaskState.CANCELLED:
        return "go_on" if wrote else "start"
    is_recent = now - task.ended_at < RECENT_SECONDS
    if record.told != "outcome" and (wrote or is_recent):
        return "join"
    if wrote and is_recent:
        return "already_done" if task.state is TaskState.SUCCEEDED else "go_on"
    return "start"


def has_written(journal: list[Event]) -> bool:
    """A retry may have inherited its writes, which are then in an earlier journal."""
    return any(
        (event.kind == CallAllowed.kind and (event.data.get("write") or event.data.get("idempotent")))
        or (event.kind == Admitted.kind and event.data["request"].get("retry_of"))
        for event in journal
    )


class Calls:
    def __init__(self, scope: RequestScope) -> None:
        self._scope = scope
        self._records = CallRecords(scope.transport.lookup)

    async def begin(self, asked: Submission, meaning: Json, again_after: str, traceparent: str) -> Call:
        """Once this returns, the call's task is on the bus. `meaning` stands for its parameters in comparisons."""
        scope, token = self._scope, self._scope.identity
        content = (token.name, token.tenant, asked.playbook, meaning, asked.text, asked.files)
        digest = hashlib.blake2b(values.canonical(content), digest_size=16).hexdigest()
        while True:
            old = await self._records.get(digest)
            task = await scope.tasks.summary(old.task_id) if old else None
            way = await self._way(old, task, again_after) if old else "start"
            new = await self._next_record(old, way)
            if await self._records.swap(digest, old, new):
                break
        call = Call(digest, new, way)
        try:
            # The call that made the record may have died before it submitted. A second submission changes nothing.
            if way == "start" or (task is None and not _is_retry(new.task_id)):
                labels = asked.labels | {MODEL_CALLER: token.name, CALL_LABEL: digest}
                submission = replace(asked, task_id=scope.shown(new.task_id), labels=labels)
                with suppress(HttpError):  # The first has just been admitted, with its arguments spelt another way.
                    await routes.submit(scope, submission, traceparent)
            if way == "join" and old and await self._is_withdrawn(old, task):
                await self._signal("resume", new.task_id, "The MCP call was made again.")
        except Exception:
            await self.end(call, "nothing")
            raise
        return call

    async def end(self, call: Call, told: Literal["nothing", "handle", "outcome"]) -> None:
        def left(record: CallRecord) -> CallRecord:
            return replace(record, waiting=record.waiting - 1, told=max(record.told, told, key=_TOLD.index))

        await self._records.update(call.digest, call.record.task_id, left)

    async def patience_seconds(self, digest: str) -> float | None:
        return record.patience_seconds if (record := await self._records.get(digest)) else None

    async def note_outcome_given(self, digest: str, task_id: str) -> None:
        await self._records.update(digest, task_id, lambda record: replace(record, told="outcome"))

    async def withdraw(self, call: Call, waited_seconds: float, stopping: asyncio.Event) -> None:
        """The call has been cancelled. A process that is `stopping` cannot wait for a retry."""
        task_id = call.record.task_id
        task = await self._scope.tasks.summary(task_id)
        # A pause by somebody else must not be lifted by this call's retry.
        may_pause = not task or (task.ended_at is None and await self._why_paused(task_id) in (None, _PAUSE_REASON))

        def left(record: CallRecord) -> CallRecord:
            is_unwanted = may_pause and record.waiting == 1 and record.told == "nothing"
            at = clock.now() if is_unwanted else None
            return replace(record, waiting=record.waiting - 1, withdrawn_at=at, patience_seconds=waited_seconds)

        changed = await self._records.update(call.digest, task_id, left)
        if not changed or (withdrawn := changed[1]).withdrawn_at is None:
            return
        await self._signal("pause", task_id, _PAUSE_REASON)
        if (record := await self._records.get(call.digest)) and record.withdrawn_at is None:
            await self._signal("resume", task_id, "The MCP call was made again.")  # Its own resume may have come first.
            return
        await wait_for_event(stopping, GRACE_SECONDS)
        record = await retry_until_reachable(partial(self._records.get, call.digest))
        if record and record.withdrawn_at == withdrawn.withdrawn_at:
            await self._signal("cancel", task_id, "The MCP call was cancelled, and was not made again.")

    async def _way(self, record: CallRecord, task: Summary | None, again_after: str) -> Way:
        if task is None and _is_retry(record.task_id):
            try:
                await self._scope.transport.lookup.find(record.task_id)
            except TaskNotFound:  # A retry is on the bus before its record is written, so this one has expired.
                return "start"
        wrote = bool(task and task.ended_at is not None and has_written(await self._scope.transport.journal(task.id)))
        asked_again = again_after == self._scope.shown(record.task_id)
        return way_for(record, task, wrote=wrote, asked_again=asked_again, now=clock.now())

    async def _next_record(self, old: CallRecord | None, way: Way) -> CallRecord:
        if old and way in ("join", "already_done"):
            return replace(old, waiting=old.waiting + 1, withdrawn_at=None)
        task_id = f"mcp-{uuid.uuid4().hex[:20]}"
        if old and way == "go_on":  # A task has only one retry, so calls that race here agree.
            task_id = (await routes.retry(self._scope, self._scope.shown(old.task_id), Retry())).task_id
        task = await self._scope.locate(task_id, unread_too=False)
        patience = old.patience_seconds if old and old.told != "outcome" else None
        return CallRecord(task.id, clock.now(), waiting=1, patience_seconds=patience)

    async def _is_withdrawn(self, record: CallRecord, task: Summary | None) -> bool:
        """The journal counts too, in case an earlier retry changed the record and died before it resumed the task."""
        if task is None:
            return record.withdrawn_at is not None
        if task.ended_at is not None:
            return False
        reason = await self._why_paused(task.id)
        return reason == _PAUSE_REASON or (reason is None and record.withdrawn_at is not None)

    async def _why_paused(self, task_id: str) -> str | None:
        steering = [it for it in await self._scope.transport.journal(task_id) if it.kind in (Paused.kind, Resumed.kind)]
        return steering[-1].data.get("reason", "") if steering and steering[-1].kind == Paused.kind else None

    async def _signal(self, name: str, task_id: str, reason: str) -> None:
        signal = encode_signal(name, {"reason": reason, "undo": True})
        await retry_until_reachable(partial(self._scope.transport.signal, task_id, signal, by=self._scope.actor()))


def _is_retry(task_id: str) -> bool:
    return "." in task_id.rpartition("/")[2]
