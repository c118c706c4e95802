"""Users' values as JSON: what crosses the bus and what the journal keeps."""

from typing import Any

import msgspec

from jitney_core import limits
from jitney_core.errors import InputError

Json = Any
"""None, a bool, a number, a string, or lists and string-keyed dicts of them."""

Schema = dict[str, Any]
"""A JSON Schema, draft 2020-12."""


def _plain(value: object) -> Json:
    if dump := getattr(value, "model_dump", None):
        return dump(mode="json", by_alias=True)
    if reveal := getattr(value, "get_secret_value", None):
        return reveal()
    if to_list := getattr(value, "tolist", None):  # NumPy's arrays and scalars.
        return to_list()
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    advice = "; await it first" if hasattr(value, "__await__") else ""
    raise TypeError(f"{type(value).__name__} has no JSON form{advice}")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
_encode_sorted = msgspec.json.Encoder(enc_hook=_plain, order="sorted").encode
_decode = msgspec.json.Decoder().decode


def encode(value: object) -> bytes:
    """Dates become ISO 8601 text, a Decimal its digits, bytes base64, and models and dataclasses objects."""
    try:
        data = _encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"The value cannot be sent as JSON: {error}.") from None
    _check_size(data)
    _check_nesting(value, data)
    return data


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


def to_json(value: object) -> Json:
    """The value as its receiver will see it."""
    return _decode(encode(value))


def canonical(value: Json) -> bytes:
    """Equal values give equal bytes, whatever the order of their keys."""
    return _encode_sorted(value)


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
