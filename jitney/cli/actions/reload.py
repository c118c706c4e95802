"""`jitney serve --reload`: the same command in a child process, which is replaced whenever a source file changes."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import structlog
from watchfiles import PythonFilter, awatch

from jitney.stale_apps import forget_routable_apps
from jitney_core.process.background import stop_tasks
from jitney_core.settings import Settings

log = structlog.get_logger()

# Not JSON: an app that writes its results as JSON would restart itself for ever.
_SOURCES = PythonFilter(extra_extensions=(".toml", ".yaml", ".yml"))
_EXIT_SECONDS = 10.0


async def serve_reloading(settings: Settings) -> None:
    stop, stop_now = asyncio.Event(), asyncio.Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        with suppress(NotImplementedError, AttributeError):  # Windows.
            asyncio.get_running_loop().add_signal_handler(
                getattr(signal, name), lambda: (stop_now if stop.is_set() else stop).set()
            )
    await forget_routable_apps(settings)
    child = asyncio.create_task(_serve(settings, stop_now))
    try:
        async for changes in awatch(*_folders(settings), watch_filter=_SOURCES, stop_event=stop):
            log.info("reloading", changed=sorted({os.path.relpath(path) for _, path in changes}))
            await _end(child)
            if stop.is_set():
                return
            await forget_routable_apps(settings)
            child = asyncio.create_task(_serve(settings, stop_now))
    finally:
        await _end(child)


def _folders(settings: Settings) -> set[Path]:
    source, suffix, _ = (settings.app or "").rpartition(".py")
    app = Path(source + suffix).expanduser().resolve()
    return {Path.cwd(), app.parent} if app.is_file() and not app.is_relative_to(Path.cwd()) else {Path.cwd()}


async def _serve(settings: Settings, stop_now: asyncio.Event) -> None:
    """Cancelling this stops the process, and waits for it."""
    # Cached bytecode is judged by whole seconds, so it could hide the second of two quick edits.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    drain_seconds = settings.drain_seconds if "drain_seconds" in settings.model_fields_set else 0
    environment["JITNEY_DRAIN_SECONDS"] = str(drain_seconds)
    words = [word for word in sys.argv[1:] if word != "--reload"]
    # In a session of its own, or it would take Ctrl-C and our SIGTERM for two signals, and skip handing steps back.
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "jitney", *words, env=environment, start_new_session=True
    )
    try:
        log.warning("stopped, until a file changes", code=await process.wait())
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.terminate()
            await _kill_if_told(process, stop_now, drain_seconds + _EXIT_SECONDS)
        await process.wait()


async def _kill_if_told(process: asyncio.subprocess.Process, stop_now: asyncio.Event, usual_seconds: float) -> None:
    """Wait for the process to end. Only a person can have it killed, since it may be finishing a long write."""
    waits = [asyncio.create_task(process.wait()), asyncio.create_task(stop_now.wait())]
    ended, _ = await asyncio.wait(waits, timeout=usual_seconds, return_when=asyncio.FIRST_COMPLETED)
    if not ended:
        log.warning("still stopping, perhaps to finish a write; Ctrl-C twice kills it", pid=process.pid)
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    await stop_tasks(*waits)
    if process.returncode is None:
        process.kill()


async def _end(child: asyncio.Task[None]) -> None:
    child.cancel()
    with suppress(asyncio.CancelledError):
        await child
