"""Keeps a supervisor's levels of degradation in step with what it sees, what the others see, and what a person set."""

import asyncio
import time
from contextlib import suppress

import structlog
from msgspec.structs import replace

from jitney_core.crew.degradation import Level, read_degradation, report_causes
from jitney_core.errors import JitneyError, Unreachable
from jitney_core.models import Message, Models, ModelsDown, Prompt
from jitney_core.models.pacing import Pacer
from jitney_core.process import clock
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks.repository.writing import PartitionChange
from jitney_supervisor.decisions.degradation_causes import CauseDetector
from jitney_supervisor.decisions.interface import Decision, LevelsChanged
from jitney_supervisor.shell.driver import Driver
from jitney_supervisor.shell.stored_answers import StoredAnswers

_log = structlog.get_logger()

_LOOKS_PER_LEASE = 5
_LEASES_A_FINDING_LASTS = 3
_PROBES_PER_CALM = 4
_PROBE = Prompt([Message("user", "Reply with OK.")])


class DegradationMonitor:
    def __init__(self, driver: Driver, store: Store, partitions: int, settings: Settings, supervisor_id: str) -> None:
        self._driver = driver
        self._store = store
        self._settings = settings
        self._supervisor_id = supervisor_id
        self._detector = CauseDetector(settings.degradation, supervisor_id)
        self._answers = StoredAnswers(driver, store, partitions, settings.retention_seconds)
        self._levels: frozenset[int] = frozenset()
        self._has_reported = False

    def observe(self, change: PartitionChange, _: Decision) -> None:
        self._answers.observe(change)
        for changed in change.tasks if self._settings.degradation.automatic else ():
            for event in changed.events:
                self._detector.hear(event, clock.monotonic())

    async def run(self) -> None:
        while True:
            started_at, cpu_seconds = time.monotonic(), time.process_time()
            await asyncio.sleep(self._settings.lease_seconds / _LOOKS_PER_LEASE)
            if self._settings.degradation.automatic:
                cpu = (time.process_time() - cpu_seconds) / (time.monotonic() - started_at)
                census = await self._driver.census()
                self._detector.review(clock.monotonic(), cpu=cpu, waiting=census.servable)
            await self.agree_on_levels()

    async def agree_on_levels(self) -> None:
        """Store this supervisor's findings, and take the levels that follow from everyone's."""
        epoch = clock.now() - clock.monotonic()  # The detector's times are monotonic, and stored ones are not.
        causes = [replace(it, since=it.since + epoch) for it in self._detector.causes.values()]
        with suppress(Unreachable):  # The levels then stay as they are.
            if causes or self._has_reported:
                until = clock.now() + _LEASES_A_FINDING_LASTS * self._settings.lease_seconds
                await report_causes(self._store, self._supervisor_id, causes, until)
                self._has_reported = bool(causes)
            agreed = (await read_degradation(self._store)).causes
            if (levels := frozenset(cause.level for cause in agreed if cause.level)) != self._levels:
                _log.warning("degradation changed", levels=sorted(levels), reasons=[it.reason for it in agreed])
                self._levels = levels
                self._driver.submit(LevelsChanged(levels))
            await self._answers.save_and_find()

    async def keep_probing(self) -> None:
        """At level 3 no task calls a model, so only this can tell that one is back."""
        settings = self._settings
        models = Models(
            {
                name: it.model_copy(update={"retries": 0, "max_output_tokens": 16})
                for name, it in settings.models.items()
            },
            Pacer(self._store).take,
        )
        try:
            while True:
                await asyncio.sleep(settings.degradation.calm_seconds / _PROBES_PER_CALM)
                if Level.NO_MODEL in self._detector.causes:
                    self._detector.hear_models(clock.monotonic(), up=await _any_answers(models, list(settings.models)))
        finally:
            await models.close()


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
