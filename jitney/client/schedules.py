"""The playbooks that run by themselves."""

from collections.abc import Callable
from typing import Any

from jitney.client.task import Task
from jitney.client.transport import Transport
from jitney.signals import SignalOutcome
from jitney_core.errors import InputError
from jitney_core.plans.declarations import name_of
from jitney_core.tasks.requests import check_name
from jitney_core.tasks.schedules import ScheduleStatus

Name = str | Callable[..., Any]


class Schedules:
    """A schedule goes by its playbook's name, as `app.playbook` if several apps have one of that name."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def list(self) -> list[ScheduleStatus]:
        """Those that a supervisor has learned of, by name."""
        return await self._transport.schedules()

    async def pause(self, name: Name) -> SignalOutcome:
        """Skip its runs until it is resumed. A run that is open goes on."""
        return await self._transport.pause_schedule(_checked(name), paused=True)

    async def resume(self, name: Name) -> SignalOutcome:
        """Go on from its next time. The times that passed while it was paused are not made up for."""
        return await self._transport.pause_schedule(_checked(name), paused=False)

    async def trigger(self, name: Name) -> Task:
        """Start a run now, even if the schedule is paused. Its `overlap` applies."""
        return Task(self._transport, await self._transport.trigger_schedule(_checked(name)))


def _checked(name: Name) -> str:
    text: str = name_of("playbook", name)
    if not text:
        raise InputError("No schedule was named. Give its playbook's name.")
    check_name("schedule's name", text)
    return text
