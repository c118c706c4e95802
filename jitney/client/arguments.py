"""From what callers write to what goes on the wire. Whatever cannot work is refused here, before anything is sent."""

import getpass
import os
import reprlib
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, TypeVar

import msgspec

from jitney.signals import SIGNALS, Decision
from jitney_core import values
from jitney_core.errors import InputError, shorten
from jitney_core.plans.declarations import name_of
from jitney_core.process import clock
from jitney_core.tasks.requests import check_name, check_score, check_signal_name, clamp_priority, parse_start
from jitney_core.values import Json
from jitney_core.wire import ControlSignal, Selector

T = TypeVar("T")

_WIRE_NAMES = {"priority": "new_priority", "comment": "reason"}
"""The fields of a signal's body that `ControlSignal` calls something else."""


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


def start_of(when: datetime | timedelta | float | None) -> float | None:
    if isinstance(when, timedelta):
        return clock.now() + when.total_seconds()
    return None if when is None else parse_start(when)


def encode_signal(name: str, arguments: Mapping[str, Any], selector: Selector | None = None) -> ControlSignal:
    """`arguments` holds the fields of the signal's body."""
    checked: dict[str, Any] = {}
    for field in SIGNALS[name].fields:
        value = arguments[field.name]
        match field.name:
            case "reason" | "comment":
                value = shorten(str(value))
            case "priority":
                value = priority_of(value)
            case "score":
                check_score(value)
            case "name":
                check_signal_name(value)
            case "id" | "tenant" if value is not None:
                check_name(f"signal's {field.name}", value)
            case "value":
                value = values.encode(values.to_json(value))
            case _:
                value = converted(field.name, value, field.type)
        checked[_WIRE_NAMES.get(field.name, field.name)] = value
    return ControlSignal(type=SIGNALS[name].wire_type, selector=selector, **checked)


def decode_signal(wire: ControlSignal, by: str) -> tuple[str, Decision]:
    """The signal's name and body, as the HTTP API takes them."""
    wire_type = ControlSignal.SignalType.Name(wire.type)
    name, signal = next(it for it in SIGNALS.items() if it[1].wire_type == wire_type)
    arguments = {it.name: getattr(wire, _WIRE_NAMES.get(it.name, it.name)) for it in signal.fields}
    if wire.type == ControlSignal.SEND:
        arguments |= {"value": values.decode(wire.value), "tenant": wire.tenant if wire.HasField("tenant") else None}
    return name, signal.body(**arguments, by=by)


def selector_of(tenant: str | None, playbook: object, labels: Mapping[str, str] | None) -> Selector:
    if tenant is None and not playbook and not labels:
        raise InputError("No tasks were named. Give a tenant, a playbook or labels.")
    playbook = name_of("playbook", playbook or "")
    check_name("tenant", "" if tenant is None else tenant)
    check_name("playbook", playbook)
    return Selector(tenant=tenant, playbook=playbook, labels=converted("labels", labels or {}, dict[str, str]))


def login_name() -> str:
    """Who decides, where no name was given."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"user {os.getuid()}"
