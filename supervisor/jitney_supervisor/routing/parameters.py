"""A playbook's parameters, from what the request gives by name and what its text mentions. Nothing is guessed."""

import difflib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Literal

from jitney_core import limits, values
from jitney_core.errors import InputError, shorten
from jitney_core.plans.model import Playbook
from jitney_core.values import Json
from jitney_supervisor.routing.kinds import Kind
from jitney_supervisor.routing.mentions import Unsearchable

Code = Literal["missing_parameter", "ambiguous_parameter", "bad_parameter"]


class ParameterError(InputError):
    def __init__(self, message: str, *, code: Code, name: str) -> None:
        super().__init__(message)
        self.code = code
        self.name = name


def bind(playbook: Playbook, given: Mapping[str, Json], *, text: str, at: float) -> dict[str, Json]:
    """Each parameter as it was given, else as the text mentions it, else its default. `at` is the task's own time."""
    schema = playbook.parameters
    kinds = _kinds(values.encode(schema))
    bound = {name: _convert(playbook, name, kind, given[name]) for name, kind in kinds.items() if name in given}
    extras = {name: value for name, value in given.items() if name not in kinds}
    defaults = {}
    for name, kind in kinds.items():
        if name in given:
            continue
        if mention := _find(playbook, name, kind, text, bound):
            bound[name] = _convert(playbook, name, kind, mention)
        elif "default" in schema["properties"][name]:
            defaults[name] = values.to_json(schema["properties"][name]["default"])
        elif name in schema.get("required", ()):
            absent = "The text holds none. " if kind.mentions and text else ""
            raise ParameterError(
                f"Playbook {playbook.name!r} needs {name!r}: {kind.wanted}. {absent}{_advice(name, extras)}",
                code="missing_parameter",
                name=name,
            )
    # Upstream systems attach keys of their own, which only a playbook with **kwargs asks to see.
    return bound | defaults | (extras if schema.get("additionalProperties") else {})


@lru_cache(maxsize=4_096)
def _kinds(encoded_schema: bytes) -> dict[str, Kind]:
    schema = values.decode(encoded_schema)
    return {name: Kind(field, schema.get("$defs", {})) for name, field in schema.get("properties", {}).items()}


def _convert(playbook: Playbook, name: str, kind: Kind, value: Json) -> Json:
    try:
        return kind.convert(value)
    except InputError as fault:
        raise ParameterError(
            f"Playbook {playbook.name!r} cannot take {_show(value)} as {name!r}. {fault}",
            code="bad_parameter",
            name=name,
        ) from None


def _find(playbook: Playbook, name: str, kind: Kind, text: str, bound: Mapping[str, Json]) -> str | None:
    def ambiguous(reason: str) -> ParameterError:
        return ParameterError(
            f"Playbook {playbook.name!r} cannot tell {name!r} from the text: {reason}. Give it as a parameter.",
            code="ambiguous_parameter",
            name=name,
        )

    if not text or kind.mentions is None:
        return None
    mentions = kind.mentions.within(text)
    try:
        first = next(mentions, None)
        second = next((mention for mention in mentions if mention != first), None)
    except Unsearchable as reason:
        raise ambiguous(str(reason)) from None
    if second:
        raise ambiguous(f"it could be {_show(first)} or {_show(second)}")
    if first and (rival := next((other for other, value in bound.items() if value == first), None)):
        raise ambiguous(f"the only match, {_show(first)}, also fits {rival!r}")
    return first


def _advice(name: str, extras: Iterable[str]) -> str:
    folded = {extra[: limits.NAME_CHARACTERS].lower(): extra for extra in extras}
    if near := difflib.get_close_matches(name.lower(), folded, n=1):
        return f"The request has {_show(folded[near[0]])}, which the playbook does not take: rename it."
    return "Give it as a parameter."


def _show(value: Json) -> str:
    return shorten(repr(value), 80)
