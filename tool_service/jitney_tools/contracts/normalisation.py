"""A tool's typed values in the form in which a rule reads them, or in which two calls are compared."""

import dataclasses
import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Context, Decimal

import pydantic
import pydantic_core

from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.values import Json

_Number = int | float | Decimal


def normalise(value: object) -> Json:
    """The value as JSON, except that a Decimal is a number, so that `amount > 100` can be decided."""
    return _plain(value, lambda number: float(number) if isinstance(number, Decimal) else number)


def digest(value: object) -> str:
    """The same for equal values, however they were written: 5, 5.0 and Decimal("5.00") are one."""
    return hashlib.blake2b(values.canonical(_plain(value, _exact)), digest_size=16).hexdigest()


def _exact(number: _Number) -> Json:
    digits = str(number)
    return {"$number": str(Decimal(digits).normalize(Context(prec=len(digits), traps=[])))}


def _plain(value: object, number: Callable[[_Number], Json]) -> Json:
    if value is None or type(value) in (str, bool):
        return value
    match value:
        case int() | float() | Decimal():
            return number(value if isinstance(value, Decimal) else value.real)  # `real` sheds an enum.
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat()  # In one zone, text sorts as time does.
        case pydantic.BaseModel():
            return _plain(value.model_dump(by_alias=True), number)
        case dict():
            return {str(_plain(key, str)): _plain(item, number) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item, number) for item in value]
        case set() | frozenset():
            return sorted((_plain(item, number) for item in value), key=values.canonical)
        case pydantic.SecretStr() | pydantic.SecretBytes():
            return _plain(value.get_secret_value(), number)  # Masked, all secrets would be equal.
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name), number) for field in dataclasses.fields(value)}
    try:
        return values.to_json(value)
    except InputError:
        return pydantic_core.to_jsonable_python(value, serialize_unknown=True)  # Such as a path or a URL.
