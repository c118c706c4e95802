"""Playbooks kept in YAML or JSON files."""

import re
from pathlib import Path

from jitney_core.errors import DefinitionError, nearest
from jitney_core.plans import shapes, structure
from jitney_core.plans.documents import DocumentError, read_documents
from jitney_core.plans.fitting import Scope
from jitney_core.plans.model import Playbook
from jitney_core.plans.parsing import (
    Malformed,
    check_keys,
    located,
    parse_confirm,
    parse_examples,
    parse_flag,
    parse_name,
    parse_plan,
    show,
)
from jitney_core.plans.schedule_parsing import parse_schedule
from jitney_core.values import Json, Schema
from jitney_core.values.files import read_text

_KEYS = ("name", "description", "examples", "confirm", "schedule", "parameters", "steps", "result")
_SHORT_TYPES: dict[str, Schema] = {
    **{name: {"type": name} for name in ("string", "integer", "number", "boolean", "array", "object")},
    "date": {"type": "string", "format": "date"},
    "datetime": {"type": "string", "format": "date-time"},
    "any": {},
}
_PYTHON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}

# JSON Schema ignores a keyword that it does not know, which would hide a typo such as `patern`.
_KEYWORDS = re.findall(
    r"\w+",
    """type title description default examples deprecated enum const format pattern minLength maxLength minimum maximum
    exclusiveMinimum exclusiveMaximum multipleOf items prefixItems contains minItems maxItems uniqueItems properties
    required additionalProperties patternProperties propertyNames minProperties maxProperties anyOf oneOf allOf not""",
)


def read_playbooks(path: Path) -> list[Playbook]:
    """A file holds one playbook, a list of them, or several YAML documents. Errors name the file and the line."""
    try:
        documents = read_documents(read_text(path))
    except DocumentError as error:
        raise DefinitionError(f"{path}, line {error.line}: {error}") from None
    playbooks: dict[str, Playbook] = {}
    for document in documents:
        if document.data is None:
            continue
        is_list = isinstance(document.data, list)
        for position, entry in enumerate(document.data if is_list else [document.data]):
            try:
                playbook = _playbook(entry)
                if playbooks.setdefault(playbook.name, playbook) is not playbook:
                    raise Malformed(f"Playbook {playbook.name!r} is declared twice.", ("name",))
            except Malformed as error:
                line = document.line_of((position, *error.place) if is_list else error.place)
                raise DefinitionError(f"{path}, line {line}: {error}") from None
    if not playbooks:
        raise DefinitionError(f"{path} holds no playbook. One needs at least a 'name' and 'steps'.")
    return list(playbooks.values())


def _playbook(data: Json) -> Playbook:
    check_keys(data, _KEYS, "A playbook")
    given = {key: value for key, value in data.items() if value is not None}
    with located("name", prefix="A playbook needs a 'name'. "):
        name = parse_name(given.get("name"))
    with located(prefix=f"Playbook {name!r}: "):
        description = given.get("description", "")
        if not isinstance(description, str):
            raise Malformed(f"The description must be text, not {show(description)}.", ("description",))
        with located("examples"):
            examples = parse_examples(given.get("examples", []))
        with located("confirm"):
            confirm = parse_confirm(given.get("confirm", "auto"))
        with located("parameters"):
            parameters = parse_parameters(given.get("parameters", {}))
        with located("schedule", prefix="Its schedule: "):
            schedule = parse_schedule(given["schedule"], parameters) if "schedule" in given else None
        plan = parse_plan({"steps": given.get("steps"), "result": given.get("result")})
    if fault := next(structure.faults(plan, parameters), None):
        positions = {step.id: position for position, step in enumerate(plan.steps)}
        place = ("result",) if fault.step is None else ("steps", positions[fault.step])
        raise Malformed(fault.within(name).message, place)
    return Playbook(name, plan, parameters, description.strip(), examples, confirm, schedule)


def parse_parameters(data: Json) -> Schema:
    if not isinstance(data, dict):
        raise Malformed(f"Parameters are a map of names to types, such as `order_id: string`, not {show(data)}.")
    properties = {}
    for name, declared in data.items():
        with located(name, prefix=f"Parameter {show(name)}: "):
            properties[parse_name(name)] = _parameter(declared)
    required = [name for name, schema in properties.items() if "default" not in schema]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _parameter(declared: Json) -> Schema:
    import jsonschema_rs

    if isinstance(declared, str):
        declared = {"type": declared}
    if not isinstance(declared, dict):
        raise DefinitionError(f"It must be a type, such as string, or a JSON Schema, not {show(declared)}.")
    schema = dict(declared)
    if isinstance(schema.get("type"), str):
        kind = schema.pop("type").strip().lower()
        kind = _PYTHON_TYPES.get(kind, kind)
        if kind not in _SHORT_TYPES:
            raise DefinitionError(f"{show(kind)} is not a type. {nearest(kind, _SHORT_TYPES)}")
        schema = _SHORT_TYPES[kind] | schema
    elif "pattern" in schema:
        schema.setdefault("type", "string")
    if isinstance(schema.get("required"), bool):
        raise Malformed("A parameter is required unless it has a 'default'. Leave out 'required'.", ("required",))
    check_keys(schema, _KEYWORDS, "Its schema")
    try:
        jsonschema_rs.meta.validate(schema)
        re.compile(schema.get("pattern", ""))
    except jsonschema_rs.ValidationError as error:
        raise Malformed(f"Its schema is not valid: {error.message}.", tuple(error.instance_path)) from None
    except re.error as error:
        raise Malformed(f"Its pattern is not a regular expression: {error}.", ("pattern",)) from None
    if schema.get("type") == "boolean" and schema.get("default") is not None:
        with located("default", prefix="Its default: "):
            schema["default"] = parse_flag(schema["default"])
    if schema.get("default") is None:
        # `default: null` is how a file says that a parameter may be left out.
        if "default" in schema and isinstance(schema.get("type"), str):
            notes = {key: schema.pop(key) for key in ("default", "description", "title") if key in schema}
            return {"anyOf": [schema, {"type": "null"}], **notes}
    elif reason := Scope({}, {}, shapes.ANY).misfit(
        schema["default"], shapes.shape_of(schema), "Its default", is_data=True
    ):
        raise Malformed(reason, ("default",))
    return schema
