"""The loop of a chat: submit a message, show its stream, and show its reply."""

import asyncio
import os
import signal
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager, redirect_stdout, suppress
from pathlib import Path

from msgspec import convert
from msgspec.structs import replace

from jitney.cli.actions.submit import say_why_it_waits
from jitney.cli.batch.review_prompt import can_ask
from jitney.cli.chat.pipe import JsonPipe, Pipe
from jitney.cli.chat.screen import Message, Screen
from jitney.cli.display.text import note, out
from jitney.cli.exits import FAILED, INTERRUPTED
from jitney.cli.files.saving import save
from jitney.cli.invocation import Invocation, treat_sigterm_as_ctrl_c
from jitney.cli.submissions import Submission
from jitney.client import ChatReply, Client, Task, connect
from jitney.client.arguments import login_name
from jitney_core.errors import JitneyError, SettingsError, TaskError
from jitney_core.process.background import stop_tasks
from jitney_core.tasks.events import Admitted, MessageHeard
from jitney_core.tasks.requests import Request
from jitney_core.tasks.reviews import is_for_user
from jitney_core.values.file_type import File, referenced_in
from jitney_core.values.secrets import has_marks


async def hold_chat(
    invocation: Invocation, shared: Request, attachments: list[Path], folder: Path, *, url: str, is_embedded: bool
) -> int:
    """`shared` has the fields that every message gets."""
    is_resumed = bool(shared.conversation)
    shared = replace(shared, user=shared.user or login_name(), conversation=shared.conversation or _new_id())
    replace(shared, text="?").check()
    files, screen = [File(path) for path in attachments], _screen(invocation)
    treat_sigterm_as_ctrl_c()
    async with AsyncExitStack() as stack:
        if not screen.is_interactive:  # What the app prints must not pass for a reply.
            out.file = sys.stdout
            stack.enter_context(redirect_stdout(sys.stderr))
        client = await _reach(invocation, stack, url, is_embedded=is_embedded, drawn=screen.is_interactive)
        chat = _Chat(invocation, client, screen, shared, folder, is_over_http=bool(url))
        try:
            if is_resumed:
                await chat.find_secret_question()
            return await chat.run(files)
        finally:
            chat.say_how_to_go_on()


def _screen(invocation: Invocation) -> Screen:
    if invocation.json:
        return JsonPipe()
    if not can_ask():
        return Pipe()
    from jitney.cli.chat.terminal import Terminal

    return Terminal()


async def _reach(invocation: Invocation, stack: AsyncExitStack, url: str, *, is_embedded: bool, drawn: bool) -> Client:
    if url:
        return await stack.enter_async_context(connect(url=url, token=os.environ.get("JITNEY_TOKEN")))
    if not is_embedded:
        return await stack.enter_async_context(invocation.client())
    if not (invocation.settings.app or invocation.settings.tools.has_sources):
        raise SettingsError("There is no app to run. Give --app, or reach a running crew with --connect or --url.")
    from jitney.cli.actions.run import start_embedded

    return await start_embedded(invocation.settings, stack, drawn=drawn)


class _Chat:
    def __init__(
        self,
        invocation: Invocation,
        client: Client,
        screen: Screen,
        shared: Request,
        folder: Path,
        *,
        is_over_http: bool,
    ) -> None:
        self._invocation = invocation
        self._client = client
        self._screen = screen
        self._shared = shared
        self._folder = folder
        self._is_over_http = is_over_http
        self._has_begun = False
        self._is_asked = False

    async def run(self, files: list[File]) -> int:
        """The `files` go with the first message. A person reads of a failure, and a program needs the exit code."""
        screen, code = self._screen, 0
        if screen.is_interactive:
            note("Type a message. /attach PATH adds a file, /help says more, and Ctrl-D leaves.\n")
        while message := await screen.read():
            message.files[:0], files = files, []
            try:
                if not await self._exchange(message) and not screen.is_interactive:
                    return INTERRUPTED
            except TaskError as error:
                screen.show_failure(error.code, str(error))
                code = 0 if screen.is_interactive else FAILED
            except JitneyError as error:
                if not screen.is_interactive:
                    raise  # Its next line may be meant as the answer to a message that was never sent.
                note(f"{error}\n", "red")
        return code

    async def find_secret_question(self) -> None:
        """If one was left open, the first message must be hidden, and must name it so as to be masked."""
        shared = self._shared
        tenant = (shared.tenant or None) if self._is_over_http else shared.tenant  # A token may imply the tenant.
        for review in await self._client.reviews.list(tenant=tenant):
            if not (is_for_user(review.kind, review.queue) and has_marks(review.returns)):
                continue
            task = self._client.task(review.task_id)
            request = next(event.data["request"] for event in await task.journal() if event.kind == Admitted.kind)
            if (request.get("conversation"), request.get("user")) == (shared.conversation, shared.user):
                with suppress(TaskError):  # The question may just have expired.
                    reply = await task.reply()
                    self._note_reply(reply)
                    if self._screen.is_interactive:
                        self._screen.show_reply(reply, [])
                return

    def say_how_to_go_on(self) -> None:
        if self._is_asked or (self._has_begun and self._screen.is_interactive):
            opening = "A question is still open. " if self._is_asked else ""
            note(f"{opening}To go on later, add: --conversation {self._shared.conversation}")

    async def _exchange(self, message: Message) -> bool:
        """False if Ctrl-C stopped the turn."""
        if message.starts_afresh:
            self._shared = replace(self._shared, conversation=_new_id(), in_reply_to="")
        with self._screen.waiting():
            task = await self._submit(message)
            self._has_begun, self._is_asked = True, False
            self._shared = replace(self._shared, in_reply_to=task.id)  # It stands in if no reply comes.
            listening = asyncio.create_task(self._listen(task))
            try:
                with _at_first_ctrl_c(listening.cancel):
                    await asyncio.wait([listening])
            finally:
                await stop_tasks(listening)
            if listening.cancelled():
                await self._cancel(task)
        if listening.cancelled():
            self._screen.show_stopped()
            return False
        reply = listening.result()
        self._note_reply(reply)
        self._screen.show_reply(reply, await self._save_files(reply))
        return True

    def _note_reply(self, reply: ChatReply) -> None:
        self._is_asked, self._shared = bool(reply.question), replace(self._shared, in_reply_to=reply.id)

    async def _submit(self, message: Message) -> Task:
        shared = self._shared
        stored = [await self._client.files.upload(it, tenant=shared.tenant, user=shared.user) for it in message.files]
        request = replace(shared, text=message.text, files=[file.reference() for file in stored])
        return await Submission(request).submit(self._client)

    async def _listen(self, task: Task) -> ChatReply:
        reminder = asyncio.create_task(say_why_it_waits(self._invocation, task))
        try:
            async with aclosing(task.stream(until_reply=True)) as chunks:
                async for chunk in chunks:
                    self._screen.show_chunk(chunk)
                    if chunk.kind == "review" and not is_for_user(chunk.data["kind"], chunk.data["to"]):
                        reminder.cancel()
                        where = (
                            "in the console" if self._is_over_http else f"with: {self._invocation.suggest('reviews')}"
                        )
                        note(f"{chunk.data['text']}\nThis waits for an operator, who finds it {where}", "yellow")
            return await task.reply()
        finally:
            await stop_tasks(reminder)

    async def _cancel(self, task: Task) -> None:
        """If the message was an answer, the work that it set off belongs to the task that asked."""
        reason = "The user stopped it."
        if await task.cancel(reason) == "already_finished":
            for event in await task.journal():
                if event.kind == MessageHeard.kind and (heard := convert(event.data, MessageHeard)).is_used_up:
                    await self._client.task(heard.turn).cancel(reason)

    async def _save_files(self, reply: ChatReply) -> list[str]:
        """A file that cannot be saved must not cost the user the rest of the reply."""
        saved = []
        for reference in referenced_in(reply.value):
            try:
                file = await self._client.files.download(reference, tenant=self._shared.tenant, user=self._shared.user)
                saved.append(str(save(file, self._folder)))
            except JitneyError as error:
                note(f"{reference.name} of task {reply.task_id} was not saved. {error}", "red")
        return saved


def _new_id() -> str:
    return f"chat-{uuid.uuid4().hex[:12]}"


@contextmanager
def _at_first_ctrl_c(act: Callable[[], object]) -> Iterator[None]:
    """A second Ctrl-C ends the command, as it does anywhere else."""
    loop, usual = asyncio.get_running_loop(), signal.getsignal(signal.SIGINT)

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        loop.call_soon_threadsafe(act)

    if usual is not signal.SIG_IGN:  # As it is for a script's background job.
        signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
