"""The type of one parameter: what it accepts, and how text is read as a value of it."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import time

import jsonschema_rs
from pydantic_core import SchemaValidator, core_schema

from jitney_core import limits, values
from jitney_core.errors import InputError, shorten
from jitney_core.values import Json, Schema
from jitney_core.values.spellings import plain_number, written_moment

_INTEGER = re.compile(r"([+-]?[0-9]{1,100})(\.0)?")
_NUMBER = re.compile(r"[+-]?([0-9]{1,100}(\.[0-9]{0,100})?|\.[0-9]{1,100})([eE][+-]?[0-9]{1,3})?")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WANTED = {
    "integer": "a whole number such as 1234",
    "number": "a number such as 1234.5",
    "boolean": "true or false",
    "null": "null",
    "string": "text",
    "array": "a JSON list",
    "object": "a JSON object",
    "date": "a date such as 2024-12-31",
    "date-time": "a date and time such as 2024-12-31T09:30:00Z",
    "time": "a time such as 09:30",
    "duration": "a duration such as PT90S",
}


def _parsed_by(schema: core_schema.CoreSchema) -> Callable[[str], bool]:
    validator = SchemaValidator(schema)
    # Pydantic would take 20240304 for a count of seconds.
    return lambda text: not _NUMBER.fullmatch(text) and validator.isinstance_python(text)


# JSON Schema's own formats refuse values that Python writes: a time with no zone, a fraction of a second.
_FORMATS = {
    "date-time": _parsed_by(core_schema.datetime_schema()),
    "time": _parsed_by(core_schema.time_schema()),
    "duration": _parsed_by(core_schema.timedelta_schema()),
}


class ParameterType:
    def __init__(self, schema: Schema, definitions: Schema) -> None:
        self.branches = list(branches(schema, definitions))
        self.is_decimal = _is_decimal(self.branches)
        if self.is_decimal:  # Its limits are on the number only.
            self.branches = [branch for branch in self.branches if branch["type"] != "string"]
            schema = {"anyOf": self.branches}
        self._validator = jsonschema_rs.Draft202012Validator(
            {**schema, "$defs": definitions}, formats=_FORMATS, validate_formats=True, offline=True
        )

    @property
    def wanted(self) -> str:
        """The type in words, for errors."""
        return shorten(" or ".join(map(_describe, self.branches)), 300)

    def accepts(self, value: Json) -> bool:
        return self._validator.is_valid(value)

    def convert(self, given: Json) -> Json:
        """Raises `InputError`, with the fault as its message, unless the value has exactly one valid reading."""
        if self.accepts(given):
            return given
        if not isinstance(given, str):
            raise self._fault(given)
        text = self._respelled(given.strip())
        readings = [reading for branch in self.branches for reading in _readings(text, branch)]
        valid = [reading for reading in readings if self.accepts(reading)]
        if not valid:
            raise self._fault(readings[0] if readings else given)
        if any(other != valid[0] or isinstance(other, bool) != isinstance(valid[0], bool) for other in valid):
            raise InputError(f"It can be read as {' or as '.join(map(repr, valid))}.")
        return text if self.is_decimal and valid[0] is not None else valid[0]  # A float would lose digits.

    def _respelled(self, text: str) -> str:
        """A spreadsheet rewrites the numbers and dates of any file that it saves."""
        kinds = {branch.get("format", branch.get("type")) for branch in self.branches} - {"null"}
        if kinds <= {"integer", "number"}:
            return plain_number(text)
        if kinds == {"date"} and (moment := written_moment(text)) and moment.timetz() == time():
            return moment.date().isoformat()
        return text

    def _fault(self, value: Json) -> InputError:
        """Name a broken limit or a wrong field, which `wanted` does not cover."""
        error = next(self._validator.iter_errors(value))
        if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.AnyOf):
            error = error.kind.context[0][0]
        if not error.instance_path and error.kind.name in ("type", "format", "pattern", "enum", "const"):
            return InputError(f"Give {self.wanted}.")
        place = f"At {'.'.join(map(str, error.instance_path))}: " if error.instance_path else ""
        return InputError(f"{shorten(place + error.message, 300)}.")


def branches(schema: Schema, definitions: Schema, depth: int = 0) -> Iterator[Schema]:
    """The alternatives of a union, with references followed."""
    if depth > limits.PLAN_DEPTH:
        return  # An alias can name itself.
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf", "oneOf")}
    if "$ref" in schema:
        options = [definitions.get(schema["$ref"].removeprefix("#/$defs/"), {})]
    elif isinstance(schema.get("type"), list):
        options = [{"type": name} for name in schema["type"]]
    else:
        options = schema.get("anyOf") or schema.get("oneOf") or []
    if not options:
        yield schema
    for option in options:
        yield from branches(rest | option, definitions, depth + 1)


def _is_decimal(options: list[Schema]) -> bool:
    """Pydantic writes `Decimal` as a number or plain text."""
    types = [branch.get("type") for branch in options if branch.get("type") != "null"]
    return types == ["number", "string"] and not any(branch.keys() & {"enum", "const", "format"} for branch in options)


def _choices(branch: Schema) -> list[Json]:
    return [branch["const"]] if "const" in branch else branch.get("enum", [])


def spellings(branch: Schema) -> Iterator[tuple[str, Json]]:
    """Each way to write one of an enum's choices, with that choice."""
    declared = branch.get("synonyms")
    for choice in _choices(branch):
        others = synonyms(declared.get(_spell(choice))) if isinstance(declared, dict) else []
        yield from ((spelling, choice) for spelling in (_spell(choice), *others))


def synonyms(declared: Json) -> list[str]:
    """A schema may declare one, or a list."""
    return [phrase for phrase in (declared if isinstance(declared, list) else [declared]) if isinstance(phrase, str)]


def _readings(text: str, branch: Schema) -> Iterator[Json]:
    if _choices(branch):
        yield from (choice for spelling, choice in spellings(branch) if spelling.casefold() == text.casefold())
        return
    match branch.get("type"):
        case "integer" | "number" if whole := _INTEGER.fullmatch(text):
            yield int(whole[1])
        case "number" if _NUMBER.fullmatch(text) and math.isfinite(float(text)):
            yield float(text)
        case "boolean" if text.lower() in _BOOLEANS:
            yield _BOOLEANS[text.lower()]
        case "null" if text in ("", "null"):
            yield None
        case "array" | "object" if text.startswith(("[", "{")):
            with suppress(InputError):
                yield values.decode(text)
        case "string":
            yield text


def _spell(choice: Json) -> str:
    return choice if isinstance(choice, str) else values.encode(choice).decode()


def _describe(branch: Schema) -> str:
    if choices := _choices(branch):
        return f"one of {', '.join(map(_spell, choices))}"
    if "pattern" in branch:
        return f"text that matches {branch['pattern']}"
    if "format" in branch:
        return _WANTED.get(branch["format"], f"a valid {branch['format']}")
    return _WANTED.get(branch.get("type", ""), "any value")
