"""Reading JSON as a type, and telling whether a value comes back from its JSON as it was."""

import dataclasses
import typing
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from enum import Enum
from functools import lru_cache
from typing import Any

import pydantic
from pydantic import ConfigDict, TypeAdapter
from pydantic_core import SchemaValidator

from jitney_core.errors import InputError

BASE64 = ConfigDict(val_json_bytes="base64", ser_json_bytes="base64")

_PLAIN = (type(None), bool, int, float, str, list, dict)
_UNTYPED = (Any, object, dict, list, tuple, set, frozenset, deque, Mapping, Sequence)


class Hint:
    """A type hint. Making one raises pydantic's own error if pydantic does not know the type."""

    def __init__(self, hint: Any) -> None:
        # In a tuple, because a model or a dataclass on its own refuses a config.
        self.adapter: TypeAdapter[tuple[Any]] = TypeAdapter(tuple[hint], config=BASE64)
        self._reader = reader_of(self.adapter)
        self._is_loose = _is_loose(hint)

    def read(self, data: bytes) -> Any:
        """Raises pydantic's `ValidationError`, in which every place starts with a 0."""
        return self._reader.validate_json(b"[%b]" % data)[0]

    def check(self, value: object, data: bytes, place: str) -> None:
        """Raise `InputError` if the value is of this type, and a reader of `data` would get another without noticing.

        A value of another type is there to be converted, and data that cannot be read is refused by its reader.
        Bytes are never converted to text, since the reader would take their base64 for it.
        """
        try:
            received = self.read(data)
            if type(value) in (dict, list) and value == received:
                return
        except Exception:  # A type's own validators may raise anything.
            return
        try:
            sent = self.adapter.validate_python((value,), strict=True)[0]
        except Exception:
            change = None if self._is_loose else _bytes_as_text(value, received, place)
        else:
            change = _change(sent, received, place, self._is_loose)
        if change:
            raise InputError(
                f"It would not arrive as it was sent: {change}. "
                "Give it a type that pydantic reads back as it writes it, or send it as plain JSON."
            )


def hint_of(hint: Any) -> Hint:
    try:
        hash(hint)
    except TypeError:  # Annotated with something that has no hash.
        return Hint(hint)
    return _cached_hint(hint, repr(hint))  # `str | int` equals `int | str`, but pydantic tries them in their order.


@lru_cache(maxsize=1_024)
def _cached_hint(hint: Any, spelling: str) -> Hint:
    return Hint(hint)


def reader_of(adapter: TypeAdapter[Any]) -> Any:
    """A validator that also finds each field under the name by which it is written.

    pydantic's own would ignore a field that has a `serialization_alias`, and use the field's default.
    """
    if not adapter.pydantic_complete or (schema := _with_written_names(adapter.core_schema)) == adapter.core_schema:
        return adapter
    return SchemaValidator(schema, {"val_json_bytes": "base64"}, _use_prebuilt=False)


def _with_written_names(schema: Any) -> Any:
    if type(schema) in (list, tuple):
        return type(schema)(map(_with_written_names, schema))
    if type(schema) is not dict:
        return schema
    is_data = ("default", "metadata") if isinstance(schema.get("type"), str) else ()
    schema = {key: part if key in is_data else _with_written_names(part) for key, part in schema.items()}
    if schema.get("type") in ("model-fields", "typed-dict", "dataclass-args"):
        listed = schema["fields"]
        fields = listed if isinstance(listed, dict) else {field["name"]: field for field in listed}
        paths = {name: _paths(field.get("validation_alias", name)) for name, field in fields.items()}
        taken = {path[0] for choices in paths.values() for path in choices}
        for name, field in fields.items():
            # A model is written by its aliases. A dict or a plain dataclass is written by its own names.
            written = [field.get("serialization_alias", name), *([] if schema["type"] == "model-fields" else [name])]
            if more := [[it] for it in written if it not in taken]:
                field["validation_alias"] = paths[name] + more
    return schema


def _paths(alias: str | list[Any]) -> list[list[Any]]:
    if isinstance(alias, str):
        return [[alias]]
    return alias if isinstance(alias[0], list) else [alias]


def _is_loose(hint: Any, within: tuple[Any, ...] = ()) -> bool:
    """Whether some part of it asks for no type, and so for plain JSON. A model's fields are judged one by one."""
    if hint in within:
        return False
    if typing.get_origin(hint) in (Sequence, Iterable):  # A tuple is as good as the list that it is read as.
        return True
    if typing.get_origin(hint) is typing.Annotated:
        parts = typing.get_args(hint)[:1]
    elif isinstance(hint, type) and issubclass(hint, dict | tuple) and hint not in _UNTYPED:
        parts = tuple(getattr(hint, "__annotations__", {}).values()) or (Any,)  # A TypedDict or a named tuple.
    else:
        parts = typing.get_args(hint) or ((hint.__value__,) if hasattr(hint, "__value__") else ())
    if not parts:
        return (typing.get_origin(hint) or hint) in _UNTYPED or isinstance(
            hint, typing.TypeVar | typing.ForwardRef | str
        )
    return typing.get_origin(hint) is not typing.Literal and any(_is_loose(part, (*within, hint)) for part in parts)


def _change(sent: Any, received: Any, place: str, loose: bool) -> str | None:
    """Where the two differ, if they do. It never shows a value, which may be a secret."""
    if type(sent) is not type(received):
        if loose and type(received) in _PLAIN and type(sent) not in _PLAIN:
            return None
        if isinstance(sent, Mapping) and isinstance(received, Mapping):
            sent, received = dict(sent), dict(received)
        elif not (isinstance(sent, tuple) and isinstance(received, tuple)) and not _equal(sent, received):
            return f"{place} is a {type(sent).__name__}, and would be read as a {type(received).__name__}"
    if (parts := _parts(sent, received, loose)) is None:
        is_same = _equal(sent, received) or (loose and isinstance(sent, set | frozenset))
        return None if is_same else f"{place} would be read as another value"
    return next(filter(None, (_change(one, other, place + key, free) for key, one, other, free in parts)), None)


def _bytes_as_text(sent: Any, received: Any, place: str) -> str | None:
    if isinstance(sent, bytes | bytearray) and isinstance(received, str):
        return _change(sent, received, place, loose=False)
    if type(sent) is not type(received) or not isinstance(sent, dict | list | tuple):
        return None
    parts = _parts(sent, received, loose=False) or []
    return next(filter(None, (_bytes_as_text(one, other, place + key) for key, one, other, _ in parts)), None)


def _parts(sent: Any, received: Any, loose: bool) -> list[tuple[str, Any, Any, bool]] | None:
    """The members of both, side by side. None if they have to be compared whole."""
    if isinstance(sent, pydantic.BaseModel):
        # A default is not validated, so it need not have its field's type.
        free = {
            name: _is_loose(field.annotation) or name not in sent.model_fields_set
            for name, field in type(sent).model_fields.items()
        }
        names = [name for name in free if name in sent.model_fields_set or name not in received.model_fields_set]
        names += sent.model_extra or ()
        return [(f".{it}", getattr(sent, it, None), getattr(received, it, None), free.get(it, True)) for it in names]
    if dataclasses.is_dataclass(sent):
        return [
            (f".{it.name}", getattr(sent, it.name, None), getattr(received, it.name, None), _is_loose(it.type))
            for it in dataclasses.fields(sent)
            if it.compare
        ]
    if isinstance(sent, dict) and len(sent) == len(received):
        if sent.keys() == received.keys():
            return [("[…]", member, received[key], loose) for key, member in sent.items()]
        if loose:  # Its keys have become text.
            return [("[…]", *pair, loose) for pair in zip(sent.values(), received.values(), strict=True)]
    if isinstance(sent, list | tuple | deque) and len(sent) == len(received):
        return [(f"[{index}]", *pair, loose) for index, pair in enumerate(zip(sent, received, strict=True))]
    return None


def _has_no_equality(kind: type) -> bool:
    return not issubclass(kind, Enum) and not any("__eq__" in vars(base) for base in kind.__mro__[:-1])


def _equal(sent: Any, received: Any) -> bool:
    if isinstance(sent, datetime) and isinstance(received, datetime) and sent.tzinfo and received.tzinfo:
        return not sent - received  # In the hour that a clock change repeats, Python finds no two zones' times equal.
    if type(sent) is type(received) and _has_no_equality(type(sent)):
        return True
    try:
        return bool(sent == received)
    except (TypeError, ValueError):  # Such as two NumPy arrays.
        return True
