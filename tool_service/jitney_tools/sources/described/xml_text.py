"""The simple types of XML Schema: their JSON Schemas, and their values as text and back.

zeep checks no value, and forgets a type's facets, such as its pattern or its enumeration. `Facets` keeps them, and
libxml2 checks each text against them by XML Schema's own rules.
"""

import math
import re
from decimal import Decimal
from functools import lru_cache
from typing import Any

from lxml import etree
from lxml.builder import ElementMaker
from zeep import xsd
from zeep.xsd.types.collection import ListType, UnionType

from jitney_core.errors import DefinitionError, InputError
from jitney_core.values import Json, Schema, schemas
from jitney_tools.sources.endpoints import as_text

XSD = "http://www.w3.org/2001/XMLSchema"

Facet = tuple[str, str]

_DECIMAL = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)$"
_FORMATS = {"date": "date", "dateTime": "date-time", "time": "time", "duration": "duration"}
_NEED_A_DOCUMENT = {"QName", "NOTATION", "IDREF", "IDREFS", "ENTITY", "ENTITIES", "anySimpleType", "anyType"}
_BOUNDS = {
    "minInclusive": "minimum",
    "maxInclusive": "maximum",
    "minExclusive": "exclusiveMinimum",
    "maxExclusive": "exclusiveMaximum",
}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class Facets:
    def __init__(self) -> None:
        self._by_label: dict[str, tuple[Facet, ...]] = {}

    def label(self, document: Any) -> None:
        """Change a document, before zeep reads it, so that the facets of each of its types can be found again.

        Each restriction gets an anonymous type as its base. zeep makes a class of that, and calls it by the `name` of
        the restriction, so the label is among the base classes of the type and of all that derive from it.
        """
        for restriction in document.findall(f".//{{{XSD}}}simpleType/{{{XSD}}}restriction[@base]"):
            label = f"facets_{len(self._by_label)}"
            facets = restriction.findall("*[@value]")
            self._by_label[label] = tuple((etree.QName(facet).localname, facet.get("value")) for facet in facets)
            restriction.set("name", label)
            base = etree.SubElement(restriction, f"{{{XSD}}}simpleType")
            etree.SubElement(base, f"{{{XSD}}}restriction", base=restriction.attrib.pop("base"))
            restriction.insert(0, base)

    def schema(self, kind: Any, *, is_result: bool) -> Schema:
        if isinstance(kind, ListType):
            return {"type": "array", "items": self.schema(kind.item_type, is_result=is_result)}
        if _built_in(kind) == "anyType":
            return {} if is_result else {"type": ["string", "number", "boolean"]}
        json_type = _json_type(kind)
        if is_result:
            return {"type": {"decimal": "string", "number": ["number", "string"]}.get(json_type, json_type)}
        schema: Schema = {"type": json_type}
        if json_type == "decimal":
            schema = {"type": ["number", "string"], "pattern": _DECIMAL}
        if _built_in(kind) in _FORMATS:
            schema["format"] = _FORMATS[_built_in(kind)]
        for facets in reversed(self._of(kind)):
            _validator(_built_in(kind), facets)  # Facets that cannot be checked are reported now, not at a call.
            schema |= _keywords(facets, json_type)
        return schema

    def write(self, kind: Any, value: Json, field: str) -> str:
        """Raises `InputError` for a value that its type does not allow."""
        if isinstance(kind, ListType):
            items = [self.write(kind.item_type, item, field) for item in value]
            if any(len(item.split()) != 1 for item in items):
                raise InputError(f"{field}: its items are joined by spaces, so each must be one word.")
            return " ".join(items)
        text = as_text(value)
        if _json_type(kind) == "integer" and isinstance(value, float):
            text = str(int(value))
        elif _json_type(kind) == "decimal":
            text = f"{Decimal(text):f}"  # XML Schema allows no exponent here.
        if fault := self._fault(kind, text):
            raise InputError(f"{field}: {fault} (got {schemas.show(value)}).")
        return text

    def _fault(self, kind: Any, text: str) -> str:
        element = etree.Element("value")
        try:
            element.text = text
        except ValueError:
            return "holds a control character, which XML cannot carry"
        if isinstance(kind, UnionType):
            faults = [self._fault(member, text) for member in kind.item_types]
            return ", or ".join(faults) if all(faults) else ""
        if not _validator(_built_in(kind), ()).validate(element):
            return f"must be a valid xsd:{_built_in(kind)}"
        for facets in self._of(kind):
            if not _validator(_built_in(kind), facets).validate(element):
                return f"must keep to {', '.join(f'{name} {value}' for name, value in facets[:20])}"
        return ""

    def _of(self, kind: Any) -> list[tuple[Facet, ...]]:
        if isinstance(kind, UnionType):
            return []
        return [facets for base in type(kind).__mro__ if (facets := self._by_label.get(base.__name__))]


def read_text(kind: Any, text: str) -> Json:
    """Decimals and dates stay text, so that no digit or time zone is lost. Raises `ValueError`."""
    if isinstance(kind, ListType):
        return [read_text(kind.item_type, item) for item in text.split()]
    json_type = _json_type(kind)
    if json_type == "string" and _built_in(kind) not in _FORMATS:
        return text
    if not (text := text.strip()):
        return None
    if json_type == "integer":
        return int(text)
    if json_type == "number" and math.isfinite(float(text)):
        return float(text)
    if json_type == "boolean" and text.lower() not in _BOOLEANS:
        raise ValueError(f"{text!r} is not a boolean")
    return _BOOLEANS[text.lower()] if json_type == "boolean" else text


def is_decimal(schema: Json) -> bool:
    return isinstance(schema, dict) and schema.get("pattern") == _DECIMAL


def _json_type(kind: Any) -> str:
    if isinstance(kind, xsd.Boolean):
        return "boolean"
    if isinstance(kind, xsd.Integer):
        return "integer"
    if isinstance(kind, xsd.Decimal):
        return "decimal"
    return "number" if isinstance(kind, xsd.Float | xsd.Double) else "string"


def _built_in(kind: Any) -> str:
    name = getattr(kind, "_default_qname", None)
    return str(etree.QName(name).localname) if name else "string"


def _keywords(facets: tuple[Facet, ...], json_type: str) -> Schema:
    """The facets that mean the same in JSON Schema, where a model sees them and a refusal explains them."""
    keywords: Schema = {}
    for name, value in facets:
        if name == "enumeration" and json_type in ("string", "integer"):
            keywords.setdefault("enum", []).append(int(value) if json_type == "integer" else value)
        elif name in _BOUNDS and json_type != "string" and re.match(_DECIMAL, value):
            keywords[_BOUNDS[name]] = float(value) if "." in value else int(value)
        elif name != "whiteSpace":
            keywords["description"] = f"{keywords.get('description', '')} {name}: {value}".strip()
    return keywords


@lru_cache(maxsize=4_096)
def _validator(built_in: str, facets: tuple[Facet, ...]) -> Any:
    make = ElementMaker(namespace=XSD, nsmap={"xs": XSD})
    base = "string" if built_in in _NEED_A_DOCUMENT else built_in
    restriction = make.restriction(*(make(name, value=value) for name, value in facets), base=f"xs:{base}")
    try:
        return etree.XMLSchema(make.schema(make.element(make.simpleType(restriction), name="value")))
    except etree.XMLSchemaParseError as error:
        raise DefinitionError(f"One of its types cannot be checked: {error}") from None
