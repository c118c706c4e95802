"""Putting an older copy of the store in its place while tasks run, and then doing what the manual tells an operator."""

import asyncio
import random
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence

from jitney_core.crew.losses import Loss, Losses
from jitney_core.errors import Unreachable
from jitney_core.store import Store
from tests.chaos.checker import History
from tests.support.crew import Crew, Process
from tests.support.servers import RedisServer
from tests.support.servers.process import ServerProcess
from tests.support.waiting import until

_NOTICE_SECONDS = 90


class Restorer:
    """It runs with no other fault, because it must tell a process that has halted from one that was killed."""

    def __init__(self, crew: Crew, server: ServerProcess, store: Store, history: History, seed: str) -> None:
        self._crew = crew
        self._regulars: Sequence[Process] = list(crew.processes)
        self._lease_seconds = crew.settings["lease_seconds"]
        self._server = server
        self._data = "appendonlydir" if isinstance(server, RedisServer) else "data"
        self._losses = Losses(store)
        self._history = history
        self._random = random.Random(seed)
        self.planned, self.done = 1, 0
        self.approvable: set[str] = set()
        """Tasks from before the restore. None of their payments can be under way until a person approves it."""

    def plan(self) -> None:
        self.done = 0

    async def run(self, say: Callable[[str], None]) -> None:
        live, copy = self._server.folder / self._data, self._server.folder / "copy"
        await asyncio.sleep(self._random.uniform(0.2, 0.6) * self._lease_seconds)
        copied_at = time.time()
        self._server.freeze()  # So that no file changes while they are copied.
        subprocess.run(["cp", "-a", live, copy], check=False)  # With its owner. Redis's temporary files may vanish.
        (copy / "postmaster.pid").unlink(missing_ok=True)
        self._server.thaw()
        await asyncio.sleep(seconds := self._random.uniform(0.4, 1.5) * self._lease_seconds)

        say(f"restore the store from a copy that is {seconds:.1f} s old")
        earlier = set(self._history.expected)
        self._server.kill()
        shutil.rmtree(live)
        copy.rename(live)
        # An event is dated when it is decided, which is a moment before it is stored.
        self._history.forgotten.append((copied_at - self._lease_seconds, time.time()))
        await asyncio.to_thread(self._server.restart)

        await until(self._loss, _NOTICE_SECONDS)
        while (loss := await self._loss()) or not all(process.alive for process in self._regulars):
            if loss:
                self.approvable |= earlier
                earlier.clear()
                say(f"accept the loss {loss.name}")
                await self._accept(loss)
            for process in self._regulars:
                if not process.alive and not await self._loss():
                    process.launch()
                    await process.started()
            await asyncio.sleep(2 * self._lease_seconds)  # A process may find more that is missing, and halt again.
        self.done = 1

    async def _loss(self) -> Loss | None:
        try:
            return await self._losses.current()
        except Unreachable:
            return None

    async def _accept(self, loss: Loss) -> None:
        async def is_settled() -> bool:
            return not supervisor.alive or await self._loss() != loss

        supervisor = self._crew.launch("supervisor", "--accept-data-loss", loss.name, app=None)
        await until(is_settled, _NOTICE_SECONDS)
        if await supervisor.started():
            await supervisor.terminate()
