"""A2A's operations. The SDK's own handler is not used, since it keeps tasks itself and runs them in its process."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size
from google.protobuf.message import Message

from jitney.web import callers
from jitney.web.a2a.messages import deliver
from jitney.web.a2a.streams import events_of
from jitney.web.a2a.tasks import CONTEXT_LABEL, ENDINGS, TaskView
from jitney.web.access import HttpError
from jitney.web.scope import RequestScope
from jitney_core.errors import InputError, JitneyError, TaskNotFound
from jitney_core.tasks.repository import TaskFilter
from jitney_core.tasks.status import TaskState

_PAGE = 50
_CANCEL_SECONDS = 5.0
"""A task may take longer to undo its writes. It is then shown as working."""


class Handler(RequestHandler):
    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        with _serving(params, context) as scope:
            view = await deliver(scope, params, context.state["headers"].get("traceparent", ""))
            view = view if params.configuration.return_immediately else await view.settled()
            return apply_history_length(await view.task(), params.configuration)

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event, None]:
        with _serving(params, context) as scope:
            view = await deliver(scope, params, context.state["headers"].get("traceparent", ""))
            async with aclosing(events_of(view, params.configuration)) as events:
                async for event in events:
                    yield event

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event, None]:
        with _serving(params, context) as scope:
            if (view := await TaskView.find(scope, params.id)).ended:
                raise errors.UnsupportedOperationError(f"Task {view.id!r} has ended. Use GetTask.")
            async with aclosing(events_of(view)) as events:
                async for event in events:
                    yield event

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        with _serving(params, context) as scope:
            validate_history_length(params)
            return apply_history_length(await (await TaskView.find(scope, params.id)).task(), params)

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        with _serving(params, context) as scope:
            view = await TaskView.find(scope, params.id)
            is_own = view.sender == scope.identity.name and bool(view.request.conversation)
            await callers.cancel(scope, view.ticket.task_id, "Its A2A caller cancelled it.", is_own=is_own)
            with suppress(TimeoutError):
                async with asyncio.timeout(_CANCEL_SECONDS):
                    while not view.ended:
                        view = await view.changed()
            if view.ended and view.ended.state is not TaskState.CANCELLED:
                raise errors.TaskNotCancelableError(f"Task {view.id!r} has ended: {view.ended.state}.")
            return await view.task()

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        """The index knows only our own states, so a page may be short, and still be followed by another."""
        with _serving(params, context) as scope:
            validate_history_length(params)
            validate_page_size(size := params.page_size if params.HasField("page_size") else _PAGE)
            ends = [state for state in ENDINGS if ENDINGS[state] == params.status]
            states = ends or [state for state in TaskState if params.status and not state.final]
            labels = [f"{CONTEXT_LABEL}={params.context_id}"] if params.context_id else []
            wanted = TaskFilter(states, scope.tenant(params.tenant or None), labels=labels)
            last = (await scope.locate(params.page_token, unread_too=False)).summary if params.page_token else None
            if params.page_token and not last:
                raise InputError("The pageToken is unknown, or has expired.")
            page = await scope.tasks.page(wanted, size, last, scope.open_tasks)
            tasks = []
            for summary in page:
                with suppress(TaskNotFound):  # It has just expired.
                    view = await TaskView.find(scope, scope.shown(summary.id))
                    is_recent = view.changed_at >= params.status_timestamp_after.ToMicroseconds() / 1e6
                    if is_recent and params.status in (types.TaskState.TASK_STATE_UNSPECIFIED, view.status().state):
                        tasks.append(
                            apply_history_length(await view.task(with_result=params.include_artifacts), params)
                        )
            token = scope.shown(page[-1].id) if len(page) == size else ""
            return types.ListTasksResponse(tasks=tasks, next_page_token=token, page_size=size, total_size=len(tasks))

    async def on_get_extended_agent_card(self, params: Message, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("There is one card, and it lists every skill.")

    async def _refuse_push(self, params: Message, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _refuse_push


@contextmanager
def _serving(params: Message, context: ServerCallContext) -> Iterator[RequestScope]:
    """Gives the request's scope, and turns our errors into A2A's."""
    state = context.state["request"].state
    try:
        validate_proto_required_fields(params)
        state.scope.tenant(context.tenant)
        yield state.scope
    except HttpError as error:
        state.refusal = error  # A2A leaves permissions to HTTP, so this takes the place of the SDK's reply.
        raise errors.InvalidRequestError(str(error)) from None
    except TaskNotFound as error:
        raise errors.TaskNotFoundError(str(error)) from None
    except InputError as error:
        raise errors.InvalidParamsError(str(error)) from None
    except JitneyError as error:
        raise errors.InternalError(str(error)) from None
