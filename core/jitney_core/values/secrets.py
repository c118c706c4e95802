"""Which values are secret: those that a schema marks, and those under a name that the settings list."""

from collections.abc import Callable, Collection, Iterator

from jitney_core.errors import InputError
from jitney_core.values import Json, Schema

_BRANCHES = ("anyOf", "oneOf", "allOf")


def has_marks(schema: Json) -> bool:
    if isinstance(schema, dict):
        return _is_marked(schema) or any(map(has_marks, schema.values()))
    return isinstance(schema, list) and any(map(has_marks, schema))


def passwords_in(value: Json, schema: Schema) -> Iterator[str]:
    """The `SecretStr` fields of the models in a result, which are kept from language models too."""
    return iter(()) if isinstance(value, str) else _marked(value, schema, lambda it: it.get("format") == "password")


def marked_in(value: Json, schema: Schema) -> Iterator[str]:
    """A mark on an object or a list covers all that is in it. So does a mark on any branch of a union."""
    return _marked(value, schema, _is_marked)


def _marked(value: Json, schema: Schema, is_marked: Callable[[Schema], bool]) -> Iterator[str]:
    pending: list[tuple[Json, Json]] = [(value, schema)]
    seen: set[tuple[int, int]] = set()  # A reference may lead back to itself.
    while pending:
        part, rules = pending.pop()
        if not isinstance(rules, dict) or (id(part), id(rules)) in seen:
            continue
        seen.add((id(part), id(rules)))
        if is_marked(rules):
            yield from texts_of(part)
        else:
            pending += ((part, branch) for branch in _branches(rules, schema))
            pending += _members(part, rules)


def check_marked(secrets: list[Json], value: Json, schema: Schema) -> None:
    """Raise `InputError` unless the schema marks these secrets of the value. Only then does the journal mask them."""
    if secrets and not set(texts_of(secrets)) <= set(marked_in(value, schema)):
        raise InputError(
            "The value holds a model with a secret field, and no type hint says so, so it would not be masked. "
            "Name the model in the hint, with the field as a SecretStr or marked as secret."
        )


def named_in(value: Json, names: Collection[str]) -> Iterator[str]:
    """At any depth. `names` are in lower case."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from texts_of(member) if key.lower() in names else named_in(member, names)
    elif isinstance(value, list):
        for member in value:
            yield from named_in(member, names)


def texts_of(value: Json) -> Iterator[str]:
    """Every string and number in a value, as text."""
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from texts_of(member)
    elif value is not None and not isinstance(value, bool) and (text := str(value).strip()):
        yield text


def _is_marked(rules: Schema) -> bool:
    """The first two are what pydantic writes for a SecretStr."""
    return rules.get("writeOnly") is True or rules.get("format") == "password" or rules.get("secret") is True


def _branches(rules: Schema, root: Schema) -> Iterator[Json]:
    for key in _BRANCHES:
        yield from rules.get(key, ())
    yield from (rules.get("then"), rules.get("else"))
    if isinstance(reference := rules.get("$ref"), str) and reference.startswith("#"):
        target: Json = root
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        yield target


def _members(value: Json, rules: Schema) -> Iterator[tuple[Json, Json]]:
    if isinstance(value, dict):
        fields = rules.get("properties", {})
        yield from ((member, fields.get(key, rules.get("additionalProperties"))) for key, member in value.items())
    elif isinstance(value, list):
        first, rest = rules.get("prefixItems", ()), rules.get("items")
        if isinstance(rest, list):  # A tuple, as drafts before 2020-12 write it.
            first, rest = rest, rules.get("additionalItems")
        yield from ((it, first[index] if index < len(first) else rest) for index, it in enumerate(value))
