"""Schemas in a form that servers take. They may allow more than the real ones, which check the reply."""

from collections.abc import Callable

from jitney_core import values
from jitney_core.values import Json, Schema

_COMBINATIONS = ("anyOf", "oneOf", "allOf")
_NOT_AT_THE_TOP = (*_COMBINATIONS, "not", "enum", "const")
_HOLD_SCHEMAS = (*_COMBINATIONS, "items", "prefixItems", "additionalProperties", "not", "if", "then", "else")
_NAME_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_BOUNDS = ("minLength", "maxLength", "minItems", "maxItems")
_LONGEST_BOUND = 100


def for_tool(schema: Schema) -> tuple[Schema, str]:
    """A plain object, as OpenAI and Anthropic insist, and a sentence with the rules that it lost."""
    top = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
    if not (rules := {key: schema[key] for key in _NOT_AT_THE_TOP if key in schema}):
        return _each(top, _with_items), ""
    forms: dict[str, list[Json]] = {}
    _gather_properties(schema, schema, forms, set())
    top["properties"] = {name: _any_of(each) for name, each in forms.items()} | schema.get("properties", {})
    return _each(top, _with_items), f" Its parameters must also fit {values.encode(rules).decode()}"


def for_output(schema: Schema) -> Schema:
    return _each(_each(schema, _with_items), _without_long_bounds)


def _gather_properties(root: Schema, schema: Json, forms: dict[str, list[Json]], seen: set[str]) -> None:
    if not isinstance(schema, dict):
        return
    if (reference := schema.get("$ref", "")).startswith("#/") and reference not in seen:
        section, _, name = reference[2:].partition("/")
        _gather_properties(root, root.get(section, {}).get(name), forms, seen | {reference})
    for name, form in schema.get("properties", {}).items():
        forms.setdefault(name, []).append(form)
    for key in _COMBINATIONS:
        for branch in schema.get(key, ()):
            _gather_properties(root, branch, forms, seen)


def _with_items(schema: Schema) -> Schema:
    """OpenAI refuses an array with no schema for its items, and a tuple has only one for each place."""
    kind, items = schema.get("type"), schema.get("items")
    if "array" not in (kind if isinstance(kind, list) else [kind]) or isinstance(items, dict):
        return schema
    places = items if isinstance(items, list) else schema.get("prefixItems", [])  # Draft 7 lists them in `items`.
    return schema | ({"prefixItems": places, "items": _any_of(places)} if places else {"items": {}})


def _without_long_bounds(schema: Schema) -> Schema:
    """llama.cpp spells a bound out as that many repeats, and gives up on the whole schema if they are too many."""
    return {key: value for key, value in schema.items() if not (key in _BOUNDS and value > _LONGEST_BOUND)}


def _any_of(forms: list[Json]) -> Json:
    distinct = list({values.canonical(form): form for form in forms}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _each(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Change a schema and those inside it. Data, such as a default, is left alone."""

    def inner(value: Json) -> Json:
        if isinstance(value, list):
            return list(map(inner, value))
        return _each(value, change) if isinstance(value, dict) else value

    changed = dict(schema)
    for key, value in schema.items():
        if key in _HOLD_SCHEMAS:
            changed[key] = inner(value)
        elif key in _NAME_SCHEMAS:
            changed[key] = {name: inner(item) for name, item in value.items()}
    return change(changed)
