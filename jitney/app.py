"""An app: the tools, agents and playbooks that a team deploys together."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import structlog

from jitney.client import Client
from jitney.definition import AppDefinition
from jitney_core.settings import load_settings


class App(AppDefinition):
    """Its decorators work bare or called, and return the function, which can still be called and tested as it is."""

    @asynccontextmanager
    async def embedded(self, directory: str | os.PathLike[str] = ".jitney", **settings: Any) -> AsyncIterator[Client]:
        """Run every role in this process, with its state in a folder. Tasks left open go on at the next start."""
        from jitney.roles import ROLES, run_roles  # Late, so that declaring an app does not load the roles.

        url = f"sqlite:///{Path(directory).expanduser().absolute()}"
        given = {key: value for key, value in settings.items() if value is not None}
        async with run_roles(
            self, ROLES, load_settings(**{"bus": url, "store": url} | given), embedded=True
        ) as running:
            running.crash.add_done_callback(_log_crash)  # The program may be making no call that would tell it.
            yield running.client


def _log_crash(crash: asyncio.Future[BaseException]) -> None:
    structlog.get_logger().error("an embedded role has died", exc_info=crash.result())
