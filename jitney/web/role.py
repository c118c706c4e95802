"""Starts the web role if it can. This module alone can be imported without the `web` extra."""

import asyncio
from contextlib import AsyncExitStack
from importlib.util import find_spec

import structlog

from jitney_core.crew.health import Health
from jitney_core.errors import SettingsError
from jitney_core.process.background import Background
from jitney_core.settings import Settings

WEB = "web"


async def start_web(
    stack: AsyncExitStack,
    settings: Settings,
    crash: asyncio.Future[BaseException],
    health: list[Health],
    *,
    named: bool,
) -> str | None:
    """The console's address. Unless the role was `named`, a missing extra or a taken port only leaves it out."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        if named:
            raise SettingsError("The web role needs the `web` extra. Install it with: pip install 'jitney[web]'")
        return None
    from jitney.web.server import CannotListen, serving

    background = Background()
    background.crash = crash  # If this role dies, the process must stop as it would for any other.
    try:
        return await stack.enter_async_context(serving(settings, background, health.append))
    except CannotListen as error:
        if named:
            raise
        structlog.get_logger().warning("going on without the web role", reason=str(error))
        return None
