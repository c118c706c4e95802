"""A placeholder for the result of a write that was withheld, so that its caller can go on."""

import math
from collections.abc import Iterator

from jitney_core.values import Json, Schema, schemas
from jitney_tools.contracts.contract import Contract

_DEPTH = 8
_TEXTS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "time": "00:00:00",
    "duration": "PT0S",
    "email": "withheld@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def placeholder_result(contract: Contract) -> Json:
    """An example's result, or else the plainest value that fits. Only an example can meet a `pattern`."""
    examples = [example.result for example in contract.examples if example.result is not None]
    candidates = [*examples, _plainest(contract.output, contract.output, _DEPTH)]
    return next((value for value in candidates if not schemas.faults(contract.output, value)), candidates[-1])


def _plainest(schema: Schema | bool, root: Schema, depth: int) -> Json:
    if not isinstance(schema, dict) or not depth:
        return None
    definitions = {key: root[key] for key in ("$defs", "definitions") if key in root}
    candidates = list(_candidates(schema, root, depth - 1))
    fitting = [value for value in candidates if not schemas.faults(definitions | schema, value)] or candidates
    return next((value for value in fitting if value is not None), None)


def _candidates(schema: Schema, root: Schema, depth: int) -> Iterator[Json]:
    yield from (schema[key] for key in ("const", "default") if key in schema)
    yield from schema.get("examples", ())
    yield from schema.get("enum", ())
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        yield _plainest((root.get("$defs") or root.get("definitions", {})).get(name, {}), root, depth)
    for key in ("anyOf", "oneOf", "allOf"):
        yield from (_plainest(branch, root, depth) for branch in schema.get(key, ()))
    kinds = schema.get("type", "object" if "properties" in schema else [])
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        yield from _of_kind(kind, schema, root, depth)


def _of_kind(kind: str, schema: Schema, root: Schema, depth: int) -> Iterator[Json]:
    match kind:
        case "string":
            digits = "0".ljust(schema.get("minLength", 0), "0")  # A Decimal's schema does not say that it is one.
            yield _TEXTS.get(schema.get("format", ""), digits)
        case "integer" | "number":
            ends = [schema[key] for key in schema if key.lower().endswith(("minimum", "maximum"))]
            yield from (0, *(math.floor(end) + step for end in ends for step in (0, 1, -1)))
            yield sum(ends) / max(len(ends), 1)
        case "boolean":
            yield True
        case "array":
            first = [_plainest(item, root, depth) for item in schema.get("prefixItems", ())]
            missing = max(schema.get("minItems", 0) - len(first), 0)
            yield first + [_plainest(schema.get("items", {}), root, depth) for _ in range(missing)]
        case "object":
            fields = schema.get("properties", {})
            yield {name: _plainest(fields.get(name, {}), root, depth) for name in schema.get("required", ())}
