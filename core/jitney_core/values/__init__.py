"""Users' values as JSON: what crosses the bus and what the journal keeps.

msgspec writes Python's own types, and pydantic writes its models and the other types that it knows. What either would
change in silence is put right or refused here: a set's order, a number that is not finite, two keys that become one, a
model's secret, and a model that would be read back as another.
"""

import dataclasses
import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import pydantic
import pydantic_core
from pydantic.dataclasses import is_pydantic_dataclass

from jitney_core import limits
from jitney_core.errors import InputError
from jitney_core.values.file_type import File
from jitney_core.values.round_trip import hint_of

Json = Any
"""None, a bool, a number, a string, or lists and string-keyed dicts of them."""

Schema = dict[str, Any]
"""A JSON Schema, draft 2020-12."""

_BASES: dict[type, Any] = {str: str, int: int, float: float, deque: list, Mapping: dict}

_decode = msgspec.json.Decoder().decode


def encode(value: object) -> bytes:
    """For Jitney's own messages, and for what is JSON already. A user's value goes through `to_json` first."""
    return _encode(value, _Writer(None))


def to_json(value: object, secrets: list[Json] | None = None) -> Json:
    """The value as its receiver will see it, the same in every process. Raises `InputError` if it cannot travel.

    Dates become ISO 8601 text, a Decimal its digits, bytes base64, and models and dataclasses objects. A model's
    secrets are added to `secrets`, and the caller must see that they are masked. Without that list they are refused.
    """
    return _Writer(secrets).write(value)


def decode(data: bytes | str) -> Json:
    _check_size(data)
    try:
        value = _decode(data)
    except RecursionError:
        raise _too_deep() from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"The value is not JSON: {error}.") from None
    _check_nesting(value, data)
    return value


def canonical(value: Json) -> bytes:
    """Equal values give equal bytes, whatever the order of their keys."""
    return msgspec.json.encode(value, enc_hook=to_json, order="sorted")


def add_size(size: int, part: Json) -> int:
    """For a value that is put together from parts, so that one past the limit is refused before it is written out."""
    size += len(msgspec.json.encode(part))
    if size > limits.VALUE_BYTES + 1024:
        raise InputError(f"The value would be more than {limits.VALUE_BYTES >> 20} MiB of JSON, which is the limit.")
    return size


class _Writer:
    def __init__(self, secrets: list[Json] | None) -> None:
        self._secrets = secrets

    def write(self, value: object) -> Json:
        data = _decode(_encode(value, self))
        return data if _equal(data, value) else self._correct(value, data, in_model=False)

    def other(self, value: Any) -> Json:
        """The encoder's hook for the types that msgspec does not know."""
        if isinstance(value, File):
            return value.reference()
        if isinstance(value, pydantic.BaseModel):
            return self._model(value)
        if reveal := getattr(value, "get_secret_value", None):
            return self.write(reveal())
        if to_list := getattr(value, "tolist", None):  # NumPy's arrays and scalars.
            return self.write(to_list())
        for kind, base in _BASES.items():
            if isinstance(value, kind):
                return self.write(base(value))
        if not isinstance(value, Iterator):  # Reading one would use it up.
            try:
                return hint_of(type(value)).adapter.dump_python((value,), mode="json")[0]
            except (pydantic.PydanticUserError, pydantic_core.PydanticSerializationError):
                pass
        advice = "; await it first" if hasattr(value, "__await__") else ""
        raise TypeError(f"{type(value).__name__} has no JSON form{advice}")

    def _model(self, value: object) -> Json:
        hint = hint_of(type(value))
        try:
            [data] = hint.adapter.dump_python((value,), mode="json", by_alias=True)
        except ValueError as error:
            raise InputError(f"The value cannot be sent as JSON: {error}.") from None
        data = self._correct(value, data, in_model=True)
        hint.check(value, encode(data), type(value).__name__)
        return data

    def _correct(self, value: Any, data: Json, *, in_model: bool) -> Json:
        """`data` is the value as it was written. Where a serializer has given it another shape, it is left alone."""
        if value is None or type(value) in (str, int, bool):
            return data
        if isinstance(value, File):
            value.check_can_travel()
            return data
        if isinstance(value, float) and not math.isfinite(value) and not isinstance(data, str):
            raise InputError(f"The value cannot be sent as JSON, which has no number {value}. Use None, or text.")
        if not in_model and isinstance(value, pydantic.BaseModel):  # `other` has corrected it already.
            return data
        if not in_model and is_pydantic_dataclass(type(value)):
            return self._model(value)
        if in_model and hasattr(value, "get_secret_value") and data == str(value):
            return self._reveal(value)
        if isinstance(value, pydantic.RootModel):
            return self._correct(value.root, data, in_model=in_model)
        if isinstance(data, list) and isinstance(value, list | tuple | set | frozenset | deque):
            if len(value) == len(data):
                data = [self._correct(*pair, in_model=in_model) for pair in zip(value, data, strict=True)]
            return sorted(data, key=_sort_key) if isinstance(value, set | frozenset) else data
        if isinstance(data, dict):
            for key, member in _members(value, data, in_model).items():
                if key in data:
                    data[key] = self._correct(member, data[key], in_model=in_model)
        return data

    def _reveal(self, secret: Any) -> Json:
        if self._secrets is None:
            raise InputError(
                "The value holds a model with a secret field, which would not be masked here. "
                "Send model_dump() to a hint that marks the secret, or model_dump(mode='json') to leave it out."
            )
        plain = secret.get_secret_value()
        try:
            self._secrets.append(self.write(plain.decode() if isinstance(plain, bytes) else plain))
        except UnicodeError:
            raise InputError("The value cannot be sent as JSON: a model's secret bytes are not UTF-8.") from None
        return self._secrets[-1]


def _members(value: Any, data: dict[str, Json], by_alias: bool) -> dict[str, object]:
    """The parts of a value that was written as an object, by their keys there."""
    if isinstance(value, Mapping):
        if len(value) == len(data):
            return dict(zip(data, value.values(), strict=True))
        if not by_alias:
            raise InputError("The value cannot be sent as JSON: two keys of a dict would become the same text.")
        return dict(value)
    if isinstance(value, msgspec.Struct):
        return {
            key: getattr(value, name)
            for name, key in zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True)
        }
    if by_alias and (fields := getattr(type(value), "__pydantic_fields__", None)) is not None:
        fields = fields | getattr(type(value), "__pydantic_computed_fields__", {})
        keys = {getattr(it, "serialization_alias", it.alias) or name: name for name, it in fields.items()}
        return {key: getattr(value, name, None) for key, name in keys.items()} | (
            getattr(value, "model_extra", None) or {}
        )
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return {}


def _sort_key(member: Json) -> tuple[bool, Any]:
    return (False, member) if isinstance(member, int | float) else (True, canonical(member))


def _equal(data: Json, value: object) -> bool:
    try:
        return bool(data == value)
    except (TypeError, ValueError):  # Such as a NumPy array.
        return False


def _encode(value: object, writer: _Writer) -> bytes:
    try:
        data = msgspec.json.encode(value, enc_hook=writer.other)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"The value cannot be sent as JSON: {error}.") from None
    _check_size(data)
    _check_nesting(value, data)
    return data


def _check_size(data: bytes | str) -> None:
    if len(data) > limits.VALUE_BYTES + 1024:  # A value of the full size still needs its quotes and its key.
        raise InputError(
            f"The value is {len(data) / 2**20:.1f} MiB of JSON. The limit is {limits.VALUE_BYTES >> 20} MiB."
        )


def _check_nesting(value: object, data: bytes | str) -> None:
    brackets = data.count(b"[") + data.count(b"{") if isinstance(data, bytes) else data.count("[") + data.count("{")
    if brackets <= limits.NESTING:
        return
    level = [value]
    for _ in range(limits.NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list | tuple)]
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise _too_deep()


def _too_deep() -> InputError:
    return InputError(f"The value is nested more than {limits.NESTING} levels deep, which is the limit.")
