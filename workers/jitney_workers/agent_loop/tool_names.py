"""The names by which a model knows its tools. Providers allow fewer characters in a name than Jitney."""

import hashlib
import re
from collections.abc import Iterable

from jitney_core.errors import nearest, shorten
from jitney_core.models.reading import Unreadable
from jitney_core.plans.manifest import ToolSpec

_NOT_ALLOWED = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST = 64
_NAMESPACE = re.compile(r"^(functions?|tools?|default_api|api)\.")


class ToolNames:
    def __init__(self, tools: Iterable[ToolSpec]) -> None:
        self.specs = {tool.name: tool for tool in tools}
        self.aliases: dict[str, str] = {}
        self._by_alias: dict[str, ToolSpec] = {}
        for name in sorted(self.specs, key=lambda name: bool(_NOT_ALLOWED.search(name))):
            alias = _NOT_ALLOWED.sub("_", name)
            if alias in self._by_alias or len(alias) > _LONGEST:
                alias = f"{alias[: _LONGEST - 9]}_{hashlib.blake2b(name.encode(), digest_size=4).hexdigest()}"
            self.aliases[name], self._by_alias[alias] = alias, self.specs[name]

    def find(self, written: str) -> ToolSpec | None:
        written = written.strip().replace("\\_", "_")  # As Markdown would have it.
        for name in (written, _NAMESPACE.sub("", written)):
            if tool := self.specs.get(name) or self._by_alias.get(name.replace(".", "_")):
                return tool
        return None

    def require(self, written: str) -> ToolSpec:
        if tool := self.find(written):
            return tool
        raise Unreadable(f"There is no tool {shorten(written, 80)!r}. {nearest(written, self._by_alias)}")
