"""A tool call's arguments, as its approval rule, its reviewer and the journal see them.

They are the values that the function gets, and not the model's spelling of them: a rule about `true` must hold for
"yes" too. They also identify the call on a replay, so what a default factory makes up, such as an id, is left out.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import PydanticSerializationError, to_jsonable_python


def shown_arguments(checked: Mapping[str, Any], given: Mapping[str, Any], schema: Any) -> dict[str, Any]:
    """`checked` is what the framework has made of `given`. `schema` is the tool's JSON Schema or pydantic model."""
    if isinstance(schema, Mapping):
        made_up = {
            name
            for name, it in schema.get("properties", {}).items()
            if "default" not in (it if isinstance(it, Mapping) else ())
        }
    else:
        made_up = _made_by_factories(schema)
    # pydantic-ai asks the model for the fields of a tool's only parameter, without that parameter's name.
    return {
        name: _shown(it, given.get(name, given)) for name, it in checked.items() if name in given or name not in made_up
    }


def _made_by_factories(model: object) -> set[str]:
    return {name for name, field in getattr(model, "model_fields", {}).items() if field.default_factory}


def _shown(value: Any, given: Any) -> Any:
    parts = given if isinstance(given, Mapping) else {}
    if isinstance(value, RootModel):
        return _shown(value.root, given)
    if isinstance(value, BaseModel):
        made_up = _made_by_factories(type(value))
        value = {name: it for name, it in value if name in value.model_fields_set or name not in made_up}
    elif dataclasses.is_dataclass(value):
        kept = (it for it in dataclasses.fields(value) if it.name in parts or it.default_factory is dataclasses.MISSING)
        value = {it.name: getattr(value, it.name) for it in kept}
    if isinstance(value, Mapping):
        return {name: _shown(it, parts.get(name)) for name, it in value.items()}
    if isinstance(value, set | frozenset):
        return sorted((_shown(it, None) for it in value), key=repr)  # Its own order differs between processes.
    if isinstance(value, list | tuple):
        items = given if isinstance(given, list) and len(given) == len(value) else [None] * len(value)
        return list(map(_shown, value, items))
    try:
        return to_jsonable_python(value, bytes_mode="base64")
    except PydanticSerializationError:
        return given
