"""From what callers write to what goes on the wire. Whatever cannot work is refused here, before anything is sent."""

import reprlib
from collections.abc import Mapping
from datetime import timedelta
from typing import TypeVar

import msgspec

from jitney_core import values
from jitney_core.errors import InputError, shorten
from jitney_core.plans.declarations import name_of
from jitney_core.process import clock
from jitney_core.tasks.requests import check_name, clamp_priority
from jitney_core.values import Json
from jitney_core.wire import ControlSignal, Selector

T = TypeVar("T")


def converted(what: str, value: object, kind: type[T], secrets: list[Json] | None = None) -> T:
    """The value as its receiver will see it, provided that it has the right shape."""
    try:
        return msgspec.convert(values.to_json(value, secrets), kind)
    except msgspec.ValidationError as error:
        raise InputError(f"The {what} cannot be {reprlib.repr(value)}. {error}.") from None


def whole_number(what: str, value: object, *, least: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or (least is not None and value < least):
        bound = "" if least is None else f" from {least} up"
        raise InputError(f"`{what}` is {reprlib.repr(value)}. Give a whole number{bound}.")
    return value


def priority_of(priority: int) -> int:
    return clamp_priority(whole_number("priority", priority))


def seconds_of(what: str, duration: clock.Duration | None) -> float | None:
    if duration is None:
        return None
    if isinstance(duration, bool) or not isinstance(duration, int | float | timedelta) or duration != duration:
        raise InputError(f"The {what} is {reprlib.repr(duration)}. Give seconds or a timedelta.")
    return clock.seconds(duration)


def signal_of(
    kind: "ControlSignal.SignalType", reason: str, *, priority: int | None = None, selector: Selector | None = None
) -> ControlSignal:
    return ControlSignal(type=kind, reason=shorten(str(reason)), new_priority=priority, selector=selector)


def selector_of(tenant: str | None, playbook: object, labels: Mapping[str, str] | None) -> Selector:
    if tenant is None and not playbook and not labels:
        raise InputError("No tasks were named. Give a tenant, a playbook or labels.")
    playbook = name_of("playbook", playbook or "")
    check_name("tenant", "" if tenant is None else tenant)
    check_name("playbook", playbook)
    return Selector(tenant=tenant, playbook=playbook, labels=converted("labels", labels or {}, dict[str, str]))
