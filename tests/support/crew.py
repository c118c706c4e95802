"""Roles as real processes, for tests, chaos runs and benchmarks.

with Crew(folder, backend, app=APP) as crew:
    supervisor, worker = await crew.serve_each("supervisor", "worker")
    supervisor.kill()
    await supervisor.restart()
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import psutil

from jitney_core.bus import Bus, Topic
from jitney_core.bus.layout import lanes_of
from jitney_core.wire import AgentMessage
from tests.support.waiting import until

ROLES = ("supervisor", "worker", "tools", "memory")
JITNEY = str(Path(sys.executable).with_name("jitney"))

_TIMEOUT_SECONDS = 120
_TAIL_CHARACTERS = 6_000


class Process:
    """One command. Its stdout and stderr go to `log`, which a restart adds to."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self.log = log
        self.health_file = log.with_suffix(".healthy")
        self._command = command
        self._environment = environment
        self.launch()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def cpu_seconds(self) -> float:
        """Since it was last started."""
        times = psutil.Process(self.pid).cpu_times()
        return times.user + times.system

    def launch(self) -> None:
        self.health_file.unlink(missing_ok=True)
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command,
                env=self._environment,
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    async def started(self) -> bool:
        """Wait until it serves or ends, and say whether it serves."""
        await until(lambda: self.health_file.exists() or not self.alive, _TIMEOUT_SECONDS)
        return self.alive

    async def ready(self) -> Self:
        assert await self.started(), f"{self.log.stem} ended as it started:\n{self.output()[-_TAIL_CHARACTERS:]}"
        return self

    async def ended(self) -> int:
        """Wait for it to end, and return its exit status."""
        await until(lambda: not self.alive, _TIMEOUT_SECONDS)
        return self._process.returncode

    def kill(self) -> None:
        """As `kill -9`."""
        self._process.kill()
        self._process.wait()

    def freeze(self) -> None:
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._process.send_signal(signal.SIGCONT)

    def ask_to_stop(self) -> None:
        self._process.terminate()

    async def terminate(self) -> int:
        """Send SIGTERM, and return the exit status."""
        self.ask_to_stop()
        return await self.ended()

    async def restart(self) -> Self:
        """Kill it if it runs, and wait until it serves again."""
        self.kill()
        self.launch()
        return await self.ready()


class Crew:
    """Processes that share settings and work in `folder`. Leaving the `with` kills them all, and keeps their logs."""

    def __init__(self, folder: Path, settings: Mapping[str, Any], *, app: Path | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.settings = dict(settings)
        self.processes: list[Process] = []
        self._app = app

    def start(self, name: str, *command: object, **settings: Any) -> Process:
        """Run any command without waiting for it. `settings` override the crew's, and None unsets one."""
        environment = {key: value for key, value in os.environ.items() if not key.startswith("JITNEY_")}
        for key, value in {"app": self._app, **self.settings, **settings}.items():
            if value is not None:
                environment[f"JITNEY_{key.upper()}"] = (
                    json.dumps(value) if isinstance(value, dict | list) else str(value)
                )
        process = Process(list(map(str, command)), environment, self._next_log(name))
        self.processes.append(process)
        return process

    def launch(self, *arguments: str, **settings: Any) -> Process:
        """Start `jitney serve ARGUMENTS` without waiting for it."""
        if arguments == ("supervisor",):
            settings = {"app": None, **settings}  # It must learn everything from the others' manifests.
        name = arguments[0] if len(set(arguments) & set(ROLES)) == 1 else "roles"
        health_file = self._next_log(name).with_suffix(".healthy")
        return self.start(name, JITNEY, "serve", *arguments, "--health-file", health_file, **settings)

    async def serve(self, *arguments: str, **settings: Any) -> Process:
        """One process, ready to work: `serve("worker", "--only", "clerk")`, or `serve(*ROLES)`."""
        return await self.launch(*arguments, **settings).ready()

    async def serve_each(self, *roles: str, **settings: Any) -> list[Process]:
        """A process for each role, all started at once."""
        processes = [self.launch(role, **settings) for role in roles]
        return [await process.ready() for process in processes]

    def logs(self) -> str:
        """The end of each process's log."""
        return "\n".join(f"--- {each.log} ---\n{each.output()[-_TAIL_CHARACTERS:]}" for each in self.processes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        for process in self.processes:
            process.kill()
        if error:
            error.add_note(self.logs())

    def _next_log(self, name: str) -> Path:
        return self.folder.absolute() / f"{len(self.processes) + 1}-{name}.log"


async def messages_on(bus: Bus, topic: Topic) -> list[AgentMessage]:
    """All that a topic holds now, repeats included."""
    extents = await bus.extents(lanes_of(bus.partitions, [topic]))
    unread = {lane for lane, extent in extents.items() if extent}
    messages = []
    reader = await bus.reader()
    try:
        reader.follow({lane: extents[lane].start for lane in unread})
        while unread:
            records = await reader.read(1_000, _TIMEOUT_SECONDS)
            assert records, f"The last records of {unread} never came."
            messages += [AgentMessage.FromString(record.value) for record in records]
            unread -= {record.lane for record in records if record.offset + 1 >= extents[record.lane].stop}
    finally:
        await reader.close()
    return messages
