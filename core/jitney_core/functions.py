"""Users' functions as Jitney calls them: a schema from the type hints, and arguments built from JSON."""

import asyncio
import contextvars
import inspect
import threading
import typing
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import pydantic
from pydantic import ConfigDict, Field, TypeAdapter

from jitney_core import values
from jitney_core.errors import DefinitionError, InputError, shorten
from jitney_core.values import Json, Schema

T = TypeVar("T")


class Function:
    """A function whose arguments arrive as a JSON object. One parameter may take a context instead."""

    def __init__(self, function: Callable[..., Any], *, label: str, context: type, context_names: tuple[str, ...]):
        """The context goes to the parameter of that type, or to an untyped first one with one of those names."""
        self.function = function
        self.label = label
        self.description = inspect.getdoc(function) or ""
        self.is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        self.context_parameter: str | None = None
        self._names: dict[str, str] = {}
        try:
            signature = inspect.signature(function, eval_str=True)
            self._model = self._arguments_model(signature, context, context_names)
            self.input: Schema = _untitled(self._model.model_json_schema())
        except (NameError, pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
            reason = str(error).splitlines()[0]
            raise DefinitionError(f"{label}: its type hints have no JSON form. {reason}") from None
        self.output: Schema = _output_schema(signature.return_annotation)

    def _arguments_model(
        self, signature: inspect.Signature, context: type, context_names: tuple[str, ...]
    ) -> type[pydantic.BaseModel]:
        fields: dict[str, Any] = {}
        takes_any = False
        for position, (name, parameter) in enumerate(signature.parameters.items()):
            untyped = parameter.annotation is parameter.empty
            if parameter.annotation is context or (untyped and position == 0 and name in context_names):
                self.context_parameter = name
            elif parameter.kind is parameter.VAR_KEYWORD:
                takes_any = True
            elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
                raise DefinitionError(f"{self.label}: {name!r} cannot be passed by name, as every argument is.")
            else:
                # Fields go by position, since a parameter may be called `json`, `copy` or `_id`.
                self._names[f"field_{position}"] = name
                hint = typing.Annotated[Any if untyped else parameter.annotation, Field(alias=name)]  # type: ignore[valid-type]
                fields[f"field_{position}"] = (hint, ... if parameter.default is parameter.empty else parameter.default)
        config = ConfigDict(extra="allow" if takes_any else "forbid", val_json_bytes="base64", ser_json_bytes="base64")
        return pydantic.create_model("Arguments", __config__=config, **fields)

    def arguments(self, data: Json | bytes, context: object) -> dict[str, Any]:
        """The keyword arguments for a JSON object, converted to the hinted types."""
        try:
            model = self._model.model_validate_json(data if isinstance(data, bytes) else values.encode(data))
        except pydantic.ValidationError as error:
            raise InputError(f"{self.label} cannot take this input. {describe(error)}") from None
        arguments = {name: getattr(model, field) for field, name in self._names.items()} | (model.model_extra or {})
        if self.context_parameter:
            arguments[self.context_parameter] = context
        return arguments


def registered_name(target: object) -> Any:
    """A tool or a playbook may be given as its function. Anything else is left for the caller to judge."""
    if callable(target):
        return getattr(target, "__jitney_name__", None) or getattr(target, "__name__", target)
    return target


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
            # An asyncio future cannot carry StopIteration, and SystemExit would stop the event loop.
            usable = isinstance(error, Exception | asyncio.CancelledError) and not isinstance(error, StopIteration)
            result.set_exception(error if usable else RuntimeError(f"The code raised {error!r}."))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name=name, daemon=True).start()
    return asyncio.wrap_future(result)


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
