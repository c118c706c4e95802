"""The crew as an A2A 1.0 agent. It keeps nothing of its own, so any process answers for any task."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from a2a.server.context import ServerCallContext
from a2a.server.routes.common import ServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from google.protobuf.json_format import MessageToDict
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import request_response
from starlette.types import ASGIApp

from jitney.web.a2a.card import PATH, card_for
from jitney.web.a2a.handler import Handler
from jitney_core.process.background import stop_tasks
from jitney_core.settings import Settings


class _ContextBuilder(ServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        return ServerCallContext(state={"headers": request.headers, "request": request})


@asynccontextmanager
async def serving(settings: Settings) -> AsyncIterator[ASGIApp]:
    dispatcher = JsonRpcDispatcher(Handler(), _ContextBuilder())

    async def respond(request: Request) -> Response:
        method = "POST" if request.url.path.rstrip("/") == PATH else "GET"
        if request.method != method:
            raise HTTPException(405, headers={"allow": method})
        if method == "GET":
            return JSONResponse(MessageToDict(await card_for(request)))
        await request.body()
        # A message may wait for days, and must not count against its token's limit once its sender has left.
        answering, leaving = (
            asyncio.create_task(dispatcher.handle_requests(request)),
            asyncio.ensure_future(request.receive()),
        )
        try:
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            if not answering.done():
                raise ClientDisconnect
        finally:
            await stop_tasks(answering, leaving)
        if refusal := getattr(request.state, "refusal", None):
            raise refusal
        return answering.result()

    yield request_response(respond)
