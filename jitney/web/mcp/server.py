"""The MCP server, whichever way its requests arrive. Nothing in it answers a review, or confirms in advance."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any, TypeVar

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from jitney.client.files import upload_all
from jitney.client.http.bodies import Submission
from jitney.web import callers
from jitney.web.access import HttpError
from jitney.web.mcp import files, tools
from jitney.web.mcp.arguments import meaning_of, without_idle_nulls
from jitney.web.mcp.calls import CALL_LABEL, Call, Calls
from jitney.web.mcp.records import CallRecords
from jitney.web.mcp.watching import Progress, Watched
from jitney.web.routes import watching as routes
from jitney.web.scope import RequestScope
from jitney_core import values
from jitney_core.errors import InputError, JitneyError, Unreachable, nearest, shorten
from jitney_core.process.background import Background
from jitney_core.process.upkeep import repeat
from jitney_core.tasks.reviews import MODEL_CALLER, READ_ONLY
from jitney_core.tasks.status import Status, TaskState
from jitney_core.values import Json, schemas
from jitney_core.values.file_type import File

Context = ServerRequestContext[Any, Any]
T = TypeVar("T")

WAIT_SECONDS = 20.0
"""A call then gives a handle. The official JavaScript client gives up after 60 s, and many proxies after 30."""

_STOPPING_SECONDS = 1.5
_REFUSALS = (JitneyError, HttpError)
_INSTRUCTIONS = (
    f"Each tool starts a task. If its result has no final state, call {tools.FOLLOW.name} with the task_id. After a "
    "timeout, repeat the call with exactly the same arguments: it then joins the first task. Only a person can "
    "answer a review."
)
_NOTES = {
    "start": "",
    "join": "This is the task of an earlier, identical call. No other was started.",
    "go_on": "This went on from an earlier, identical call, whose writes were not repeated.",
    "already_done": "Nothing was done: an identical call has just succeeded, and this is its result. Only if the user "
    f"wants it done once more, make the call again with {tools.AGAIN_AFTER} set to this task_id.",
}


class PlaybookServer:
    def __init__(self, scope_of: Callable[[Context], RequestScope]) -> None:
        self._scope_of = scope_of
        self._expiry: asyncio.Task[None] | None = None
        self._background = Background(log_failures=True)
        self._withdrawals: set[asyncio.Task[None]] = set()
        self._stopping = asyncio.Event()
        self.sdk: Server[Any] = Server(
            "jitney",
            version=version("jitney"),
            instructions=_INSTRUCTIONS,
            get_tool_input_schema=lambda _: None,  # No argument travels in a header, so none needs checking.
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_read_resource=self._read_resource,
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """At the end, tasks that await a retry are cancelled, so that none is left paused. All others go on."""
        try:
            yield
        finally:
            self._stopping.set()
            if self._withdrawals:
                await asyncio.wait(self._withdrawals, timeout=_STOPPING_SECONDS)
            await self._background.close()

    async def _list_tools(self, ctx: Context, _: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        scope = self._scope_of(ctx)
        if scope.identity.role == "view":
            return types.ListToolsResult(tools=[tools.FOLLOW])
        try:
            playbooks = tools.tools_of(await callers.catalogue_of(scope))
        except JitneyError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.ListToolsResult(tools=[*(it.tool for it in playbooks.values()), tools.FOLLOW, tools.CANCEL])

    async def _call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        scope, arguments = self._scope_of(ctx), params.arguments or {}
        progress = ctx.session.report_progress if "progress_token" in (ctx.meta or {}) else None
        try:
            if params.name == tools.FOLLOW.name:
                return await self._apart(self._follow(scope, progress, **_checked(tools.FOLLOW, arguments)))
            scope.identity.require("submit", crew_wide=False)
            if params.name == tools.CANCEL.name:
                return await self._apart(self._cancel(scope, **_checked(tools.CANCEL, arguments)))
            playbooks = tools.tools_of(await callers.catalogue_of(scope))
            if params.name not in playbooks:
                message = f"There is no tool {shorten(params.name, 80)!r}. {nearest(params.name, playbooks)}"
                raise MCPError(types.INVALID_PARAMS, message)
            traceparent = (ctx.meta or {}).get("traceparent")
            beginning = self._begin(scope, playbooks[params.name], arguments, str(traceparent or ""))
            return await self._run(scope, beginning, progress)
        except _REFUSALS as error:
            return types.CallToolResult(content=[types.TextContent(text=shorten(str(error)))], is_error=True)

    async def _begin(
        self, scope: RequestScope, tool: tools.PlaybookTool, arguments: dict[str, Json], traceparent: str
    ) -> Call:
        callers.check_parameter_names(tool.playbook, arguments.keys() - tool.extras)
        sent: list[File] = []
        parameters = values.to_json(files.with_references(arguments, sent))
        extras = {name: value for name in tool.extras if (value := parameters.pop(name, None)) is not None}
        _check({"properties": tool.extras}, extras)
        asked = Submission(
            text=extras.get(tools.MESSAGE, ""),
            playbook=tool.playbook.name,
            parameters=without_idle_nulls(tool.playbook, parameters),
            files=extras.get(tools.ATTACHMENTS, []),
            labels={READ_ONLY: "true"} if tool.only_reads else {},
        )
        callers.check_size(scope, len(values.encode(asked)))
        self._expiry = self._expiry or self._background.spawn(repeat(600, CallRecords(scope.transport.lookup).expire))
        await upload_all(scope.transport, sent, scope.tenant(None) or "", "")
        meaning = meaning_of(tool.playbook, asked.parameters)
        return await Calls(scope).begin(asked, meaning, extras.get(tools.AGAIN_AFTER, ""), traceparent)

    async def _run(
        self, scope: RequestScope, begin: Coroutine[Any, Any, Call], progress: Progress | None
    ) -> types.CallToolResult:
        calls, began_at = Calls(scope), time.monotonic()
        beginning = asyncio.create_task(begin)  # A cancel must not cut it short, with the task perhaps submitted.

        async def answer() -> tuple[types.CallToolResult, bool]:
            call = await asyncio.shield(beginning)
            watched = Watched(scope, call.record.task_id)
            await watched.wait(_wait_seconds(call.record.patience_seconds), progress, until_review=True)
            return await watched.report(_NOTES[call.way], refused=call.way == "already_done")

        async def withdraw(waited_seconds: float) -> None:
            await asyncio.wait([beginning])
            if not beginning.exception():
                await calls.withdraw(beginning.result(), waited_seconds, self._stopping)

        try:
            result, has_ended = await self._apart(answer())
        except asyncio.CancelledError:
            self._withdrawals.add(withdrawal := self._background.spawn(withdraw(time.monotonic() - began_at)))
            withdrawal.add_done_callback(self._withdrawals.discard)
            raise
        except JitneyError as error:
            if not beginning.done() or beginning.exception():
                raise
            handle = scope.shown(beginning.result().record.task_id)
            raise JitneyError(f"{error} Task {handle!r} goes on: use {tools.FOLLOW.name} later.") from None
        await self._apart(calls.end(beginning.result(), "outcome" if has_ended else "handle"))
        return result

    async def _follow(
        self, scope: RequestScope, progress: Progress | None, task_id: str, wait_seconds: float | None = None
    ) -> types.CallToolResult:
        watched, status = await _find(scope, task_id)
        digest = status.labels.get(CALL_LABEL, "") if _is_own(scope, status) else ""
        if wait_seconds is None:
            wait_seconds = _wait_seconds(await Calls(scope).patience_seconds(digest))
        await watched.wait(wait_seconds, progress, until_review=status.state is not TaskState.REVIEW)
        result, has_ended = await watched.report()
        if has_ended and digest:
            await Calls(scope).note_outcome_given(digest, watched.task.id)
        return result

    async def _cancel(self, scope: RequestScope, task_id: str, reason: str = "") -> types.CallToolResult:
        watched, status = await _find(scope, task_id)
        await callers.cancel(scope, watched.task.id, reason, is_own=_is_own(scope, status))
        result = await self._follow(scope, None, task_id, wait_seconds=2)
        return result.model_copy(update={"is_error": False})

    async def _list_resources(self, *_: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=[])  # Files are found by the links in results.

    async def _read_resource(self, ctx: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        try:
            task_id, file_id = files.parse_uri(params.uri)
            watched, _ = await _find(self._scope_of(ctx), task_id)
            return types.ReadResourceResult(contents=[files.contents_of(params.uri, await watched.file(file_id))])
        except _REFUSALS as error:
            code = types.INTERNAL_ERROR if isinstance(error, Unreachable) else types.INVALID_PARAMS
            raise MCPError(code, str(error)) from None

    async def _apart(self, work: Coroutine[Any, Any, T]) -> T:
        """Run work in a task of its own. The SDK cancels every await of a handler, even those that clean up."""
        task = asyncio.create_task(work)
        stopping = asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([task, stopping], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise Unreachable("The server is stopping.")
            return task.result()
        finally:
            task.cancel()
            stopping.cancel()


async def _find(scope: RequestScope, task_id: str) -> tuple[Watched, Status]:
    status = await routes.status(scope, task_id)
    return Watched(scope, (await scope.locate(task_id)).id), status


def _is_own(scope: RequestScope, status: Status) -> bool:
    return status.labels.get(MODEL_CALLER) == scope.identity.name


def _wait_seconds(patience_seconds: float | None) -> float:
    """A client that has timed out once would do so again, so it gets its handle sooner."""
    return min(WAIT_SECONDS, patience_seconds / 2) if patience_seconds else WAIT_SECONDS


def _checked(tool: types.Tool, arguments: dict[str, Json]) -> dict[str, Json]:
    given = {name: value for name, value in arguments.items() if value is not None}
    _check(tool.input_schema, given)
    return given


def _check(schema: Json, arguments: dict[str, Json]) -> None:
    if faults := schemas.faults(schema, arguments):
        raise InputError(" ".join(faults))
