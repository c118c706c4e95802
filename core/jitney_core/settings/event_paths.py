"""How a source's settings point into an event: `event.order.lines[0].sku`, `headers['x-tenant']`, `event.note?`."""

import re
from collections.abc import Mapping

from jitney_core.errors import InputError
from jitney_core.values import Json

ROOTS = ("event", "key", "headers")

_STEP = re.compile(r"""\.([\w-]+)|\[([0-9]{1,9})\]|\['([^']*)'\]|\["([^"]*)"\]""")
_PATH = re.compile(rf"(?P<root>{'|'.join(ROOTS)})(?P<steps>(?:{_STEP.pattern})*)(?P<optional>\?)?")
_CONSTANT = re.compile(r"'(.*)'", re.DOTALL)


class EventPath:
    def __init__(self, text: str) -> None:
        if not (parts := _PATH.fullmatch(text.strip())):
            raise InputError('write a path such as "event.order.id", or text in single quotes such as "\'acme\'"')
        self.text = text
        self.optional = bool(parts["optional"])
        self._steps: list[str | int] = [parts["root"]]
        for name, index, quoted, double_quoted in _STEP.findall(parts["steps"]):
            self._steps.append(int(index) if index else name or quoted or double_quoted)

    def find(self, variables: Mapping[str, Json]) -> Json:
        """None where an optional path leads to nothing. A null counts as nothing."""
        value: Json = variables
        for step in self._steps:
            if isinstance(step, int):
                value = value[step] if isinstance(value, list) and step < len(value) else None
            else:
                value = value.get(step) if isinstance(value, dict) else None
        if value is None and not self.optional:
            raise InputError(f"It has no {self.text}.")
        return value


def constant_in(text: str) -> str | None:
    quoted = _CONSTANT.fullmatch(text)
    return quoted[1] if quoted else None
