"""One of our tasks as A2A sees it. All of it is read from the task's journal."""

from collections.abc import Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace

from a2a.types import Artifact, Message, Part, Role, Task, TaskState, TaskStatus
from msgspec import convert

from jitney.a2a.parts import parts_of
from jitney.client.files import fill_files
from jitney.client.transport import Event, Ticket
from jitney.web.scope import RequestScope
from jitney_core.errors import InputError, TaskError
from jitney_core.tasks import events, status
from jitney_core.tasks.requests import Request
from jitney_core.tasks.reviews import Answer, Question
from jitney_core.values import Json
from jitney_core.values.file_type import referenced_in
from jitney_core.wire import AgentMessage

RESULT = "result"
"""The id of a task's one artifact."""
CONTEXT_LABEL, MESSAGE_LABEL = "a2a_context", "a2a_message"
"""The tasks of a context are listed by the first."""
RECEIPT = "A2A message "
"""With a message's id, it is the comment of the answer that the message gave."""

ENDINGS = {
    status.TaskState.SUCCEEDED: TaskState.TASK_STATE_COMPLETED,
    status.TaskState.FAILED: TaskState.TASK_STATE_FAILED,
    status.TaskState.CANCELLED: TaskState.TASK_STATE_CANCELED,
    status.TaskState.REFUSED: TaskState.TASK_STATE_REJECTED,
    status.TaskState.ERASED: TaskState.TASK_STATE_FAILED,
}
_CHANGES = {kind.kind for kind in (events.ReviewOpened, events.ReviewAnswered, events.Ended, events.Erased)}


@dataclass
class TaskView:
    scope: RequestScope
    id: str
    """As the caller knows it."""
    ticket: Ticket
    """The crew's task. For a message that answered a question of its context, that is the task that asked."""
    request: Request
    sender: str = ""
    seen: int = 0
    changed_at: float = 0.0
    reviews: dict[str, Question] = field(default_factory=dict)
    answers: dict[str, Answer] = field(default_factory=dict)
    sent_answers: frozenset[str] = frozenset()
    """The reviews that this request has answered. No supervisor need have read the answer yet."""
    ended: events.Ended | None = None

    @staticmethod
    async def find(scope: RequestScope, id: str) -> "TaskView":
        """Raises `TaskNotFound`, for another tenant's task too."""
        task = await scope.locate(id)
        view = TaskView(scope, id, Ticket(task.id), Request())
        if isinstance(unread := task.summary or await scope.transport.lookup.find(task.id), AgentMessage):
            scope.check_tenant(task.id, (await scope.transport.status(task.id)).tenant)
            view.sender = unread.sender_id
            with suppress(InputError):  # A supervisor will refuse it, and say why.
                view.request = Request.from_wire(unread.task_request)
        return await view.refreshed()

    async def refreshed(self) -> "TaskView":
        if not (summary := await self.scope.tasks.summary(self.ticket.task_id)):
            return self
        self.scope.check_tenant(summary.id, summary.tenant)
        if self.ticket.fingerprint not in ("", summary.fingerprint):
            raise InputError("That messageId belongs to a message with other content, which is untouched.")
        view = replace(self, reviews=dict(self.reviews), answers=dict(self.answers))
        for event in await self.scope.transport.journal(summary.id):
            if event.kind == events.MessageHeard.kind:
                heard = convert(event.data, events.MessageHeard)
                if heard.message == summary.id and heard.is_used_up:
                    return await TaskView(self.scope, self.id, Ticket(heard.turn), view.request).refreshed()
            if event.number > self.seen:
                view._hear(event)
        return view

    async def changed(self) -> "TaskView":
        """Wait for the next event that bears on its state."""
        async with aclosing(self.scope.transport.events(self.ticket, self.seen)) as journal:
            async for event in journal:
                if event.kind in _CHANGES:
                    break
        return await self.refreshed()

    async def settled(self) -> "TaskView":
        """Wait until the task has ended, or asks its user something."""
        view = self
        while not view.is_settled:
            view = await view.changed()
        return view

    @property
    def context_id(self) -> str:
        return self.request.conversation or self.id

    @property
    def question(self) -> tuple[str, Question] | None:
        """The oldest open review that is addressed to the user. A caller is shown no other, and answers no other."""
        mine = ((id, it) for id, it in self._open_reviews().items() if it.is_for_user)
        return None if self.ended else next(mine, None)

    @property
    def is_settled(self) -> bool:
        return bool(self.ended or self.question)

    def status(self) -> TaskStatus:
        if self.ended:
            shown = TaskStatus(state=ENDINGS[self.ended.state])
            if self.ended.state is not status.TaskState.SUCCEEDED:
                shown.message.CopyFrom(self.message("ended", [Part(text=self.ended.message)], code=self.ended.code))
        elif self.question:
            shown = TaskStatus(state=TaskState.TASK_STATE_INPUT_REQUIRED, message=self._asking(*self.question))
        else:
            shown = TaskStatus(state=TaskState.TASK_STATE_WORKING if self.seen else TaskState.TASK_STATE_SUBMITTED)
            if self._open_reviews():
                shown.message.CopyFrom(self.message("review", [Part(text="It waits for an operator's review.")]))
        if self.seen:
            shown.timestamp.FromMicroseconds(int(self.changed_at * 1e6))
        return shown

    def message(self, name: str, parts: list[Part], /, **metadata: object) -> Message:
        ids = {"message_id": f"{self.id}:{name}", "task_id": self.id, "context_id": self.context_id}
        return Message(**ids, role=Role.ROLE_AGENT, parts=parts, metadata=metadata or None)

    async def result(self) -> Artifact | None:
        """Only those who may ask for work are given the secrets in its value."""
        if not self.ended or self.ended.state is not status.TaskState.SUCCEEDED:
            return None
        value, transport = self.ended.value, self.scope.transport
        if self.scope.identity.role != "view":
            try:
                value = await transport.result(self.ticket)
            except TaskError:  # It has just been erased.
                return None
        files = referenced_in(value)
        await fill_files(transport, files, self.request.tenant, self.request.user)
        return Artifact(artifact_id=RESULT, name=RESULT, parts=parts_of(value, [it for it in files if it.has_data]))

    async def task(self, *, with_result: bool = True) -> Task:
        result = await self.result() if with_result else None
        task = Task(id=self.id, context_id=self.context_id, status=self.status(), artifacts=[result] if result else [])
        task.history.extend(self._history() if self.seen else ())  # Until it is admitted, no secret in it is masked.
        return task

    def _open_reviews(self) -> dict[str, Question]:
        return {id: it for id, it in self.reviews.items() if id not in self.answers and id not in self.sent_answers}

    def _history(self) -> Iterator[Message]:
        """The request without its files, and then the user's questions that have been answered."""
        said = [it for it in (self.request.text, self.request.parameters) if it] or [""]
        yield self._from_user(self.request.labels.get(MESSAGE_LABEL, self.id), said)
        for id, answer in self.answers.items():
            if (asked := self.reviews.get(id)) and asked.is_for_user and answer.verdict != "expired":
                yield self._asking(id, asked)
                name = answer.comment.removeprefix(RECEIPT) if answer.comment.startswith(RECEIPT) else f"{id}:answer"
                yield self._from_user(
                    name, [answer.value if answer.verdict == "answered" else answer.verdict == "approved"]
                )

    def _asking(self, id: str, asked: Question) -> Message:
        return self.message(id, [Part(text=asked.text)], confirmation=asked.kind == "confirm", returns=asked.returns)

    def _from_user(self, id: str, said: list[Json]) -> Message:
        parts = [part for value in said for part in parts_of(value)]
        return Message(message_id=id, task_id=self.id, context_id=self.context_id, role=Role.ROLE_USER, parts=parts)

    def _hear(self, event: Event) -> None:
        self.seen = event.number
        match event.kind:
            case events.Admitted.kind:
                admitted = convert(event.data, events.Admitted)
                self.request, self.sender = admitted.request, admitted.sender
            case events.ReviewOpened.kind:
                self.reviews[event.data["review"]] = convert(event.data["question"], Question)
            case events.ReviewAnswered.kind:
                self.answers[event.data["review"]] = convert(event.data["answer"], Answer)
            case events.Ended.kind:
                self.ended = convert(event.data, events.Ended)
            case events.Erased.kind:
                self.ended = events.Ended(status.TaskState.ERASED, code="erased", message="The task has been erased.")
            case _:
                return
        self.changed_at = event.at
