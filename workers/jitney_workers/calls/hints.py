"""Giving a recorded value, which is JSON, the type that its receiver expects."""

import inspect
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from jitney_core import values
from jitney_core.errors import DefinitionError
from jitney_core.values import Json, Schema

if TYPE_CHECKING:
    from pydantic import TypeAdapter


def as_type(hint: object, value: Json) -> Any:
    """A value that does not fit stays JSON: the call has been made, and failing now would only hide its outcome."""
    with suppress(ValueError):
        return _adapter(hint).validate_json(b"[%b]" % values.encode(value))[0]
    return value


def as_returned_by(function: Callable[..., Any], value: Json) -> Any:
    hint = (_cached_return_hint if isinstance(function, Hashable) else _return_hint)(function)
    return value if hint is Any else as_type(hint, value)


def schema_of(hint: object) -> Schema:
    import pydantic

    try:
        whole = _adapter(hint).json_schema()
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation):
        raise DefinitionError(f"{hint!r} is not a type with a JSON form.") from None
    schema: Schema = whole["prefixItems"][0]
    return schema | {"$defs": whole["$defs"]} if "$defs" in whole else schema


def _return_hint(function: Callable[..., Any]) -> object:
    try:
        hint = inspect.signature(function, eval_str=True).return_annotation
        if hint is inspect.Signature.empty:
            return Any
        schema_of(hint)
    except (NameError, TypeError, ValueError, DefinitionError):  # No signature, or a hint that cannot be used.
        return Any
    return hint


def _build_adapter(hint: Any) -> "TypeAdapter[tuple[Any]]":
    from pydantic import ConfigDict, TypeAdapter

    # In a tuple, because a model or a dataclass on its own refuses a config.
    return TypeAdapter(tuple[hint], config=ConfigDict(val_json_bytes="base64"))


def _adapter(hint: object) -> "TypeAdapter[tuple[Any]]":
    try:
        return _cached_adapter(hint)
    except TypeError:  # Annotated with something that has no hash.
        return _build_adapter(hint)


_cached_return_hint = lru_cache(maxsize=1_024)(_return_hint)
_cached_adapter = lru_cache(maxsize=1_024)(_build_adapter)
