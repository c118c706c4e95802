"""Checking values against a JSON Schema, in the draft that its `$schema` names, or else in 2020-12.

A `$ref` to anything outside the schema is never fetched.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, time
from functools import lru_cache
from itertools import islice

import msgspec
from jsonschema_rs import Draft202012Validator, ValidationError, Validator, validator_for
from jsonschema_rs import ValidationErrorKind as Kind

from jitney_core import values
from jitney_core.errors import DefinitionError, shorten
from jitney_core.values import Json, Schema

_MOST_FAULTS = 10
_OLDER_DRAFT = re.compile(r"https?://json-schema\.org/(draft-0[467]|draft/2019-09)/schema#?")
_FORMAT_EXAMPLES = {"date": "2024-01-31", "date-time": "2024-01-31T09:30:00Z", "time": "09:30:00", "duration": "PT90S"}


def faults(schema: Schema, value: Json, *, quote: bool = True) -> list[str]:
    """A sentence for each way in which the value breaks the schema, naming the field, the value and what is allowed.

    Without `quote`, the value is left out. Raises `DefinitionError` if the schema itself is wrong.
    """
    sentences = (sentence for error in violations(schema, value) for sentence in _explain(error, schema, quote))
    return list(islice(sentences, _MOST_FAULTS))


def violations(schema: Schema, value: Json) -> Iterator[ValidationError]:
    """The same faults as data."""
    validator = _validator(msgspec.json.encode(schema))
    return iter(()) if validator.is_valid(value) else validator.iter_errors(value)


def field_name(path: Sequence[str | int]) -> str:
    """Such as `lines[0].amount`."""
    name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return shorten(name.removeprefix("."), 200) or "value"


def show(value: Json, limit: int = 80) -> str:
    """A value as JSON, cut to fit in a sentence."""
    return shorten(values.canonical(value).decode(), limit)


def _parses(parse: Callable[[str], object]) -> Callable[[str], bool]:
    def check(text: str) -> bool:
        try:
            parse(text)
        except ValueError:
            return False
        return ":" in text

    return check


# RFC 3339 wants an offset on every time and whole seconds in a duration. Python's own values often have neither.
_FORMATS: dict[str, Callable[[str], bool]] = {
    "date-time": _parses(datetime.fromisoformat),
    "time": _parses(time.fromisoformat),
    "duration": lambda text: re.fullmatch(r"-?P([\d.]+[YMWD])*(T([\d.]+[HMS])+)?(?<!P)", text) is not None,
}


@lru_cache(maxsize=4_096)
def _validator(schema: bytes) -> Validator:
    rules = msgspec.json.decode(schema)
    is_older = isinstance(rules, dict) and _OLDER_DRAFT.fullmatch(str(rules.get("$schema")))
    compile_rules = validator_for if is_older else Draft202012Validator
    try:
        return compile_rules(rules, formats=_FORMATS, validate_formats=True, offline=True)
    except ValueError as error:
        raise DefinitionError(f"The schema cannot be used: {str(error).splitlines()[0]}.") from None


def _explain(error: ValidationError, schema: Schema, quote: bool) -> Iterator[str]:
    def got(value: Json) -> str:
        return f" (got {show(value)})" if quote else ""

    path = error.instance_path
    match error.kind:
        case Kind.Required(name):
            yield f"{field_name([*path, name])}: is required, and missing."
        case Kind.AdditionalProperties(names):
            known = shorten(", ".join(_declared_fields(schema, error.schema_path[:-1])), 400) or "none"
            given: Json = error.instance
            for name in names:
                yield f"{field_name([*path, name])}: is not a field{got(given[name])}. Fields: {known}."
        case Kind.AnyOf(branches) | Kind.OneOfNotValid(branches):
            # A branch of another type altogether, such as the null of an optional, says nothing about the mistake.
            near = [branch for branch in branches if not any(_is_other_type(inner, path) for inner in branch)]
            if near:
                for inner in min(near, key=len):
                    yield from _explain(inner, schema, quote)
            else:
                allowed = dict.fromkeys(_allowed(branch[0]) for branch in branches)
                yield f"{field_name(path)}: must be {' or '.join(allowed)}{got(error.instance)}."
        case Kind.Type() | Kind.Enum() | Kind.Constant() | Kind.Format():
            yield f"{field_name(path)}: must be {_allowed(error)}{got(error.instance)}."
        case _ if not quote:
            yield f"{field_name(path)}: must be {_allowed(error)}."
        case _:
            message = error.message  # It opens with the value, which may be long, and ends with the rule.
            yield f"{field_name(path)}: {message if len(message) < 300 else f'{message[:80]}… {message[-200:]}'}."


def _is_other_type(error: ValidationError, path: list[str | int]) -> bool:
    return isinstance(error.kind, Kind.Type) and error.instance_path == path


def _allowed(error: ValidationError) -> str:
    match error.kind:
        case Kind.Type(types):
            return " or ".join(
                name if name == "null" else f"{'an' if name[0] in 'aio' else 'a'} {name}" for name in types
            )
        case Kind.Enum(options):
            return f"one of {show(options, 600)}"
        case Kind.Constant(expected):
            return show(expected)
        case Kind.Format(name):
            return f"a valid {name}" + (f", such as {_FORMAT_EXAMPLES[name]}" if name in _FORMAT_EXAMPLES else "")
    return f"allowed by {error.kind.name}"


def _declared_fields(schema: Json, path: Sequence[str | int]) -> list[str]:
    try:
        for part in path:
            schema = schema[part]
    except (LookupError, TypeError):
        return ["see the schema"]  # The path starts at an embedded `$id`.
    return list(schema.get("properties", ()))
