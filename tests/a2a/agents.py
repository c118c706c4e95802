"""A remote agent on the official Python SDK, served on loopback. A message's first word says what it does."""

import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext

import uvicorn
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, Message, Part, Role, TaskState
from starlette.applications import Starlette
from starlette.responses import Response


class Remote(AgentExecutor):
    def __init__(self):
        self.url = ""
        self.messages, self.cancelled, self.credentials = [], [], set()
        self.task_ids = []
        self.may_reply, self.may_finish = asyncio.Event(), asyncio.Event()
        self.may_reply.set()
        self.status = 0
        """If set, every request gets this HTTP status."""
        self.refused = 0

    async def execute(self, context, queue):
        message, task = context.message, TaskUpdater(queue, context.task_id, context.context_id)
        self.messages.append(message)
        self.task_ids.append(context.task_id)
        await self.may_reply.wait()
        word = message.parts[0].text.partition(" ")[0]
        if word == "chat":
            await queue.enqueue_event(Message(message_id="m", role=Role.ROLE_AGENT, parts=[Part(text="Hello.")]))
            return
        if not context.current_task:
            await queue.enqueue_event(new_task_from_user_message(message))
        await task.start_work()
        if word == "ask":
            await task.requires_input(task.new_agent_message([Part(text=f"Question {len(self.messages)}?")]))
        elif word == "fail":
            await task.failed(task.new_agent_message([Part(text=f"No luck with {', '.join(self.credentials)}.")]))
        elif word == "slow":
            await task.add_artifact([Part(text="One, ")], "count")
            await self.may_finish.wait()
            await task.update_status(TaskState.TASK_STATE_WORKING, task.new_agent_message([Part(text="Nearly.")]))
            await task.add_artifact([Part(text="two.")], "count", append=True)
            await task.complete()
        else:
            await task.add_artifact(list(message.parts))
            await task.complete()

    async def cancel(self, context, queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


class _Server(uvicorn.Server):
    capture_signals = nullcontext


@asynccontextmanager
async def remote_agent(*, streaming=True, binding="JSONRPC"):
    """Its card names a port on which nothing listens, as that of an agent behind a proxy may."""
    remote = Remote()
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        remote.url, stated = (f"http://127.0.0.1:{it.getsockname()[1]}" for it in (listener, unused))
        card = AgentCard(
            name="remote",
            supported_interfaces=[
                AgentInterface(url=f"{stated}/rpc", protocol_binding=binding, protocol_version="1.0")
            ],
            capabilities=AgentCapabilities(streaming=streaming),
        )
        handler = DefaultRequestHandler(remote, InMemoryTaskStore(), card)
        rpc = (
            create_jsonrpc_routes(handler, "/rpc")
            if binding == "JSONRPC"
            else create_rest_routes(handler, path_prefix="/rpc")
        )
        routes = Starlette(routes=[*create_agent_card_routes(card), *rpc])

        async def app(scope, receive, send):
            remote.credentials.add(dict(scope["headers"]).get(b"authorization", b"").decode())
            remote.refused += bool(remote.status)
            await (Response(status_code=remote.status) if remote.status else routes)(scope, receive, send)

        config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=1)
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield remote
        finally:
            await handler.aclose()
            server.should_exit = True
            await serving
