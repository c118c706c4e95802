"""A playbook's parameters, from what the request gives by name and what its text mentions. Nothing is guessed."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import Literal, NamedTuple

from jitney_core import limits, values
from jitney_core.errors import InputError, shorten
from jitney_core.plans.model import Playbook
from jitney_core.values import Json, Schema
from jitney_core.values.file_type import MARK
from jitney_supervisor.routing.kinds import ParameterType, branches
from jitney_supervisor.routing.mentions.by_type import finder_for
from jitney_supervisor.routing.mentions.finder import Mention, MentionFinder, Unclear, names_currency

Code = Literal["missing_parameter", "ambiguous_parameter", "bad_parameter"]


class ParameterError(InputError):
    def __init__(self, message: str, *, code: Code, name: str) -> None:
        super().__init__(message)
        self.code = code
        self.name = name


class DeclaredParameter(NamedTuple):
    name: str
    kind: ParameterType
    required: bool
    finder: MentionFinder | None


def bind(playbook: Playbook, given: Mapping[str, Json], *, text: str, today: date) -> dict[str, Json]:
    """Each parameter as it was given, else as the text mentions it, else its default. `today` is the sender's date."""
    schema = playbook.parameters
    currency = next((it for name, it in given.items() if text and isinstance(it, str) and names_currency(name)), "")
    examples = tuple(playbook.examples) if text else ()
    declared = declared_parameters(values.encode(schema), examples, currency[: limits.NAME_CHARACTERS])
    bound = {name: _convert(playbook, each, given[name]) for name, each in declared.items() if name in given}
    extras = {name: value for name, value in given.items() if name not in declared}
    defaults = {}
    for name, parameter in declared.items():
        if name in given:
            continue
        if (mentioned := _find(playbook, parameter, text, today, bound)) is not None:
            bound[name] = _convert(playbook, parameter, mentioned)
        elif "default" in schema["properties"][name]:
            defaults[name] = values.to_json(schema["properties"][name]["default"])
        elif parameter.required:
            absent = "The text holds none. " if parameter.finder and text else ""
            raise ParameterError(
                f"Playbook {playbook.name!r} needs {name!r}: {parameter.kind.wanted}. {absent}{_advice(name, extras)}",
                code="missing_parameter",
                name=name,
            )
    # Upstream systems attach keys of their own, which only a playbook with **kwargs asks to see.
    return bound | defaults | (extras if schema.get("additionalProperties") else {})


def with_attachments(playbook: Playbook, given: Mapping[str, Json], files: Sequence[Json]) -> dict[str, Json]:
    """A message's files fill the one parameter that takes them. If several could, none is guessed."""
    schema = playbook.parameters
    fitting = {
        name: value
        for name, field in (schema.get("properties", {}) if files else {}).items()
        if name not in given and (value := files_as(field, schema.get("$defs", {}), files)) is not None
    }
    return {**given, **fitting} if len(fitting) == 1 else dict(given)


def files_as(schema: Schema, definitions: Schema, files: Sequence[Json]) -> Json:
    """The files as a value of this type, which is a `File` or a list of them. None for any other."""

    def takes_file(option: Schema) -> bool:
        return any(MARK in branch.get("properties", ()) for branch in branches(option, definitions))

    if len(files) == 1 and takes_file(schema):
        return files[0]
    items = (branch.get("items") for branch in branches(schema, definitions))
    return list(files) if files and any(isinstance(it, dict) and takes_file(it) for it in items) else None


def takes_files(schema: Schema) -> bool:
    return files_as(schema, schema.get("$defs", {}), [{}]) is not None


@lru_cache(maxsize=4_096)
def declared_parameters(
    encoded_schema: bytes, examples: tuple[str, ...], currency: str = ""
) -> dict[str, DeclaredParameter]:
    """`currency` is what the request gives by that name. An amount in its text must then be in that currency."""
    schema = values.decode(encoded_schema)
    definitions = schema.get("$defs", {})
    fields = schema.get("properties", {})
    kinds = {name: ParameterType(field, definitions) for name, field in fields.items()}
    required = {name for name in schema.get("required", ()) if "default" not in fields.get(name, ())}
    finders = {
        name: finder_for(name, kinds, definitions, examples, currency, required=name in required) for name in kinds
    }
    return {name: DeclaredParameter(name, kind, name in required, finders[name]) for name, kind in kinds.items()}


def _convert(playbook: Playbook, parameter: DeclaredParameter, value: Json) -> Json:
    try:
        return parameter.kind.convert(value)
    except InputError as fault:
        raise ParameterError(
            f"Playbook {playbook.name!r} cannot take {_show(value)} as {parameter.name!r}. {fault}",
            code="bad_parameter",
            name=parameter.name,
        ) from None


def _find(playbook: Playbook, parameter: DeclaredParameter, text: str, today: date, bound: Mapping[str, Json]) -> Json:
    """The one value that the text gives the parameter, or None."""
    if not text or parameter.finder is None:
        return None
    try:
        if len(text) <= parameter.finder.most_characters:
            return _only(parameter.finder.within(text, today), bound)
        if parameter.required:
            raise Unclear(f"it is over {parameter.finder.most_characters:,} characters long")
    except Unclear as reason:
        raise ParameterError(
            f"Playbook {playbook.name!r} cannot tell {parameter.name!r} from the text: {reason}. "
            "Give it as a parameter.",
            code="ambiguous_parameter",
            name=parameter.name,
        ) from None
    return None  # A whole document is material to work on, and should not be refused for having numbers in it.


def _only(mentions: Iterator[Mention], bound: Mapping[str, Json]) -> Json:
    if (first := next(mentions, None)) is None:
        return None
    if second := next((mention for mention in mentions if mention.value != first.value), None):
        raise Unclear(f"it could be {_show(first.value)} or {_show(second.value)}")
    for rival, value in bound.items():
        if not first.labelled and _same(first.value, value):
            raise Unclear(f"the only match, {_show(first.value)}, also fits {rival!r}")
    return first.value


def _same(mentioned: Json, value: Json) -> bool:
    """A number is mentioned as its digits, and may have been converted since."""
    if isinstance(value, int | float) and isinstance(mentioned, str):
        with suppress(ValueError):
            return float(mentioned) == value and not isinstance(value, bool)
    return bool(mentioned == value)


def _advice(name: str, extras: Iterable[str]) -> str:
    folded = {extra[: limits.NAME_CHARACTERS].lower(): extra for extra in extras}
    if near := difflib.get_close_matches(name.lower(), folded, n=1):
        return f"The request has {_show(folded[near[0]])}, which the playbook does not take: rename it."
    return "Give it as a parameter."


def _show(value: Json) -> str:
    return shorten(repr(value), 80)
