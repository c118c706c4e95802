"""Giving a recorded value, which is JSON, the type that its receiver expects."""

import inspect
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pydantic

from jitney_core import values
from jitney_core.errors import DefinitionError, InputError
from jitney_core.values import Json
from jitney_core.values.functions import describe
from jitney_core.values.round_trip import hint_of
from jitney_core.values.type_schemas import schema_of


def as_type(hint: object, value: Json) -> Any:
    """A value that does not fit stays JSON: the call has been made, and failing now would only hide its outcome."""
    with suppress(InputError):
        return as_exactly(hint, value)
    return value


def as_exactly(hint: object, value: Json) -> Any:
    """Raises `InputError`. A type's own validators may refuse a value that fits its schema."""
    try:
        return value if isinstance(hint, dict) else hint_of(hint).read(values.encode(value))
    except pydantic.ValidationError as error:
        raise InputError(re.sub(r"(^|(?<=\. ))0[.:] ?", "", describe(error))) from None  # Drop `hint_of`'s tuple index.


def as_returned_by(function: Callable[..., Any], value: Json) -> Any:
    hint = (_cached_return_hint if isinstance(function, Hashable) else _return_hint)(function)
    return value if hint is Any else as_type(hint, value)


def check_returned_by(function: Callable[..., Any], value: object, data: Json) -> None:
    """Raise `InputError` if `as_returned_by` would make another value of `data` than the one that was returned."""
    if (hint := _return_hint(function)) is not Any:
        hint_of(hint).check(value, values.encode(data), "the result")


def _return_hint(function: Callable[..., Any]) -> object:
    try:
        hint = inspect.signature(function, eval_str=True).return_annotation
        if hint is inspect.Signature.empty:
            return Any
        schema_of(hint)
    except (NameError, TypeError, ValueError, DefinitionError):  # No signature, or a hint that cannot be used.
        return Any
    return hint


_cached_return_hint = lru_cache(maxsize=1_024)(_return_hint)
