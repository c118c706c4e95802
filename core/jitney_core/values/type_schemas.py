"""From a Python type to the JSON Schema that its values fit."""

import pydantic

from jitney_core import values
from jitney_core.errors import DefinitionError
from jitney_core.values import Schema
from jitney_core.values.round_trip import hint_of


def schema_of(hint: object) -> Schema:
    """The JSON Schema of a type. A dict is taken to be a schema already."""
    if isinstance(hint, dict):
        return hint
    try:
        whole = hint_of(hint).adapter.json_schema()
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation):
        raise DefinitionError(f"{hint!r} is not a type with a JSON form.") from None
    schema: Schema = whole["prefixItems"][0]
    name = schema.get("$ref", "").rpartition("/")[2]
    if name and values.encode(whole).count(values.encode(schema["$ref"])) == 1:
        schema = whole["$defs"].pop(name)  # Servers and forms want an object at the top, not a reference to one.
    return schema | {"$defs": whole["$defs"]} if whole.get("$defs") else schema
