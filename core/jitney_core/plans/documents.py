"""YAML and JSON as plain data, with the line of every value.

YAML 1.1 reads `no` as false, `00123` as 83, `1:30` as 90 and `2025-01-01` as a date. Here a bare word is null, a
boolean or a number only if JSON would write it so (`True`, `~` and the like included). All else is text.
"""

import json
import math
import re
from dataclasses import dataclass, field

import yaml

from jitney_core import limits
from jitney_core.errors import DefinitionError, shorten
from jitney_core.plans.templates import Key
from jitney_core.values import Json

_VALUES = 1_000_000
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,300})(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_INDENTATION = re.compile(r"^[ \t]++(?=[^\s#])", re.MULTILINE)
_PASTED_SPACES = re.compile(r"(?:^ *|(?<=[:-]))\xa0[ \xa0]*", re.MULTILINE)  # A web page's no-break spaces.
_HINTS = {"'\\t'": " Indent with spaces, not tabs.", "'`'": " Leave out the ``` lines of a Markdown block."}
_BARE = "tag:jitney,bare"
_TAGS = frozenset({_BARE, *(f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map"))})


class DocumentError(DefinitionError):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


@dataclass
class Document:
    data: Json = None
    lines: dict[tuple[Key, ...], int] = field(default_factory=dict)

    def line_of(self, place: tuple[Key, ...]) -> int:
        """The line of a value, or of the nearest one around it."""
        while place not in self.lines:
            place = place[:-1]
        return self.lines[place]


def read_documents(text: str) -> list[Document]:
    """Raises DocumentError."""
    text = _json_as_yaml(text)
    loader = None
    try:
        loader = _Loader(text)
        documents = []
        while loader.check_node():
            node = loader.get_node()
            assert node is not None
            document = Document(lines={(): _line(node)})
            document.data = loader.plain(node, (), document)
            documents.append(document)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = next((hint for sign, hint in _HINTS.items() if sign in str(error.problem)), "")
        start = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise DocumentError(f"This is not valid YAML or JSON: {error.problem}{start}.{hint}", line) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise DocumentError(f"It holds the control character U+{error.character:04X}.", line) from None
    except RecursionError:
        raise _too_deep(loader.line + 1 if loader else 1) from None
    return documents


class _Loader(yaml.SafeLoader):
    """Only composes nodes: no YAML constructor ever runs."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.values = 0
        self._spaces = {found.start() for found in re.finditer("\t", text)}
        self._spaces.difference_update(*(range(*found.span()) for found in _INDENTATION.finditer(text)))
        self._spaces.update(*(range(*found.span()) for found in _PASTED_SPACES.finditer(text)))

    def peek(self, index: int = 0) -> str:
        """PyYAML takes only a space as a separator. It reads text by another method, so text keeps its own blanks."""
        return " " if self.pointer + index in self._spaces else str(self.buffer[self.pointer + index])

    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        if kind is yaml.ScalarNode and implicit[0]:
            return _BARE
        return str(super().resolve(kind, value, implicit))  # type: ignore[no-untyped-call]

    def plain(self, node: yaml.Node, place: tuple[Key, ...], document: Document) -> Json:
        self.values += 1
        if self.values > _VALUES:
            raise DocumentError(f"With its aliases opened it has over {_VALUES:,} values, the limit.", _line(node))
        if len(place) > limits.NESTING:
            raise _too_deep(_line(node))
        if node.tag not in _TAGS:
            raise DocumentError(
                f"The tag {shorten(node.tag, 80)} is not supported. Quote text that starts with !.", _line(node)
            )
        if isinstance(node, yaml.ScalarNode):
            return _bare(node.value) if node.tag == _BARE else _text(node)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place, document)
        document.lines.update(((*place, index), _line(child)) for index, child in enumerate(node.value))
        return [self.plain(child, (*place, index), document) for index, child in enumerate(node.value)]

    def _mapping(self, node: yaml.MappingNode, place: tuple[Key, ...], document: Document) -> Json:
        own: dict[str, Json] = {}
        for key, child in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise DocumentError(
                    "A key must be text. To use a value, write {$param: name}, not {{name}}.", _line(key)
                )
            name = _text(key)
            if name in own:
                first = document.lines[(*place, name)]
                raise DocumentError(f"The key {shorten(name, 80)!r} is given again, after line {first}.", _line(key))
            document.lines[(*place, name)] = _line(key)
            own[name] = self.plain(child, (*place, name), document)
        if any(key.value == "<<" and key.tag == _BARE for key, _ in node.value):
            merged = own.pop("<<")
            for other in merged if isinstance(merged, list) else [merged]:
                if not isinstance(other, dict):
                    raise DocumentError("Only a map can be merged with <<.", document.lines[(*place, "<<")])
                own = other | own
        return own


def _json_as_yaml(text: str) -> str:
    """JSON is YAML, but for its tabs. It has them only between values, where spaces do as well."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return re.sub(
        "[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text.replace("\t", " ")
    )


def _bare(word: str) -> Json:
    if word.lower() in _WORDS:
        return _WORDS[word.lower()]
    return json.loads(word) if _NUMBER.fullmatch(word) and math.isfinite(float(word)) else word


def _text(node: yaml.ScalarNode) -> str:
    """JSON escapes an emoji as two halves, which YAML does not join."""
    try:
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise DocumentError("The text holds half of a surrogate pair.", _line(node)) from None


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _too_deep(line: int) -> DocumentError:
    return DocumentError(f"It is nested more than {limits.NESTING} levels deep, or an alias holds itself.", line)
