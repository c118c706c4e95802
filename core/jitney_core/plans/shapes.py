"""What JSON Schemas say about a value before it exists.

Every doubt goes the plan's way: a keyword that is not understood allows anything, and types convert as they do in
pydantic's lax mode. So whatever is ruled out here would have failed when it ran.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic_core import SchemaError, SchemaValidator, ValidationError

from jitney_core import values
from jitney_core.plans.templates import Key, as_index
from jitney_core.values import Json, Schema

_SCALARS = frozenset({"string", "integer", "number", "boolean"})
_TIMES = {"date": "date", "date-time": "datetime", "time": "time", "duration": "timedelta"}
_BOUNDS = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}
_TEXT_BOUNDS = {"minLength": "min_length", "maxLength": "max_length", "pattern": "pattern"}


class Option(NamedTuple):
    """One form that a value may take."""

    type: str | None
    """None if it could be anything."""
    schema: Schema
    root: Schema
    """Where `$ref` leads."""

    def inner(self, schema: object) -> "Shape":
        return shape_of(schema, self.root)

    def field(self, name: str) -> "Shape":
        if name in self.schema.get("properties", ()):
            return self.inner(self.schema["properties"][name])
        return ANY if "patternProperties" in self.schema else self.inner(self.schema.get("additionalProperties"))

    def element(self) -> "Shape":
        return ANY if "prefixItems" in self.schema else self.inner(self.schema.get("items"))


Shape = list[Option]

ANY: Shape = [Option(None, {}, {})]
NULL: Shape = [Option("null", {}, {})]
TEXT: Shape = [Option("string", {}, {})]


class ListOf(Option):
    """The value of an `each` step, whose elements' options may come from several schemas."""

    def element(self) -> Shape:
        return list(self.schema["options"])


def list_of(element: Shape) -> Shape:
    return [ListOf("array", {"options": element}, {})]


def shape_of(schema: object, root: Schema | None = None) -> Shape:
    """A schema's alternatives, with references and unions opened."""
    if not isinstance(schema, dict) or not schema:
        return ANY
    root = root or schema
    shape, pending, seen = [], [schema], set()
    while pending:
        node = pending.pop()
        if not isinstance(node, dict):
            return ANY
        if isinstance(target := node.get("$ref"), str):
            if target not in seen:
                seen.add(target)
                pending.append(root.get("$defs", {}).get(target.removeprefix("#/$defs/")))
        elif union := node.get("anyOf") or node.get("oneOf"):
            pending += reversed(union)
        else:
            types = node.get("type")
            shape += [Option(name, node, root) for name in (types if isinstance(types, list) else [types])]
    return shape or ANY


def part(shape: Shape, key: Key) -> Shape:
    """The shape of `value[key]`, which is empty if there can be no such part. A part of null is null."""
    parts: Shape = []
    for option in shape:
        if option.type is None:
            return ANY
        if option.type == "object" and _may_hold(option.schema, str(key)):
            parts += option.field(str(key))
        elif option.type == "array" and as_index(key) is not None:
            parts += option.element()
    if any(option.type == "null" for option in shape) and (parts or all(option.type == "null" for option in shape)):
        parts += NULL
    return list({(option.type, id(option.schema)): option for option in parts}.values())


def may_convert(source: Shape, target: Shape) -> bool:
    """Whether some value of the source would be accepted, going by types alone."""
    return any(_may_convert(given.type, wanted) for given in source for wanted in target)


def accepts(option: Option, value: Json) -> bool:
    """Whether a value that is neither a list nor an object would be accepted."""
    choices = [option.schema["const"]] if "const" in option.schema else option.schema.get("enum")
    if choices and all(isinstance(choice, str) for choice in choices):
        return value in choices
    if option.type not in _SCALARS:
        return option.type is None or (option.type == "null" and value is None)
    validate = _validator(_core_schema(option))
    # The schema does not say whether text is stripped before it is measured.
    return validate(value) or (isinstance(value, str) and validate(value.strip()))


def describe(shape: Shape) -> str:
    def one(option: Option) -> str:
        shown = ("format", "enum", "const", *_BOUNDS, *_TEXT_BOUNDS)
        details = ", ".join(f"{key} {option.schema[key]}" for key in shown if key in option.schema)
        return f"{option.type or 'anything'} ({details})" if details else option.type or "anything"

    return " or ".join(dict.fromkeys(map(one, shape)))


def _may_hold(schema: Schema, name: str) -> bool:
    """A model's schema lists its fields and says nothing of others, and its values have no others."""
    fields = schema.get("properties")
    is_open = schema.get("additionalProperties", not fields) is not False
    return is_open or name in (fields or ()) or "patternProperties" in schema or "allOf" in schema


def _may_convert(given: str | None, wanted: Option) -> bool:
    if given is None or wanted.type is None or given == wanted.type:
        return True
    if wanted.type == "string":
        return given in ("integer", "number") and wanted.schema.get("format") in _TIMES
    return given in _SCALARS and wanted.type in _SCALARS


def _core_schema(option: Option) -> tuple[tuple[str, Any], ...]:
    schema = option.schema
    if option.type == "boolean":
        return (("type", "bool"),)
    if option.type != "string":
        kind, bounds = "int" if option.type == "integer" else "float", _BOUNDS
    elif "format" in schema:
        kind, bounds = _TIMES.get(schema["format"], "str"), {}
    else:
        kind, bounds = "str", _TEXT_BOUNDS
    given = ((name, schema[key]) for key, name in bounds.items() if type(schema.get(key)) in (int, float, str))
    return (("type", kind), *given)


@functools.lru_cache(maxsize=1024)
def _validator(core_schema: tuple[tuple[str, Any], ...]) -> Callable[[Json], bool]:
    try:
        validator = SchemaValidator(dict(core_schema))
    except SchemaError:  # Such as a pattern with a look-ahead, which only Python's own engine reads.
        validator = SchemaValidator(dict(core_schema[:1]))

    def validate(value: Json) -> bool:
        try:
            validator.validate_json(values.canonical(value))
        except ValidationError:
            return False
        return True

    return validate
