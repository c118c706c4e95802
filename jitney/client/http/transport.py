"""Each call is a request to the HTTP API. Waits and streams are retried for as long as the server is unreachable."""

import asyncio
import random
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx2
import msgspec

from jitney.client.arguments import decode_signal, login_name
from jitney.client.direct.abort import AbortSignal
from jitney.client.http import bodies
from jitney.client.transport import ENDINGS, ChatReply, Chunk, DeadLetter, Event, Failures, Ticket, WorkerInfo
from jitney.signals import Decision, SignalOutcome
from jitney_core import values
from jitney_core.crew.degradation import Degradation
from jitney_core.crew.erasures import Erasure, Subject
from jitney_core.errors import (
    InputError,
    JitneyError,
    ServiceError,
    SettingsError,
    TaskError,
    TaskNotFound,
    Unreachable,
    without_password,
)
from jitney_core.services.operations import Caller, Operation, Reply, Request, decoder_of
from jitney_core.services.tools import HEALTH, ToolCall
from jitney_core.tasks import requests
from jitney_core.tasks.repository import TaskFilter
from jitney_core.tasks.reviews import Answer, OpenReview
from jitney_core.tasks.schedules import ScheduleStatus
from jitney_core.tasks.status import Status, Summary, TaskState
from jitney_core.values import Json
from jitney_core.values.file_type import File
from jitney_core.wire import ControlSignal, TaskRequest
from jitney_supervisor.routing.route import Route

T = TypeVar("T")
Listed = TypeVar("Listed", Summary, DeadLetter)

_WAIT_SECONDS = 25
_SILENCE_SECONDS = 60.0
_RECONNECT_SECONDS = 0.5
_LONGEST_PAGE = 1_000
_REFUSALS = {"bad_input": InputError, "too_large": InputError, "unknown_task": TaskNotFound, "unreachable": Unreachable}


class HttpTransport:
    def __init__(self, url: str, token: str | None) -> None:
        self._url = without_password(url)
        if not url.startswith(("http://", "https://")):
            raise SettingsError(f"The url {self._url!r} cannot be used. Write it like http://127.0.0.1:5486.")
        if token and not (token.strip().isascii() and token.strip().isprintable()):
            raise SettingsError("The token holds a character that no token has. Copy it again.")
        self._http = httpx2.AsyncClient(
            base_url=url.rstrip("/") + bodies.PREFIX,
            headers={"content-type": "application/json"}
            | ({"authorization": f"Bearer {token.strip()}"} if token else {}),
            timeout=httpx2.Timeout(_SILENCE_SECONDS, connect=10),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),  # Each wait holds one.
        )
        self._abort_signal = AbortSignal()
        self._by = "" if token else login_name()  # A server with tokens records the token's name.

    async def __aenter__(self) -> Self:
        try:
            await self._get("/session", bodies.Session)  # So that a wrong address or token shows at once.
        except BaseException:
            await self._http.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._abort_signal.abort("The client has been closed. Use it inside its `async with` block.")
        await self._http.aclose()

    async def submit(self, task_id: str, request: TaskRequest, priority: int) -> str | None:
        asked = requests.Request.from_wire(request)
        shared = {name: getattr(asked, name) for name in bodies.Submission.__struct_fields__ if hasattr(asked, name)}
        body = bodies.Submission(task_id=task_id, priority=priority, **shared)
        try:
            return (await self._post("/tasks", body, bodies.Submitted)).receipt
        except ServiceError as error:
            if error.code != "duplicate_id":
                raise
        return None  # As on the bus, it is `result` that raises.

    async def upload(self, file: File, tenant: str, user: str) -> None:
        query, headers = {"name": file.name, "tenant": tenant, "user": user}, {"content-type": file.media_type}
        await self._exchange(
            self._http.build_request("POST", "/files", params=query, headers=headers, content=file.data), dict
        )

    async def download(self, file: File, tenant: str, user: str) -> bytes:
        query = {"name": file.name, "tenant": tenant, "user": user}
        async with self._reaching():
            response = await self._send(
                self._http.build_request("GET", f"/files/{file.id}", params=query), stream=False
            )
        return response.content

    async def retry(self, task_id: str, replan: bool) -> Ticket:
        submitted = await self._post(_task_path(task_id, "/retry"), bodies.Retry(replan, by=self._by), bodies.Submitted)
        return Ticket(submitted.task_id, submitted.receipt)

    async def retryable(self, wanted: Failures) -> list[str]:
        body = bodies.BulkRetry(**msgspec.structs.asdict(wanted), dry_run=True)
        return (await self._post("/bulk/retry", body, bodies.Retried)).failed

    async def result(self, ticket: Ticket) -> Json:
        path = _task_path(ticket.task_id, "/result")
        while True:
            try:
                outcome = await self._get(path, bodies.Outcome, wait=_WAIT_SECONDS, receipt=ticket.fingerprint)
            except Unreachable:
                await _back_off(_RECONNECT_SECONDS)
                continue
            if outcome.state is TaskState.SUCCEEDED:
                return outcome.value
            if outcome.state:
                raise _error_of(outcome)

    async def reply(self, ticket: Ticket) -> ChatReply:
        path = _task_path(ticket.task_id, "/reply")
        while True:
            try:
                replied = await self._get(path, bodies.Replied, wait=_WAIT_SECONDS, receipt=ticket.fingerprint)
            except Unreachable:
                await _back_off(_RECONNECT_SECONDS)
                continue
            if replied.failure:
                raise _error_of(replied.failure)
            if replied.reply:
                return replied.reply

    async def status(self, task_id: str) -> Status:
        return await self._get(_task_path(task_id), Status)

    def events(self, ticket: Ticket, after: int) -> AsyncGenerator[Event, None]:
        return self._follow(ticket, "/events", Event, after)

    async def stream(self, ticket: Ticket) -> AsyncGenerator[Chunk, None]:
        told: set[str] = set()  # A new connection tells of the open reviews again.
        async with aclosing(self._follow(ticket, "/stream", Chunk, 0)) as chunks:
            async for chunk in chunks:
                if chunk.kind == "review":
                    if chunk.data["id"] in told:
                        continue
                    told.add(chunk.data["id"])
                yield chunk

    async def journal(self, task_id: str) -> list[Event]:
        return await self._get(_task_path(task_id, "/journal"), list[Event])

    async def signal(self, task_id: str, signal: ControlSignal) -> SignalOutcome:
        name, body = decode_signal(signal, self._by)
        return (await self._post(_task_path(task_id, f"/{name}"), body, bodies.Signalled)).outcome

    async def signal_all(self, signal: ControlSignal) -> int:
        selector = signal.selector
        tenant = selector.tenant if selector.HasField("tenant") else None
        body = {
            "tenant": tenant,
            "playbook": selector.playbook,
            "labels": dict(selector.labels),
            "reason": signal.reason,
            "by": self._by,
        }
        if signal.type == ControlSignal.CANCEL:
            return (await self._post("/bulk/cancel", body | {"undo": signal.undo}, bodies.Matched)).matched
        return (await self._post("/bulk/priority", body | {"priority": signal.new_priority}, bodies.Matched)).matched

    async def tasks(self, wanted: TaskFilter, limit: int, after: str | None) -> list[Summary]:
        query = {"state": wanted.states, "label": wanted.labels, "search": " ".join(wanted.words) or None}
        return await self._pages(
            "/tasks", list[Summary], limit, after, tenant=wanted.tenant, playbook=wanted.playbook, **query
        )

    async def workers(self) -> list[WorkerInfo]:
        return await self._get("/workers", list[WorkerInfo])

    async def reviews(self, task_id: str | None) -> list[OpenReview]:
        return await self._get("/reviews", list[OpenReview], task_id=task_id)

    async def answer(self, task_id: str, review_id: str, answer: Answer) -> SignalOutcome:
        answer = msgspec.structs.replace(answer, by=answer.by or self._by)
        return (await self._post(_task_path(task_id, f"/reviews/{review_id}"), answer, bodies.Signalled)).outcome

    async def dead_letters(self, limit: int, after: str | None) -> list[DeadLetter]:
        return await self._pages("/dead-letters", list[DeadLetter], limit, after)

    async def dead_letter(self, id: str) -> DeadLetter:
        return await self._get(f"/dead-letters/{_segment(id)}", DeadLetter)

    async def resend(self, id: str, task_id: str | None) -> None:
        await self._post(f"/dead-letters/{_segment(id)}/resend", bodies.Resend(task_id, by=self._by), type(None))

    async def schedules(self) -> list[ScheduleStatus]:
        return await self._get("/schedules", list[ScheduleStatus])

    async def pause_schedule(self, name: str, *, paused: bool) -> SignalOutcome:
        path = f"/schedules/{_segment(name)}/{'pause' if paused else 'resume'}"
        return (await self._post(path, Decision(by=self._by), bodies.Signalled)).outcome

    async def trigger_schedule(self, name: str) -> Ticket:
        submitted = await self._post(f"/schedules/{_segment(name)}/trigger", Decision(by=self._by), bodies.Submitted)
        return Ticket(submitted.task_id, submitted.receipt)

    async def degradation(self) -> Degradation:
        return await self._get("/degradation", Degradation)

    async def set_degradation(self, level: int | None, reason: str, by: str) -> None:
        await self._post("/degradation", {"level": level, "reason": reason, "by": by or self._by}, type(None))

    async def erase(self, subject: Subject) -> Erasure:
        return await self._post("/erasures", subject, Erasure)

    async def erasure(self, id: str) -> Erasure:
        return await self._get(f"/erasures/{quote(id, safe='')}", Erasure)

    async def route(self, text: str) -> Route:
        return await self._post("/route", bodies.Text(text), Route)

    async def request(self, operation: Operation[Request, Reply], request: Request, caller: Caller) -> Reply:
        if operation is HEALTH:
            health: Reply = await self._get("/tools", operation.reply)
            return health
        body: object = request
        if isinstance(request, ToolCall):  # Its id and permit are not a caller's to choose.
            body = bodies.Call(request.tool, request.arguments, request.request)
        path = f"/{operation.role}/{operation.name}"
        reply: Reply = await self._post(path, body, operation.reply, tenant=caller.tenant, user=caller.user)
        return reply

    async def _pages(
        self, path: str, kind: type[list[Listed]], limit: int, after: str | None, **query: Any
    ) -> list[Listed]:
        found: list[Listed] = []
        while size := min(limit - len(found), _LONGEST_PAGE):
            page = await self._get(path, kind, limit=size, after=after, **query)
            found += page
            if len(page) < size:
                break
            after = page[-1].id
        return found

    async def _get(self, path: str, kind: type[T], **query: Any) -> T:
        return await self._exchange(self._http.build_request("GET", path, params=_given(query)), kind)

    async def _post(self, path: str, body: object, kind: type[T], **query: Any) -> T:
        # A tool may take any time, and its own timeout is the one that counts.
        timeout = httpx2.Timeout(None, connect=10) if path == "/tools/call" else self._http.timeout
        content = values.encode(body)
        request = self._http.build_request("POST", path, params=_given(query), content=content, timeout=timeout)
        return await self._exchange(request, kind)

    async def _exchange(self, request: httpx2.Request, kind: type[T]) -> T:
        async with self._reaching():
            response = await self._send(request, stream=False)
        try:
            return msgspec.json.decode(response.content, type=kind)
        except msgspec.DecodeError as error:
            raise JitneyError(f"What answered at {self._url} is not Jitney's HTTP API: {error}.") from None

    async def _follow(self, ticket: Ticket, route: str, kind: type[T], after: int) -> AsyncGenerator[T, None]:
        """The data of server-sent events, up to the one named `end`. It reconnects with the id of the last."""
        path = _task_path(ticket.task_id, route)
        while True:
            with suppress(Unreachable):
                async with aclosing(self._lines(path, after=after, receipt=ticket.fingerprint)) as lines:
                    id = after
                    async for line in lines:
                        if line == b"event: end":
                            return
                        if line.startswith(b"id: "):
                            id = int(line.removeprefix(b"id: "))
                        elif line.startswith(b"data: "):
                            after = id
                            yield msgspec.json.decode(line.removeprefix(b"data: "), type=kind)
            await _back_off(_RECONNECT_SECONDS)

    async def _lines(self, path: str, **query: Any) -> AsyncGenerator[bytes, None]:
        """Split at line feeds alone, since JSON may hold the other characters that end a line of text."""
        async with self._reaching():
            response = await self._send(self._http.build_request("GET", path, params=_given(query)), stream=True)
        try:
            chunks, rest = response.aiter_bytes(), b""
            while True:
                async with self._reaching():
                    chunk = await anext(chunks, None)
                if chunk is None:
                    return
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    yield line
        finally:
            await response.aclose()

    async def _send(self, request: httpx2.Request, *, stream: bool) -> httpx2.Response:
        while not (response := await self._http.send(request, stream=stream)).is_success:
            await response.aread()
            if response.status_code != 429:
                raise self._refusal(response)
            await _back_off(1.0)  # Nothing was done, so any request may be sent again.
        return response

    @asynccontextmanager
    async def _reaching(self) -> AsyncIterator[None]:
        async with self._abort_signal.guard():
            try:
                yield
            except httpx2.TransportError as error:
                cause = str(error) or type(error).__name__
                raise Unreachable(f"The HTTP API at {self._url} did not answer: {cause}") from None

    def _refusal(self, response: httpx2.Response) -> JitneyError:
        try:
            problem: bodies.Problem = decoder_of(bodies.Problem).decode(response.content)
        except msgspec.DecodeError:  # A proxy has answered, or another server.
            kind = Unreachable if response.is_server_error else JitneyError
            return kind(f"{self._url} answered {response.status_code}, and not as Jitney's HTTP API would.")
        if known := _REFUSALS.get(problem.code):
            return known(problem.message)
        return ServiceError(problem.message, code=problem.code)


def _error_of(outcome: bodies.Outcome) -> TaskError:
    assert outcome.state is not None
    return ENDINGS[outcome.state](outcome.message, code=outcome.code, step=outcome.step, partial=outcome.partial)


def _task_path(task_id: str, rest: str = "") -> str:
    return f"/tasks/{_segment(task_id)}{rest}"


def _segment(id: str) -> str:
    return quote(id, safe="").replace(".", "%2E")  # An id may be "..".


def _given(query: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in query.items() if value is not None}


async def _back_off(seconds: float) -> None:
    await asyncio.sleep(seconds * random.uniform(0.5, 1.5))
