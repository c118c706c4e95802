"""`jitney serve`: roles that run until they are told to stop."""

import asyncio
import os
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import structlog

from jitney.cli.invocation import Invocation
from jitney.loading import load_app
from jitney.roles import APP_ROLES, ROLES, run_roles
from jitney.web.role import WEB, start_web
from jitney_core.crew.health import fault_of
from jitney_core.errors import InputError, SettingsError

log = structlog.get_logger()

_HEALTH_SECONDS = 1.0


async def serve_roles(
    invocation: Invocation,
    roles: Sequence[str],
    only: Sequence[str],
    *,
    accepted_loss: str,
    health_file: Path | None,
) -> None:
    for role in roles:
        if role not in (*ROLES, WEB):
            raise SettingsError(f"There is no role {role!r}. Roles: {', '.join((*ROLES, WEB))}.")
    web_named, web_wanted = WEB in roles, WEB in roles or not roles
    settings, roles = invocation.settings, [role for role in dict.fromkeys(roles or ROLES) if role != WEB]
    if health_file:
        _check_writable(health_file)
    # A supervisor often shares its settings with the workers, and must still run none of their code.
    app = load_app(settings.app) if settings.app and any(role in APP_ROLES for role in roles) else None
    stop = _Stop()
    with suppress(asyncio.CancelledError):
        async with (
            run_roles(app, roles, settings, only=only, accepted_loss=accepted_loss) as running,
            AsyncExitStack() as stack,
        ):
            url = (
                await start_web(stack, settings, running.crash, running.health, named=web_named) if web_wanted else None
            )
            facts = {"roles": roles, "app": app.name if app else None, "namespace": settings.namespace}
            if url:
                facts |= {"roles": [*roles, WEB], "url": url}
            asked = stop.on_next_signal()
            log.info("ready", **facts, pid=os.getpid())
            if invocation.json:
                from jitney.cli.display.text import show_json

                show_json({"event": "ready", **facts})
            while not (asked.done() or running.crash.done()):
                if health_file and not fault_of(running.health):
                    _touch(health_file)
                await asyncio.wait((asked, running.crash), timeout=_HEALTH_SECONDS, return_when="FIRST_COMPLETED")
            if running.crash.done():
                raise running.crash.result()
            log.info("draining", seconds=settings.drain_seconds)
    log.info("stopped")


class _Stop:
    """SIGTERM or SIGINT. One that comes while the roles start, or while they drain, cuts that short."""

    def __init__(self) -> None:
        self._task = asyncio.current_task()
        self._asked: asyncio.Future[None] | None = None
        for number in (signal.SIGTERM, signal.SIGINT):
            with suppress(NotImplementedError):  # Windows.
                asyncio.get_running_loop().add_signal_handler(number, self._signalled)

    def on_next_signal(self) -> asyncio.Future[None]:
        """From now on, the first signal only completes the returned future, so that the roles can drain."""
        self._asked = asyncio.get_running_loop().create_future()
        return self._asked

    def _signalled(self) -> None:
        if self._asked and not self._asked.done():
            self._asked.set_result(None)
        elif self._task:
            self._task.cancel()


def _check_writable(health_file: Path) -> None:
    if not os.access(health_file if health_file.exists() else health_file.parent, os.W_OK):
        raise InputError(f"Cannot write the health file {health_file}: its folder is missing, or it is read-only.")


def _touch(health_file: Path) -> None:
    try:
        health_file.touch()
    except OSError as error:  # A stale file is itself the alarm, and work should go on.
        log.warning("cannot touch the health file", path=str(health_file), reason=error.strerror)
