"""Mending arguments that break their schema, where the mistake has only one reading.

Every edit answers a violation that the validator found, so a valid call is never changed.
"""

import copy
import re
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from jsonschema_rs import ValidationError
from jsonschema_rs import ValidationErrorKind as Kind

from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.values import Json, Schema, schemas

_ROUNDS = 5  # One edit can uncover the next: JSON in a string may itself hold "3" for 3.
_LEFT_OUT = object()
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d{1,2})\2(\d{1,2})((?:[T ]\d\d:.+)?)", re.ASCII)
_TYPES = {
    "null": (type(None),),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "array": (list,),
    "object": (dict,),
}


class _Edit(NamedTuple):
    path: list[str | int]
    old: Json
    new: Json

    def __str__(self) -> str:
        new = "left out" if self.new is _LEFT_OUT else f"read as {schemas.show(self.new)}"
        return f"{schemas.field_name(self.path)}: {schemas.show(self.old)} {new}"


def repair(schema: Schema, arguments: Json) -> tuple[Json, list[str]]:
    """Arguments that fit the schema, and what was changed to get them. Raises `InputError` if there are none."""
    mended = arguments
    made: list[_Edit] = []
    for _ in range(_ROUNDS):
        errors = list(schemas.violations(schema, mended))
        if not errors:
            return mended, [str(edit) for edit in made]
        edits, _ = _edits_for_all(errors)
        if not edits:
            break
        made += edits
        mended = _apply(edits, mended)
    raise InputError(" ".join(_unmended(schemas.faults(schema, arguments), schemas.faults(schema, mended))))


def _unmended(as_sent: list[str], left: list[str]) -> list[str]:
    """A field that repair has settled is not named, or a model would set about the wrong one.

    Any other is shown as it was sent, and then with the fault that a repair has uncovered in it.
    """
    fields = {fault.partition(": ")[0] for fault in left}
    return list(dict.fromkeys([fault for fault in as_sent if fault.partition(": ")[0] in fields] + left)) or as_sent


def _edits_for_all(errors: list[ValidationError]) -> tuple[list[_Edit], bool]:
    """The edits that can be made, and whether they answer every error."""
    edits: dict[tuple[str | int, ...], _Edit] = {}
    mendable = [(error, _edits_for(error)) for error in errors]
    for _, found in mendable:
        for edit in found or ():
            edits.setdefault(tuple(edit.path), edit)
    # One value can break two keywords, such as `type` and `enum`. An edit for either will do.
    return list(edits.values()), all(found or tuple(error.instance_path) in edits for error, found in mendable)


def _edits_for(error: ValidationError) -> list[_Edit] | None:
    path, value = error.instance_path, error.instance
    if value is None:
        # Only for a declared field. In a list or a map, leaving it out would lose an item.
        is_field = path and ("properties", path[-1]) in pairwise(error.evaluation_path)
        return [_Edit(path, None, _LEFT_OUT)] if is_field else None
    if isinstance(error.kind, Kind.AnyOf | Kind.OneOfNotValid):
        ways = [edits for edits, is_whole in map(_edits_for_all, error.kind.context) if edits and is_whole]
        return ways[0] if ways and all(way == ways[0] for way in ways) else None
    readings = _readings(error.kind, value) if isinstance(value, str) else []
    return [_Edit(path, value, readings[0])] if len(readings) == 1 else None


def _readings(kind: Kind, text: str) -> list[Json]:
    match kind:
        case Kind.Type(types):
            return [value for value in _as_json(text) if any(type(value) in _TYPES.get(name, ()) for name in types)]
        case Kind.Enum(options):
            return [option for option in options if _spells(text, option)]
        case Kind.Constant(option) if _spells(text, option):
            return [option]
        case Kind.Format("date" | "date-time") if date := _YEAR_FIRST.fullmatch(text.strip()):
            year, _, month, day, time = date.groups()
            return [f"{year}-{month:0>2}-{day:0>2}{time}"]
    return []


def _as_json(text: str) -> list[Json]:
    with suppress(InputError):
        return [values.decode(text.lower() if text.lower() in ("true", "false") else text)]
    return []


def _spells(text: str, option: Json) -> bool:
    spelling = option if isinstance(option, str) else values.canonical(option).decode()
    return text.casefold() == spelling.casefold()


def _apply(edits: list[_Edit], arguments: Json) -> Json:
    root = [copy.deepcopy(arguments)]
    for edit in sorted(edits, key=lambda edit: -len(edit.path)):
        *parents, last = [0, *edit.path]
        holder: Json = root
        for part in parents:
            holder = holder[part]
        if edit.new is _LEFT_OUT:
            del holder[last]
        else:
            holder[last] = copy.deepcopy(edit.new)
    return root[0]
