"""JSON as XML and back, by zeep's model of a schema. An element with children or attributes is an object.

zeep's own conversion is not used, since it changes values in silence: an empty string or a malformed number is read
as None, a date loses its time zone, and a list that is given for text is sent as its repr.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from lxml import etree
from zeep import xsd
from zeep.xsd.elements.indicators import Indicator
from zeep.xsd.types.unresolved import UnresolvedType

from jitney_core.errors import DefinitionError, InputError
from jitney_core.values import Json, Schema, schemas
from jitney_tools.sources.described.xml_text import Facets, read_text

_XSI = "http://www.w3.org/2001/XMLSchema-instance"
_NIL = f"{{{_XSI}}}nil"

Path = tuple[str | int, ...]


class _Field(NamedTuple):
    name: str
    part: Any
    """An element, an attribute, or a group of elements that repeats."""
    is_required: bool
    is_text: bool = False
    """It is the text of an element that also has attributes."""


class XmlSchemas:
    """Makes one JSON Schema. A type that holds itself goes under its `$defs`."""

    def __init__(self, facets: Facets, *, is_result: bool) -> None:
        self._facets = facets
        self._is_result = is_result
        self._names: dict[type, str] = {}
        self._definitions: dict[str, Schema] = {}

    def finish(self, schema: Schema) -> Schema:
        return schema | {"$defs": self._definitions} if self._definitions else schema

    def of_object(self, kind: Any) -> Schema:
        if getattr(kind, "_array_type", None):
            raise DefinitionError(f"Type {kind.name!r} is a SOAP-encoded array, which is not supported.")
        fields = list(_fields(kind))
        schema: Schema = {"type": "object", "properties": {field.name: self.of_part(field.part) for field in fields}}
        if self._is_result:
            return schema
        if any(isinstance(part, xsd.Any) and is_required for _, part, is_required in _parts(kind)):
            raise DefinitionError("It needs XML that the WSDL does not describe (xsd:any).")
        required = [field.name for field in fields if field.is_required]
        return schema | {"required": required, "additionalProperties": False}

    def of_part(self, part: Any) -> Schema:
        if isinstance(part, Indicator):
            schema = self.of_object(part)
        elif isinstance(part.type, UnresolvedType):
            raise DefinitionError(f"The type of {part.name!r} is not defined.")
        elif isinstance(part.type, xsd.ComplexType):
            schema = self._reference(part.type)
        else:
            schema = self._facets.schema(part.type, is_result=self._is_result)
        if getattr(part, "nillable", False) or self._is_result:
            schema = _or_null(schema)
        if not part.accepts_multiple:
            return schema
        schema = {"type": "array", "items": schema}
        if not self._is_result:
            schema |= {"minItems": part.min_occurs} if part.min_occurs else {}
            schema |= {"maxItems": part.max_occurs} if isinstance(part.max_occurs, int) else {}
        return schema

    def _reference(self, kind: Any) -> Schema:
        if type(kind) is xsd.ComplexType:  # zeep makes a class for each type of a schema, and none for a message.
            return self.of_object(kind)
        if type(kind) not in self._names:
            name = kind.name.encode("ascii", "ignore").decode()
            name = f"{name}_{len(self._names)}" if name in self._names.values() else name
            self._names[type(kind)] = name
            self._definitions[name] = self.of_object(kind)
        return {"$ref": f"#/$defs/{self._names[type(kind)]}"}


def write_element(parent: Any, element: Any, value: Json, facets: Facets, path: Path) -> None:
    """`value` fits the element's JSON Schema. Raises `InputError` for a fault which that cannot express."""
    node = etree.SubElement(parent, element.qname)
    if value is None:
        node.set(_NIL, "true")
    elif isinstance(element.type, xsd.ComplexType):
        write_fields(node, element.type, value, facets, path)
    else:
        node.text = facets.write(element.type, value, schemas.field_name(path))


def write_fields(node: Any, kind: Any, value: dict[str, Json], facets: Facets, path: Path) -> None:
    for _, group in [] if isinstance(kind, Indicator) else kind.elements_nested:
        _check_groups(group, value, path)
    for name, part, _, is_text in (field for field in _fields(kind) if field.name in value):
        place = (*path, name)
        if is_text:
            node.text = facets.write(part.type, value[name], schemas.field_name(place))
        elif isinstance(part, xsd.Attribute):
            node.set(part.qname, facets.write(part.type, value[name], schemas.field_name(place)))
        elif not part.accepts_multiple:
            write_element(node, part, value[name], facets, place)
        else:
            for index, item in enumerate(value[name]):
                if isinstance(part, Indicator):
                    _check_members(part, item, (*place, index))
                    write_fields(node, part, item, facets, (*place, index))
                else:
                    write_element(node, part, item, facets, (*place, index))


def read_element(node: Any, kind: Any, types: Any) -> Json:
    """An element that the type does not list is kept, since servers outgrow their WSDL. Raises `ValueError`."""
    if node.get(_NIL) in ("true", "1"):
        return None
    if named := node.get(f"{{{_XSI}}}type"):
        prefix, _, name = named.rpartition(":")
        if not isinstance(kind, xsd.AnySimpleType):
            kind = types.get_type(etree.QName(node.nsmap.get(prefix or None), name), fail_silently=True) or kind
    children = list(node.iterchildren(etree.Element))
    value = {} if isinstance(kind, xsd.ComplexType | xsd.AnySimpleType) else _attributes_of(node)
    if not isinstance(kind, xsd.ComplexType) and not (children or value):
        return read_text(kind, node.text or "")

    fields = list(_fields(kind)) if isinstance(kind, xsd.ComplexType) else []
    for name, part, _, is_text in fields:
        if is_text:
            value[name] = read_text(part.type, node.text or "")
        elif isinstance(part, xsd.Attribute):
            if (text := node.get(part.qname, node.get(part.qname.localname))) is not None:
                value[name] = read_text(part.type, text)
        elif part.accepts_multiple and not isinstance(part, Indicator):
            value[name] = []
    declared = {name: (part, repeats) for name, part, repeats in _children(fields)}
    tags = [etree.QName(child).localname for child in children]
    counts, found = Counter(tags), dict[str, Json]()
    for name, child in zip(tags, children, strict=True):
        part, repeats = declared.get(name, (None, False))
        item = read_element(child, part and part.type, types)
        if repeats or counts[name] > 1:
            found.setdefault(name, []).append(item)
        else:
            found[name] = item
    loose_text = "".join(filter(None, (node.text, *(child.tail for child in node))))
    return ({"value": loose_text} if loose_text.strip() else {}) | value | found


def _attributes_of(node: Any) -> dict[str, Json]:
    """Of an element with no declared type. Its attributes may be all that it says, as in a row of a data set."""
    names = ((etree.QName(name), text) for name, text in node.items())
    return {name.localname: text for name, text in names if name.namespace != _XSI}


def _children(fields: list[_Field], repeats: bool = False) -> Iterator[tuple[str, Any, bool]]:
    """In a result, the elements of a group that repeats are lists, each under its own name."""
    for field in fields:
        if isinstance(field.part, Indicator):
            yield from _children(list(_fields(field.part)), True)
        elif not isinstance(field.part, xsd.Attribute):
            yield field.part.name, field.part, repeats or field.part.accepts_multiple


def _fields(kind: Any) -> Iterator[_Field]:
    """Of a complex type or of a group that repeats, in the order in which they are written."""
    seen = set()
    for name, part, is_required in _parts(kind):
        if name in seen and not is_required:
            continue  # An element that several branches of a choice have is written once.
        seen.add(name)
        if isinstance(part, Indicator):
            yield _Field(name.replace("_value", "group"), part, is_required)
        elif isinstance(part, xsd.Any):
            continue
        elif part.name != "_value_1":
            yield _Field(name if "__" in name else part.name, part, is_required)
        elif not isinstance(part.type, xsd.ComplexType):
            yield _Field("value", part, True, is_text=True)
    for name, attribute in getattr(kind, "attributes", ()):
        if isinstance(attribute, xsd.Attribute):
            yield _Field(name, attribute, bool(attribute.required))


def _parts(kind: Any, is_required: bool = True) -> Iterator[tuple[str, Any, bool]]:
    """The members of groups that do not repeat count as the type's own."""
    for name, part in _members(kind):
        is_needed = is_required and bool(part.min_occurs) and not isinstance(kind, xsd.Choice)
        if isinstance(part, Indicator) and not part.accepts_multiple:
            yield from _parts(part, is_needed)
        else:
            yield name or "_value_1", part, is_needed


def _members(kind: Any) -> list[tuple[str | None, Any]]:
    return [(None, kind.child)] if isinstance(kind, xsd.Group) else list(kind.elements_nested)


def _check_groups(part: Any, value: dict[str, Json], path: Path) -> None:
    if isinstance(part, Indicator) and not part.accepts_multiple and (part.min_occurs or _given(part, value)):
        _check_members(part, value, path)


def _check_members(group: Any, value: dict[str, Json], path: Path) -> None:
    """A choice takes one branch, and a group that is optional is given whole or not at all."""
    members = [member for _, member in _members(group)]
    if isinstance(group, xsd.Choice):
        given = _given(group, value)
        taken = [member for member in members if given and _given(member, value) == given][:1]
        if not taken and (given or not any(map(_may_be_empty, members))):
            names = ", ".join(field.name for field in _fields(group))
            raise InputError(f"{schemas.field_name(path) if path else 'The call'}: takes exactly one of {names}.")
        members = taken
    for member in members:
        if isinstance(member, xsd.Element) and member.min_occurs and member.name not in value:
            raise InputError(f"{schemas.field_name([*path, str(member.name)])}: is required, and missing.")
        _check_groups(member, value, path)


def _may_be_empty(branch: Any) -> bool:
    return isinstance(branch, xsd.Any) or (
        isinstance(branch, Indicator) and not (branch.min_occurs and any(it.is_required for it in _fields(branch)))
    )


def _given(part: Any, value: dict[str, Json]) -> set[str]:
    names = [field.name for field in _fields(part)] if isinstance(part, Indicator) else [part.name]
    return value.keys() & names


def _or_null(schema: Schema) -> Schema:
    if "$ref" in schema or "enum" in schema:
        return {"anyOf": [schema, {"type": "null"}]}
    if "type" not in schema:
        return schema
    return schema | {"type": [*(schema["type"] if isinstance(schema["type"], list) else [schema["type"]]), "null"]}
