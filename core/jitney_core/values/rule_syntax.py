"""The syntax tree of a compiled rule.

The binding gives it only as a serialised `cel.expr.ParsedExpr`, and has no classes for that message. So its fields are
read by their numbers in CEL's `syntax.proto`.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from google.protobuf.any_pb2 import Any as AnyMessage
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from google.protobuf.wrappers_pb2 import BytesValue

KeyPath = tuple[str, ...]

_PARSED = "type.googleapis.com/cel.expr.ParsedExpr"


@dataclass(slots=True, eq=False)
class Node:
    kind: Literal["constant", "name", "field", "call", "list", "map", "loop"]
    text: str
    """A constant's text, or the name of the variable, field, function or loop variable."""
    children: list["Node"]
    """A method's receiver is its first argument. A loop has its range, its starting value and its step."""
    serialised: bytes

    @property
    def path(self) -> KeyPath:
        """Empty unless it is a variable, or a field of one."""
        if self.kind == "field" and (parent := self.children[0].path):
            return (*parent, self.text)
        return (self.text,) if self.kind == "name" else ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def alone(self) -> bytes:
        """This part as an expression of its own, for `Env.deserialize`."""
        as_field_1 = BytesValue(value=self.serialised).SerializeToString()
        return AnyMessage(type_url=_PARSED, value=b"\x12" + as_field_1[1:]).SerializeToString()  # The tag of field 2.


def tree_of(serialised: bytes) -> Node:
    return _node(_fields(AnyMessage.FromString(serialised).value)[2][0])


def _node(data: bytes) -> Node:
    number, [body] = next(it for it in _fields(data).items() if it[0] != 2)  # Field 2 is the node's id.
    fields = _fields(body)

    def text(*numbers: int) -> str:
        return b"".join(part for it in numbers for part in fields[it]).decode(errors="replace")

    def nodes(*numbers: int) -> list[Node]:
        return [_node(part) for it in numbers for part in fields[it]]

    match number:
        case 3:
            return Node("constant", text(6, 7), [], data)
        case 4:
            return Node("name", text(1), [], data)
        case 5:
            return Node("field", text(2), nodes(1), data)
        case 6:
            return Node("call", text(2), nodes(1, 3), data)
        case 7:
            return Node("list", "", nodes(1), data)
        case 8:
            entries = map(_fields, fields[2])
            return Node("map", "", [_node(part) for entry in entries for part in entry[3] + entry[4]], data)
    return Node("loop", text(1), nodes(2, 4, 6), data)


def _fields(data: bytes) -> defaultdict[int, list[Any]]:
    found = defaultdict(list)
    fields: Any = UnknownFieldSet(Empty.FromString(data))  # Its stub does not say that it can be iterated.
    for field in fields:
        found[field.field_number].append(field.data)
    return found
