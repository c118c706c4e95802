"""The base class of every table of settings, and the types that those classes declare at a given key."""

from collections.abc import Mapping
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict

Keys = tuple[str | int, ...]


class Section(BaseModel):
    """A group of settings. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, hide_input_in_errors=True
    )


def types_at(root: type[BaseModel], keys: Keys) -> list[Any]:
    """The types that a setting may have. An unknown one has none."""
    types: list[Any] = [root]
    for key in keys:
        fields = fields_of(types)
        elements = [get_args(kind)[-1] for kind in types if get_origin(kind) in (dict, list, Mapping)]
        types = [option for kind in ([fields[key]] if key in fields else elements) for option in _options(kind)]
    return types


def fields_of(types: list[Any]) -> dict[str | int, Any]:
    models = [kind for kind in types if isinstance(kind, type) and issubclass(kind, BaseModel)]
    return {name: field.annotation for model in models for name, field in model.model_fields.items()}


def _options(kind: Any) -> list[Any]:
    if get_origin(kind) is Annotated:
        return _options(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [option for member in get_args(kind) for option in _options(member)]
    return [kind]
