"""The client, and how to get one."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from jitney.client.arguments import converted, encode_signal, seconds_of, selector_of, start_of, whole_number
from jitney.client.dead_letters import DeadLetters
from jitney.client.direct import DirectTransport, open_back_ends
from jitney.client.files import Files, checked_files, upload_all
from jitney.client.reviews import Reviews
from jitney.client.schedules import Schedules
from jitney.client.task import Task, retry_each, submit
from jitney.client.tools import Tools
from jitney.client.transport import Failures, Ticket, Transport, WorkerInfo
from jitney_core.crew.degradation import Degradation, Level
from jitney_core.crew.erasures import Erasure, Subject
from jitney_core.errors import InputError, shorten
from jitney_core.plans.builder import Plan
from jitney_core.plans.declarations import bare_name_of, name_of
from jitney_core.plans.model import Skill
from jitney_core.process.clock import Duration
from jitney_core.process.upkeep import backoff, retry_until_reachable
from jitney_core.services.memory_facade import Memory
from jitney_core.services.operations import Caller
from jitney_core.settings import Settings, load_settings
from jitney_core.tasks.repository import TaskFilter
from jitney_core.tasks.requests import Budget, OnBusy, Request, check_name
from jitney_core.tasks.status import Summary, TaskState
from jitney_core.values import to_json
from jitney_core.values.file_type import File, collecting
from jitney_supervisor.routing.route import Route

PlaybookName = str | Callable[..., Any]


class Client:
    """Get one from `jitney.connect` or `app.embedded`. Any number of coroutines on one event loop may share it."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self.reviews = Reviews(transport)
        self.dead_letters = DeadLetters(transport)
        self.schedules = Schedules(transport)
        self.files = Files(transport)
        self.tools = Tools(transport)
        self.memory = Memory(
            lambda operation, request: transport.request(operation, request, Caller(call_id=uuid.uuid4().hex))
        )

    async def submit(
        self,
        text: str = "",
        *,
        task_id: str | None = None,
        playbook: PlaybookName | None = None,
        skills: str | Sequence[str] | Mapping[str, float | Skill] | None = None,
        plan: Plan | Mapping[str, Any] | None = None,
        parameters: Mapping[str, object] | None = None,
        files: Sequence[File] = (),
        priority: int = 0,
        deadline: Duration | None = None,
        tenant: str = "",
        user: str = "",
        conversation: str = "",
        in_reply_to: str = "",
        zone: str = "",
        labels: Mapping[str, str] | None = None,
        budget: Mapping[str, float] | None = None,
        confirmed: bool = False,
        key: str = "",
        on_busy: OnBusy = "queue",
        start_at: datetime | timedelta | float | None = None,
    ) -> Task:
        """Put a task on the bus, and return once it is safe there. Without a playbook, skills or plan, text is routed.

        The same `task_id` with the same content is the same task, however often it is submitted. With other content,
        `result` raises TaskRefused, and the first task is untouched.

        `files` are attached to the message: a model agent is shown them, and any other calls `ctx.files()`.

        In a `conversation`, `in_reply_to` is the `id` of the last reply that the user has seen.

        Nothing is planned or run before `start_at`: a time with its zone, or a timedelta from now.

        With `confirmed`, a write that rests on what was inferred from the text does not wait for a confirmation.

        One task at a time runs for a `tenant` and `key`. If another has the key, this one waits in line, unless
        `on_busy` is "refuse", or "replace", which cancels those ahead of it.

        `zone` is the sender's time zone, such as "Europe/Berlin". It decides what day the text means by "tomorrow".
        """
        sent: dict[str, File] = {}
        with collecting(sent):
            plain_parameters = converted("parameters", parameters or {}, dict[str, Any])
            plain_plan = to_json(plan.build() if isinstance(plan, Plan) else plan)
            references = [file.reference() for file in checked_files(files)]
        request = Request(
            text=converted("text", text, str),
            parameters=plain_parameters,
            files=references,
            playbook=name_of("playbook", playbook or ""),
            skills=to_json(skills or None),
            plan=plain_plan,
            tenant=tenant,
            user=user,
            conversation=conversation,
            in_reply_to=in_reply_to,
            zone=zone,
            labels=converted("labels", labels, dict[str, str]) if labels else {},
            deadline_seconds=seconds_of("deadline", deadline),
            budget=None if budget is None else converted("budget", budget, Budget),
            confirmed=converted("value of `confirmed`", confirmed, bool),
            key=key,
            on_busy=on_busy,
            start_at=start_of(start_at),
        )
        if sent:
            request.check()
            await upload_all(self._transport, sent.values(), tenant, user)
        return await submit(self._transport, request, task_id, priority)

    def task(self, task_id: str) -> Task:
        """A handle on a task, whoever submitted it."""
        return Task(self._transport, Ticket(task_id))

    async def tasks(
        self,
        *,
        state: TaskState | str | None = None,
        tenant: str | None = None,
        playbook: PlaybookName | None = None,
        limit: int = 50,
        after: str | None = None,
    ) -> list[Summary]:
        """Admitted tasks, newest first. For the next page, pass the id of the last one as `after`."""
        if state is not None and state not in list(TaskState):
            raise InputError(f"There is no state {state!r}. States: {', '.join(TaskState)}.")
        state, limit = None if state is None else TaskState(state), whole_number("limit", limit, least=1)
        found: list[Summary] = []
        # A task has its playbook's full name only if another app had the bare one when it was planned.
        for name in {name_of("playbook", playbook), bare_name_of("playbook", playbook)}:
            found += await self._transport.tasks(TaskFilter((state,) if state else (), tenant, name), limit, after)
        return sorted(found, key=lambda summary: summary.admitted_at or 0, reverse=True)[:limit]

    async def workers(self) -> list[WorkerInfo]:
        """The workers whose lease has not run out, with their agents and load."""
        return await self._transport.workers()

    async def cancel_all(
        self,
        *,
        tenant: str | None = None,
        playbook: PlaybookName | None = None,
        labels: Mapping[str, str] | None = None,
        reason: str = "",
        undo: bool = True,
    ) -> int:
        """Cancel every task that matches all that is given, and return how many open ones supervisors confirmed.

        It also covers matching tasks that are still unread on the bus, which are not counted.
        """
        selector = selector_of(tenant, playbook, labels)
        return await self._transport.signal_all(encode_signal("cancel", {"reason": reason, "undo": undo}, selector))

    async def set_priority_all(
        self,
        priority: int,
        *,
        tenant: str | None = None,
        playbook: PlaybookName | None = None,
        labels: Mapping[str, str] | None = None,
        reason: str = "",
    ) -> int:
        """Give a priority to the tasks that `cancel_all` would cancel, and count them as it does."""
        selector = selector_of(tenant, playbook, labels)
        signal = encode_signal("priority", {"priority": priority, "reason": reason}, selector)
        return await self._transport.signal_all(signal)

    async def retryable(
        self,
        *,
        tenant: str | None = None,
        playbook: PlaybookName | None = None,
        code: str | None = None,
        since: datetime | float | None = None,
        until: datetime | float | None = None,
    ) -> list[Task]:
        """The failed tasks that match all that is given and have not been retried, oldest first.

        `since` and `until` bound when a task ended. A cancelled or refused task counts only if its `code` is given.
        """
        times = {"since": since, "until": until}
        given = {name: at.timestamp() if isinstance(at, datetime) else at for name, at in times.items()}
        names = {"tenant": tenant, "playbook": name_of("playbook", playbook), "code": code}
        wanted = converted("choice of tasks", names | given, Failures)
        wanted.check()
        return [self.task(id) for id in await self._transport.retryable(wanted)]

    async def retry_all(
        self,
        *,
        tenant: str | None = None,
        playbook: PlaybookName | None = None,
        code: str | None = None,
        since: datetime | float | None = None,
        until: datetime | float | None = None,
        replan: bool = False,
    ) -> list[Task]:
        """Retry each task that `retryable` gives, and return the retries."""
        failed = await self.retryable(tenant=tenant, playbook=playbook, code=code, since=since, until=until)
        return await retry_each(failed, replan=replan)

    async def erase(self, *, tenant: str = "", user: str | None = None, wait: bool = True) -> Erasure:
        """End a user's tasks and remove their data for good, or without `user`, a whole tenant's. Returns the receipt.

        The order is stored first, and a supervisor carries it out even if this call is cancelled or its process dies.
        """
        (subject := Subject(tenant, user)).check()
        receipt = await self._transport.erase(subject)
        return await self.erasure(receipt.id) if wait else receipt

    async def erasure(self, id: str, *, wait: bool = True) -> Erasure:
        """The receipt of an earlier `erase`. Without `wait`, it may have no `finished_at` yet."""
        check_name("erasure's id", id)
        read, pauses = partial(self._transport.erasure, id), backoff(0.1, 0.5)
        receipt = await read()
        while wait and receipt.finished_at is None:
            await asyncio.sleep(next(pauses))
            receipt = await retry_until_reachable(read)
        return receipt

    async def degradation(self) -> Degradation:
        """The `level` of degradation that holds, from 0 to 3, and its `causes`."""
        return await self._transport.degradation()

    async def set_degradation(self, level: int | None, *, reason: str = "", by: str = "") -> None:
        """Hold the crew at one level, or at normal service with 0. None makes it automatic again."""
        if level is not None and whole_number("level", level, least=0) > max(Level):
            raise InputError(f"There is no level {level}. Give 0 to {max(Level)}, or None for automatic.")
        await self._transport.set_degradation(level, shorten(str(reason)), shorten(str(by), 200))

    async def route(self, text: str) -> Route:
        """A dry run: the `playbook` that this text would get, or None, and the ranked `candidates`."""
        return await self._transport.route(converted("text", text, str))


@asynccontextmanager
async def connect(
    *,
    bus: str | None = None,
    store: str | None = None,
    url: str | None = None,
    token: str | None = None,
    **settings: Any,
) -> AsyncIterator[Client]:
    """Reach a crew that runs elsewhere: through the `url` of its HTTP API, or else through its bus and store.

    Without a `url`, what is not given comes from `JITNEY_*` variables and `jitney.toml`.
    """
    if url is None and token is None:
        async with open_client(load_settings(bus=bus, store=store, **settings)) as client:
            yield client
    elif url is None or bus or store or settings:
        raise InputError("Give a `url` with its `token`, or else a `bus`, a `store` and settings. Do not mix the two.")
    else:
        from jitney.client.http.transport import HttpTransport

        async with HttpTransport(url, token) as transport:
            yield Client(transport)


@asynccontextmanager
async def open_client(settings: Settings) -> AsyncIterator[Client]:
    async with open_back_ends(settings) as (bus, store), DirectTransport(bus, store, settings) as transport:
        yield Client(transport)
