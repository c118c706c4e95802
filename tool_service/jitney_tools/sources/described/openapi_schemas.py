"""The schemas of an OpenAPI document, as JSON Schemas in draft 2020-12 that stand alone."""

import json
import re
from typing import NamedTuple
from urllib.parse import urldefrag, urljoin

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from jitney_core.errors import DefinitionError
from jitney_core.plans.documents import DocumentError, read_documents
from jitney_core.values import Json, Schema
from jitney_core.values.files import decode
from jitney_tools.sources.described.documents import Documents

_ONE_SCHEMA = {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
_ONE_SCHEMA |= {"unevaluatedItems", "unevaluatedProperties"}
_LISTED_SCHEMAS = {"allOf", "anyOf", "oneOf", "prefixItems"}
_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas"}
_PLAIN = {"type", "enum", "const", "format", "pattern", "default", "description", "deprecated", "multipleOf"}
_PLAIN |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "uniqueItems"}
_PLAIN |= {"minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties", "dependentRequired"}
_MOST_HOPS = 50


class Node(NamedTuple):
    """A part of a description, and the URL of the document that holds it, from which its references start."""

    data: Json
    base: str

    def child(self, key: str) -> "Node":
        return Node(self.data.get(key) or {}, self.base)


class References:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._registry: Registry[Json] = Registry()

    def lookup(self, url: str) -> Node:
        base, pointer = urldefrag(url)
        if base not in self._registry:
            self._registry = self._registry.with_resource(base, Resource.opaque(self._parse(base)))
        try:
            return Node(self._registry.resolver(base).lookup(f"#{pointer}").contents, base)
        except Unresolvable:
            raise DefinitionError(f"The $ref to {url.removeprefix(self._documents.root)} leads nowhere.") from None

    def follow(self, node: Node) -> Node:
        """What a node refers to, if it is a reference. Keys beside a `$ref` take the place of the target's."""
        for _ in range(_MOST_HOPS):
            if not (isinstance(node.data, dict) and "$ref" in node.data):
                return node
            beside = {key: value for key, value in node.data.items() if key != "$ref"}
            node = self.lookup(urljoin(node.base, node.data["$ref"]))
            if not isinstance(node.data, dict):
                raise DefinitionError("A $ref leads to something that is not an object.")
            node = Node(node.data | beside, node.base)
        raise DefinitionError("Its $refs go round in a circle.")

    def _parse(self, url: str) -> Json:
        text = decode(self._documents.load(url), url).text
        try:
            return json.loads(text)  # Far quicker than the YAML reader, and a description can run to megabytes.
        except ValueError:
            pass
        try:
            documents = [document.data for document in read_documents(text) if document.data is not None]
        except DocumentError as error:
            raise DefinitionError(f"{url}, line {error.line}: {error}") from None
        if len(documents) != 1:
            raise DefinitionError(f"{url} holds {len(documents)} YAML documents, and a description is one.")
        return documents[0]


class SchemaConverter:
    """Makes one schema. All that it refers to goes under its `$defs`, which lets it be recursive."""

    def __init__(self, references: References, *, is_result: bool) -> None:
        self._references = references
        self._is_result = is_result
        self._names: dict[str, str] = {}
        self._waiting: list[str] = []

    def finish(self, schema: Schema) -> Schema:
        definitions = {}
        while self._waiting:
            url = self._waiting.pop()
            definitions[self._names[url]] = self.convert(self._references.lookup(url))
        return schema | {"$defs": definitions} if definitions else schema

    def convert(self, node: Node) -> Json:
        data = node.data
        if isinstance(data, bool):
            return data
        if not isinstance(data, dict):
            raise DefinitionError("It has a schema that is not an object.")
        schema: Schema = {}
        for key, value in data.items():
            if key == "$ref":
                schema[key] = f"#/$defs/{self._name_for(urljoin(node.base, value))}"
            elif key in _ONE_SCHEMA:
                schema[key] = self.convert(Node(value, node.base))
            elif key in _LISTED_SCHEMAS:
                schema[key] = [self.convert(Node(item, node.base)) for item in value]
            elif key in _NAMED_SCHEMAS:
                schema[key] = {name: self.convert(Node(item, node.base)) for name, item in (value or {}).items()}
            elif key in _PLAIN and (value is not None or key in ("const", "default")):
                schema[key] = value
        if isinstance(data.get("required"), list):
            schema["required"] = [name for name in data["required"] if not self.goes_the_other_way(node, name)]
        # The branches of a discriminated union often overlap, and the server tells them apart by one property.
        if "oneOf" in schema and "anyOf" not in schema and (self._is_result or "discriminator" in data):
            schema["anyOf"] = schema.pop("oneOf")
        if self._is_result:
            schema.pop("format", None)  # Servers spell dates and the like loosely, and the result is still of use.
        return _without_older_forms(schema, nullable=data.get("nullable") is True)

    def goes_the_other_way(self, parent: Node, name: str) -> bool:
        """A `readOnly` property is never sent and a `writeOnly` one never returned, even if it is required."""
        field = self._references.follow(parent.child("properties").child(name)).data
        return isinstance(field, dict) and field.get("writeOnly" if self._is_result else "readOnly") is True

    def _name_for(self, url: str) -> str:
        if url not in self._names:
            name = re.sub(r"\W", "_", url.rpartition("/")[2], flags=re.ASCII)
            self._names[url] = f"{name}_{len(self._names)}" if name in self._names.values() else name
            self._waiting.append(url)
        return self._names[url]


def _without_older_forms(schema: Schema, *, nullable: bool) -> Schema:
    """Those of OpenAPI 3.0, which many 3.1 documents still have."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if not nullable:
        return schema
    if isinstance(schema.get("type"), str) and schema.keys().isdisjoint({"$ref", "enum", "const", *_LISTED_SCHEMAS}):
        return schema | {"type": [schema["type"], "null"]}
    notes = {key: schema.pop(key) for key in ("description", "default") if key in schema}
    return notes | {"anyOf": [schema, {"type": "null"}]}
