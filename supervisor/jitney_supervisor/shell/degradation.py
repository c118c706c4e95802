"""Keeps a supervisor's levels of degradation in step with what it sees, what the others see, and what a person set."""

import asyncio
import time
from contextlib import suppress

import structlog

from jitney_core.crew.degradation import SHARE_UNDER_LOAD, Level, read_degradation, report_causes
from jitney_core.errors import JitneyError, Unreachable
from jitney_core.models import Message, Models, ModelsDown, Prompt
from jitney_core.models.pacing import Pacer
from jitney_core.process import clock
from jitney_core.store import Store
from jitney_core.tasks.waits import ForModel
from jitney_supervisor.decisions.symptoms import Symptoms
from jitney_supervisor.decisions.world import Share, World
from jitney_supervisor.shell.stored_answers import StoredAnswers

_log = structlog.get_logger()

_LOOKS_PER_LEASE = 5
_LEASES_A_FINDING_LASTS = 3
_PROBES_PER_CALM = 4
_PROBE = Prompt([Message("user", "Reply with OK.")])


class Governor:
    def __init__(self, world: World, store: Store, woken: asyncio.Event) -> None:
        self._world = world
        self._store = store
        self._woken = woken
        self._settings = world.settings.degradation
        self._symptoms = Symptoms(self._settings, world.supervisor_id)
        self._answers = StoredAnswers(world, store)
        self._has_reported = False

    def observe(self, share: Share) -> None:
        self._answers.observe(share)
        hear, now = self._symptoms.hear, self._world.now
        for task in share.changed if self._settings.automatic else ():
            for event, _ in task.fresh:
                hear(event, now)

    async def run(self) -> None:
        while True:
            started_at, cpu_seconds = time.monotonic(), time.process_time()
            await asyncio.sleep(self._world.settings.lease_seconds / _LOOKS_PER_LEASE)
            if self._settings.automatic:
                cpu = (time.process_time() - cpu_seconds) / (time.monotonic() - started_at)
                self._symptoms.review(clock.now(), cpu=cpu, waiting=self._waiting())
            await self.confer()

    async def confer(self) -> None:
        world, causes = self._world, list(self._symptoms.causes.values())
        with suppress(Unreachable):  # The levels then stay as they are.
            if causes or self._has_reported:
                until = clock.now() + _LEASES_A_FINDING_LASTS * world.settings.lease_seconds
                await report_causes(self._store, world.supervisor_id, causes, until)
                self._has_reported = bool(causes)
            agreed = (await read_degradation(self._store)).causes
            if (levels := frozenset(cause.level for cause in agreed if cause.level)) != world.degraded:
                _log.warning("degradation changed", levels=sorted(levels), reasons=[it.reason for it in agreed])
                self._change_to(levels)
            if await self._answers.exchange():
                self._woken.set()

    async def keep_probing(self) -> None:
        """At level 3 no task calls a model, so only this can tell that one is back."""
        settings = self._world.settings
        models = Models(
            {
                name: it.model_copy(update={"retries": 0, "max_output_tokens": 16})
                for name, it in settings.models.items()
            },
            Pacer(self._store).take,
        )
        try:
            while True:
                await asyncio.sleep(self._settings.calm_seconds / _PROBES_PER_CALM)
                if Level.NO_MODEL in self._symptoms.causes:
                    self._symptoms.hear_models(clock.now(), up=await _any_answers(models, list(settings.models)))
        finally:
            await models.close()

    def _waiting(self) -> int:
        """Steps whose workers are away are no load on anything."""
        lines = (line for need, line in self._world.queue.lines.items() if self._world.fleet.candidates(need))
        return sum(level.size for line in lines for level in line.levels.values())

    def _change_to(self, levels: frozenset[int]) -> None:
        world = self._world
        if Level.NO_MODEL in world.degraded - levels:
            for task in world.tasks.values():
                for step in task.steps.values():
                    if step.wait == ForModel():
                        world.timers.set(step, world.now)
        share = SHARE_UNDER_LOAD if Level.LOAD in levels else 1
        world.degraded, world.planner.limit = levels, max(int(world.settings.planner.max_tasks * share), 1)
        self._woken.set()


async def _any_answers(models: Models, names: list[str]) -> bool:
    for name in names:
        try:
            await models.complete(_PROBE, name)
        except (ModelsDown, Unreachable):
            continue
        except JitneyError:
            return True  # A refusal is for the tasks to meet, which then say what is wrong.
        return True
    return False
