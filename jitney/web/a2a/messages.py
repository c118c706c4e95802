"""What a caller's message does: it starts a task, or answers the question that a task has for its user."""

import hashlib
from datetime import date

from a2a.types import Message, SendMessageRequest
from a2a.utils.errors import ContentTypeNotSupportedError, PushNotificationNotSupportedError, UnsupportedOperationError
from a2a.utils.task import validate_history_length
from google.protobuf.json_format import MessageToDict

from jitney.a2a.parts import as_one, content_of, contents_of, is_words, text_of
from jitney.client.files import upload_all
from jitney.client.transport import Ticket
from jitney.web import callers
from jitney.web.a2a.tasks import CONTEXT_LABEL, MESSAGE_LABEL, RECEIPT, TaskView
from jitney.web.scope import RequestScope
from jitney_core import values
from jitney_core.errors import InputError, shorten
from jitney_core.process import clock
from jitney_core.tasks.requests import Request, check_name
from jitney_core.tasks.reviews import Answer, Question, check_answer
from jitney_core.values import Json
from jitney_core.values.file_type import File, collecting
from jitney_supervisor.routing import answers, assent
from jitney_supervisor.routing.parameters import files_as


async def deliver(scope: RequestScope, params: SendMessageRequest, traceparent: str) -> TaskView:
    scope.identity.require("submit", crew_wide=False)
    message = params.message
    callers.check_size(scope, params.ByteSize() - sum(len(part.raw) for part in message.parts))
    check_name("messageId", message.message_id)
    validate_history_length(params.configuration)
    if params.configuration.HasField("task_push_notification_config"):
        raise PushNotificationNotSupportedError
    if any(part.HasField("url") for part in message.parts):
        raise ContentTypeNotSupportedError("This server fetches no URL. Send the file's bytes in a `raw` part.")
    if message.task_id:
        return await _answer(await TaskView.find(scope, message.task_id), message)
    return await _start(scope, params, traceparent)


async def _start(scope: RequestScope, params: SendMessageRequest, traceparent: str) -> TaskView:
    message, options = params.message, MessageToDict(params.metadata) | MessageToDict(params.message.metadata)
    tenant, user = scope.tenant(params.tenant) or "", options.get("user", "")
    # The task's id is made from the message's, so a repeat finds the first task, whichever process it comes to.
    sender = [scope.identity.name, tenant, user, message.message_id]
    id = hashlib.blake2b(values.canonical(sender), digest_size=16).hexdigest()
    request = Request(
        text=text_of(message.parts, "\n"),
        playbook=options.get("skill", ""),
        tenant=tenant,
        user=user,
        zone=options.get("zone", ""),
        conversation=message.context_id or id,
        labels={CONTEXT_LABEL: message.context_id or id, MESSAGE_LABEL: message.message_id},
        traceparent=traceparent,
    )
    files = _add_data_and_files(request, message)
    if not (request.text.strip() or request.playbook):
        raise InputError("The message has no text. Give it some, or name a skill in its metadata, as `skill`.")
    request.check()
    task = await scope.locate(id, unread_too=False)
    if not task.summary:
        # A skill that is not known yet is left to the supervisor, which waits for an app that is starting.
        names = (await callers.catalogue_of(scope)).playbook_names
        for name in names.meanings(request.playbook)[:1]:
            callers.check_parameter_names(names.things[name], request.parameters)
        await upload_all(scope.transport, files, tenant, user)
        await scope.transport.submit(task.id, request.to_wire(), 0, by=scope.identity.name)
    ticket = Ticket(task.id, request.fingerprint(), clock.now())
    return _in_context(await TaskView(scope, id, ticket, request).refreshed(), message)


def _add_data_and_files(request: Request, message: Message) -> list[File]:
    files: list[File] = []
    for part in (part for part in message.parts if not is_words(part)):
        content = content_of(part)
        if isinstance(content, File):
            files.append(content)
            request.files.append(content.reference())
            name = MessageToDict(part.metadata).get("parameter")
            content = {name: content.reference()} if isinstance(name, str) else {}
        if not isinstance(content, dict):
            raise InputError(
                f"A data part holds parameters, so it must be an object, not {shorten(repr(content), 80)}."
            )
        if twice := min(request.parameters.keys() & content.keys(), default=None):
            raise InputError(f"The parameter {shorten(twice, 80)!r} is given twice.")
        request.parameters |= content
    return files


async def _answer(view: TaskView, message: Message) -> TaskView:
    """The journal keeps the message's id with the answer, so that a repeat cannot answer the next question."""
    scope, receipt = _in_context(view, message).scope, RECEIPT + message.message_id
    if any(answer.comment == receipt for answer in view.answers.values()):
        return view
    if not view.question:
        state = "has ended" if view.ended else "has no question for its user"
        raise UnsupportedOperationError(f"Task {view.id!r} {state}. To start another, leave out the taskId.")
    review, question = view.question
    scope.check_may_answer(await scope.tasks.summary(view.ticket.task_id))
    if question.kind != "confirm" and not view.request.conversation:  # Over HTTP, only an operator could answer it.
        scope.identity.require("operate", crew_wide=False)
    files: dict[str, File] = {}
    with collecting(files):
        said = as_one(contents_of(message.parts))
    returns = question.returns or {}
    said = files_as(returns, returns.get("$defs", {}), [file.reference() for file in files.values()]) or said
    answer = _read(said, question, clock.day_in(view.request.zone or scope.settings.zone, clock.now()), view.request)
    answer.by, answer.comment = scope.actor(), receipt
    check_answer(question, answer)
    await upload_all(scope.transport, files.values(), view.request.tenant, view.request.user)
    if await scope.transport.answer(view.ticket.task_id, review, answer) == "already_finished":
        raise UnsupportedOperationError("The question was closed before this answer came.")
    view.sent_answers |= {review}
    return await view.refreshed()


def _read(said: Json, question: Question, today: date, request: Request) -> Answer:
    """Words are read as they are in a conversation. Data is taken as it is."""
    if question.kind == "confirm":
        if said is True or (isinstance(said, str) and assent.is_yes(said)):
            return Answer("approved")
        if said is False or (isinstance(said, str) and assent.is_no(said)):
            return Answer("rejected")
        raise InputError("The answer is neither a clear yes nor a clear no.")
    if isinstance(said, str) and question.returns:
        parameter = answers.wanted_by(question.returns)
        if not answers.takes_any_text(parameter):
            said = answers.value_in(said, parameter, question.text, request.text, today)
            if said is None:
                raise InputError(
                    f"The answer does not fit the question. Give {parameter.kind.wanted}, and nothing else."
                )
    return Answer("answered", said)


def _in_context(view: TaskView, message: Message) -> TaskView:
    if message.context_id not in ("", view.context_id):
        raise InputError(f"Task {view.id!r} is in context {view.context_id!r}, and the message names another.")
    return view
