"""An A2A agent as one of an app's agents.

It is made of what any agent has. Each message is a call of a tool, so it passes the gate and the ledger, and its result
holds the remote task's id. A step that runs again replays that call, and so follows the same remote task. The tool's
undo cancels the remote task, so a cancel needs no running step, and reaches it whatever has crashed.
"""

import uuid
from collections.abc import Mapping
from typing import Any

from a2a.types import Message, Part, Role

from jitney.a2a import remote_task
from jitney.a2a.endpoint import UNFIT, Endpoint
from jitney.a2a.parts import parts_of
from jitney.a2a.remote_task import Follower, Progress
from jitney_core import values
from jitney_core.errors import Fail, Rejected, ToolError
from jitney_core.services.tools import ToolContext
from jitney_core.values import Json
from jitney_core.values.file_type import File
from jitney_workers.context import Context


class RemoteAgent:
    def __init__(
        self, name: str, url: str, headers: Mapping[str, str], metadata: Mapping[str, object], questions_to: str
    ) -> None:
        self._name = name
        self._endpoint = Endpoint(name, url, headers)
        self._metadata = values.to_json(metadata)
        self._questions_to = questions_to

    async def send(
        self,
        call: ToolContext,
        text: str = "",
        data: Any = None,
        files: tuple[File, ...] = (),
        task_id: str = "",
        context_id: str = "",
    ) -> Progress:
        """Send a remote agent a message, which starts a task there or answers the question of one."""
        parts = [Part(text=text)] if text or not (files or data is not None) else []
        parts += parts_of(data, files) if files or data is not None else []
        # The call's id is the same on every try, so an agent that knows a repeated message starts nothing twice.
        message = Message(message_id=call.id, role=Role.ROLE_USER, parts=parts, task_id=task_id, context_id=context_id)
        message.metadata.update(self._metadata)
        return await remote_task.send(self._endpoint, message, call.traceparent.strip())

    async def cancel(self, result: Progress) -> None:
        """Cancel the task that a message to a remote agent began."""
        await remote_task.cancel(self._endpoint, result)

    async def run(self, ctx: Context, **input: Any) -> Any:
        files = await ctx.files(input)
        if isinstance(input.get("text"), str):
            text = input.pop("text")
        else:
            text, files = ctx.task.text, [*dict.fromkeys([*await ctx.files(), *files])]
        sent = await self._say(ctx, text=text, data=input or None, files=files, context_id=self._context_id(ctx))
        if ctx._attempt.assignment.task.shadow:  # Its write was withheld, so there is no remote task.
            return None
        asking: Progress | None = None
        while True:
            follower = Follower(self._endpoint, ctx, sent, asking)
            progress = await ctx.once(f"remote task {sent.task_id}", follower.follow)
            if progress.state != "input_required":
                return self._value_of(progress)
            sent, asking = await self._answer(ctx, progress), progress

    async def _answer(self, ctx: Context, asking: Progress) -> Progress:
        """If the agent refuses an answer, as one that does not fit, its question still stands and is put again."""
        question = prompt = asking.said.strip() or f"{self._endpoint.label} needs more input."
        while True:
            try:
                answer = await ctx.ask(prompt, to=self._questions_to)
            except Rejected:  # The step may be optional, and then no undo would end the remote task's wait.
                await ctx.call(self.cancel, result=asking)
                raise
            answer = "yes" if answer is True else answer  # The question was approved, and not answered.
            said = {"text" if isinstance(answer, str) else "data": answer, "files": await ctx.files(answer)}
            try:
                return await self._say(ctx, **said, task_id=asking.task_id, context_id=asking.context_id)
            except ToolError as error:
                if error.code != UNFIT:
                    raise
                prompt = f"{error} {question}"

    async def _say(self, ctx: Context, **message: Json) -> Progress:
        """What is empty is left out, since a person may be shown the call."""
        given: dict[str, Any] = {name: it for name, it in message.items() if it or (name == "data" and it is not None)}
        return await ctx.call(self.send, **given)

    def _context_id(self, ctx: Context) -> str:
        """A step has one remote context through all the turns of a conversation. It reveals none of our names."""
        task = ctx.task
        owner = [task.tenant, task.user, task.conversation, self._name, ctx._attempt.step]
        return str(uuid.uuid5(uuid.NAMESPACE_URL, values.encode(owner).decode())) if task.conversation else ""

    def _value_of(self, ended: Progress) -> Json:
        label = self._endpoint.label
        if ended.fault:
            raise Fail(f"{label} gave a result that cannot be used. {ended.fault}", code="invalid_result")
        if ended.state != "completed":
            reason = f"{label} reports {ended.state} for its task {ended.task_id!r}. {ended.said}"
            raise Fail(reason.strip(), code=f"remote_{ended.state}")
        return ended.value
