"""What a person may write about a tool. The keywords of `@app.tool` and the keys of a YAML file are the same."""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypedDict, get_args

import msgspec

from jitney_core import values
from jitney_core.errors import DefinitionError, InputError, nearest
from jitney_core.plans.declarations import short_name_of
from jitney_core.plans.manifest import Effect, ToolExample
from jitney_core.plans.parsing import Malformed, show
from jitney_core.process import clock
from jitney_core.services.memory import MOST_CORROBORATION
from jitney_core.services.tools import EVERY_ARGUMENT
from jitney_core.values import Schema
from jitney_core.values.rules import Rule
from jitney_tools.contracts.contract import Contract, Rate

DAY = 86_400.0

_PERIODS = {"second": 1.0, "minute": 60.0, "hour": 3_600.0, "day": DAY}
_RATE = re.compile(rf"\s*([1-9][0-9]{{0,8}})\s*/\s*({'|'.join(_PERIODS)})\s*")


class ToolOptions(TypedDict, total=False):
    """The keywords of `@app.tool`. Rules are CEL, over the arguments, `caller` and `tenant`."""

    name: str | None
    """Unset: the function's."""
    description: str
    """What it is for. Unset: the docstring."""
    not_for: str
    """When not to use it."""
    fields: Mapping[str, str]
    """What each argument means."""
    examples: Sequence[Mapping[str, Any]]
    """Each has `arguments`, and may have a `result` and the `request` that led to it."""
    errors: Mapping[str, str]
    """How to recover from each error code. It is added to the error's message."""
    effect: Effect
    """`write` unless you say otherwise."""
    owner: str
    essential: bool
    """False lets it be switched off under load."""
    usual_latency: clock.Duration

    rules: str | Sequence[str] | Mapping[str, str]
    """What must hold of the arguments, such as `end >= start`. A map gives each rule its message."""
    allow: str
    """Who may make which calls."""
    needs_approval: str | bool
    """When a person must agree first: always, or when a rule holds."""
    corroborate: bool | int | str | Sequence[str] | Mapping[str, int]
    """The arguments that a model agent may not take from one memory alone, or how many sources they need (two)."""
    review: str | bool
    """When a person must see the result first: always, or when a rule holds, which may also read `result`."""
    escalate: bool
    """Ask a person what to do about a fatal error."""
    queue: str
    """Where its reviews wait."""
    once: str | None
    """An argument. Each tenant gets one write for each of its values, across all tasks."""
    undo: str | Callable[..., Any]
    """A tool that reverses a call if its task fails or is cancelled. It gets the arguments it names, and `result`."""

    timeout: clock.Duration | None
    """For each try. Unset: the `tools.timeout_seconds` setting."""
    retries: int
    """Further tries after a transient error. A write gets them only after a `ToolError`."""
    breaker: int
    """After this many failed calls in a row, calls are refused for a while. 0: never."""
    rate: float | str
    """Over all instances: tries a second, or text such as `"100/minute"`."""
    concurrency: int
    """How many calls may run at once, over all instances."""
    fallback: str | Callable[..., Any]
    """A tool that takes the same arguments, for when this one cannot answer."""
    stale: bool | clock.Duration
    """How old a result may be to stand in when a read cannot answer. True is a day."""


def amend(contract: Contract, options: Mapping[str, object]) -> Contract:
    """The contract with these options in place of its own. Raises `Malformed`."""
    label = f"Tool {contract.name!r}"
    changes: dict[str, Any] = {}
    for option, given in options.items():
        if option not in _READERS:
            raise Malformed(f"{label} has no option {option!r}. {nearest(option, _READERS)}", (option,))
        if given is None:
            continue
        try:
            value = _READERS[option](given)
            if option == "fields":
                value = _with_meanings(contract.input, value)
        except (DefinitionError, InputError) as error:
            raise Malformed(f"{label}: {option} is {show(given)}. {error}", (option,)) from None
        changes[_RENAMED.get(option, option)] = value
    return dataclasses.replace(contract, **changes)


def _typed(kind: Any, advice: str) -> Callable[[object], Any]:
    def read(given: object) -> Any:
        try:
            return msgspec.convert(values.to_json(given), kind)
        except msgspec.ValidationError:
            raise DefinitionError(f"Give {advice}.") from None

    return read


_text = _typed(str, "text")
_flag = _typed(bool, "true or false")
_texts = _typed(dict[str, str], "a map of names to sentences")


def _whole(least: int) -> Callable[[object], int]:
    def read(given: object) -> int:
        if type(given) is not int or given < least:
            raise DefinitionError(f"Give a whole number, {least} or more.")
        return given

    return read


def _seconds(given: object) -> float:
    is_duration = isinstance(given, int | float | timedelta) and not isinstance(given, bool)
    if is_duration and 0 < (seconds := clock.seconds(given)) < math.inf:  # type: ignore[arg-type]
        return seconds
    raise DefinitionError("Give a finite number of seconds above 0.")


def _oldest_stale(given: object) -> float:
    if isinstance(given, bool):
        return DAY if given else 0.0
    return _seconds(given)


def _rate(given: object) -> Rate:
    if isinstance(given, str) and (match := _RATE.fullmatch(given)):
        return Rate(int(match[1]), _PERIODS[match[2]])
    if isinstance(given, int | float) and not isinstance(given, bool) and 0 < given < math.inf:
        return Rate(given, 1.0)
    raise DefinitionError(f"Give calls a second, or text such as '100/minute'. Periods: {', '.join(_PERIODS)}.")


def _tool_name(given: object) -> str:
    name: str = _text(short_name_of("tool", given))
    return name


def _condition(given: Any) -> Rule | bool:
    return given if isinstance(given, bool) else Rule(given)


def _corroboration(given: object) -> dict[str, int]:
    if isinstance(given, bool):
        return {EVERY_ARGUMENT: 2} if given else {}
    if isinstance(given, int):
        given = {EVERY_ARGUMENT: given}
    advice = f"true, the names of arguments, a number of sources from 1 to {MOST_CORROBORATION}, or a map of both"
    read = _typed(dict[str, int] | list[str], advice)([given] if isinstance(given, str) else given)
    sources: dict[str, int] = read if isinstance(read, dict) else dict.fromkeys(read, 2)
    if not all(1 <= needed <= MOST_CORROBORATION for needed in sources.values()):
        raise DefinitionError(f"Give {advice}.")
    return sources


def _rules(given: Any) -> list[tuple[Rule, str]]:
    if isinstance(given, Mapping):
        return [(Rule(rule), _text(message)) for rule, message in given.items()]
    return [(Rule(rule), "") for rule in (given if isinstance(given, list | tuple) else [given])]


def _with_meanings(schema: Schema, meanings: dict[str, str]) -> Schema:
    fields = dict(schema.get("properties", {}))
    for name, meaning in meanings.items():
        if not isinstance(fields.get(name), dict):
            raise DefinitionError(f"{name!r} is not an argument. {nearest(name, fields)}")
        fields[name] = fields[name] | {"description": meaning}
    return schema | {"properties": fields}


_READERS: dict[str, Callable[[Any], Any]] = {
    "name": _text,
    "description": lambda given: _text(given).strip(),
    "not_for": _text,
    "fields": _texts,
    "examples": _typed(list[ToolExample], "a list of maps with 'arguments', and perhaps 'result' and 'request'"),
    "errors": _texts,
    "effect": _typed(Effect, f"one of {', '.join(get_args(Effect))}"),
    "owner": _text,
    "essential": _flag,
    "usual_latency": _seconds,
    "rules": _rules,
    "allow": Rule,
    "needs_approval": _condition,
    "corroborate": _corroboration,
    "review": _condition,
    "escalate": _flag,
    "queue": _text,
    "once": _typed(str, "the name of one argument"),
    "undo": _tool_name,
    "timeout": _seconds,
    "retries": _whole(0),
    "breaker": _whole(0),
    "rate": _rate,
    "concurrency": _whole(1),
    "fallback": _tool_name,
    "stale": _oldest_stale,
}
_RENAMED = {"fields": "input", "usual_latency": "usual_seconds", "timeout": "timeout_seconds", "stale": "stale_seconds"}
