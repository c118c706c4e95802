"""Users' functions as Jitney calls them: a schema from the type hints, and arguments built from JSON."""

import asyncio
import contextvars
import inspect
import threading
import typing
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from types import UnionType
from typing import Any, TypeVar

import pydantic
from pydantic import ConfigDict, Field, TypeAdapter

from jitney_core import values
from jitney_core.errors import DefinitionError, InputError, JitneyError, shorten
from jitney_core.process.exceptions import Aborted, describe_error, tamed
from jitney_core.values import Json, Schema
from jitney_core.values.round_trip import BASE64, hint_of, reader_of
from jitney_core.values.secrets import check_marked

T = TypeVar("T")


class Function:
    """A function whose arguments arrive as a JSON object. One parameter may take a context instead."""

    def __init__(self, function: Callable[..., Any], *, label: str, context: type, context_names: tuple[str, ...]):
        """The context goes to the parameter of that type, or to an untyped first one with one of those names."""
        self.function = function
        self.label = label
        inner, self._bound = _unbound(function)
        self.description = inspect.getdoc(inner) or ""
        self.is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        self.context_parameter: str | None = None
        self._names: dict[str, str] = {}
        self._hints: dict[str, Any] = {}
        try:
            signature = inspect.signature(function, eval_str=True)
            self._model = self._arguments_model(signature, context, context_names)
            self._reader = reader_of(TypeAdapter(self._model))
            self.input: Schema = _untitled(self._model.model_json_schema())
        except (NameError, pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
            reason = str(error).splitlines()[0]
            raise DefinitionError(f"{label}: its type hints have no JSON form. {reason}") from None
        self._returns = signature.return_annotation
        self.output: Schema = _output_schema(self._returns)

    def _arguments_model(
        self, signature: inspect.Signature, context: type, context_names: tuple[str, ...]
    ) -> type[pydantic.BaseModel]:
        fields: dict[str, Any] = {}
        takes_any = False
        for position, (name, parameter) in enumerate(signature.parameters.items()):
            untyped = parameter.annotation is parameter.empty
            if name in self._bound:
                continue
            if _is_context(parameter.annotation, context) or (untyped and position == 0 and name in context_names):
                self.context_parameter = name
            elif parameter.kind is parameter.VAR_KEYWORD:
                takes_any = True
            elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
                raise DefinitionError(f"{self.label}: {name!r} cannot be passed by name, as every argument is.")
            else:
                # Fields go by position, since a parameter may be called `json`, `copy` or `_id`.
                self._names[f"field_{position}"] = name
                if not untyped:
                    self._hints[name] = parameter.annotation
                hint = typing.Annotated[Any if untyped else parameter.annotation, Field(alias=name)]  # type: ignore[valid-type]
                fields[f"field_{position}"] = (hint, ... if parameter.default is parameter.empty else parameter.default)
        config = BASE64 | ConfigDict(extra="allow" if takes_any else "forbid")
        return pydantic.create_model("Arguments", __config__=config, **fields)

    def arguments(self, data: Json | bytes, context: object) -> dict[str, Any]:
        """The keyword arguments for a JSON object, converted to the hinted types."""
        try:
            model = self._reader.validate_json(data if isinstance(data, bytes) else values.encode(data))
        except pydantic.ValidationError as error:
            raise InputError(f"{self.label} cannot take this input. {describe(error)}") from None
        except BaseException as error:  # A type's own validators may raise anything.
            if isinstance(error, JitneyError):
                raise
            raise Aborted(describe_error(error)) from error
        if bound := min(self._bound.intersection(model.model_extra or ()), default=None):
            raise InputError(f"{self.label} cannot take this input. {bound}: is not an argument.")
        arguments = {name: getattr(model, field) for field, name in self._names.items()} | (model.model_extra or {})
        if self.context_parameter:
            arguments[self.context_parameter] = context
        return arguments

    def check_arguments(self, given: Mapping[str, object], data: dict[str, Json]) -> None:
        """Raise `InputError` if the function would get other values from `data` than those that it was made from."""
        for name in given:
            if name in self._hints:
                _check(self._hints[name], given[name], data[name], name)

    def result(self, value: object) -> Json:
        """What the function returned, as JSON. Raises `InputError` if it would arrive changed, or a secret be shown."""
        secrets: list[Json] = []
        data = values.to_json(value, secrets)
        check_marked(secrets, data, self.output)
        if self.output:
            _check(self._returns, value, data, "the result")
        return data


def describe(error: pydantic.ValidationError) -> str:
    """Each fault with its field and its value."""
    faults = []
    for fault in error.errors()[:10]:
        place = ".".join(map(str, fault["loc"])) or "value"
        got = "" if fault["type"] == "missing" else f" (got {shorten(repr(fault['input']), 80)})"
        faults.append(f"{place}: {fault['msg'].removeprefix('Value error, ')}{got}.")
    return " ".join(faults)


def in_thread(function: Callable[[], T], name: str) -> "asyncio.Future[T]":
    """Run blocking code in a thread of its own, so that code which never returns cannot keep the process alive.

    Cancelling the future abandons the thread. Shield the future to learn when the thread really ends.
    """
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function())
        except BaseException as error:
            result.set_exception(tamed(error))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name=name, daemon=True).start()
    return asyncio.wrap_future(result)


def _unbound(function: Any) -> tuple[Any, set[str]]:
    """The function under any partials, and the names that they bind. Its signature shows those as defaults."""
    inner, bound = function, set[str]()
    while isinstance(layer := inspect.unwrap(function, stop=lambda it: isinstance(it, partial)), partial):
        bound |= layer.keywords.keys()
        function = layer.func
        if inner is layer and "__doc__" not in vars(layer):
            inner = function
    return inner, bound


def _is_context(hint: Any, context: type) -> bool:
    """Also as in `ToolContext | None`. As an argument, it would let a caller say which tenant it is."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, UnionType, typing.Annotated):
        return any(_is_context(part, context) for part in parts)
    return isinstance(hint, type) and origin is None and issubclass(hint, context)


def _check(hint: Any, value: object, data: Json, place: str) -> None:
    if isinstance(value, bytes) or hint not in (str, int, float, bool, dict, list, Any):  # Read as they are written.
        hint_of(hint).check(value, values.encode(data), place)


def _output_schema(hint: Any) -> Schema:
    if hint is inspect.Signature.empty:
        return {}
    try:
        return _untitled(TypeAdapter(hint).json_schema(mode="serialization"))
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation):
        return {}  # Such as a plan, whose value is not known until it has run.


def _untitled(schema: Schema) -> Schema:
    schema.pop("title", None)
    for field in schema.get("properties", {}).values():
        field.pop("title", None)
    return schema
