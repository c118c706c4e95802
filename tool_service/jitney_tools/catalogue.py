"""The tools that this instance serves, gathered from their sources."""

from collections.abc import Sequence

from jitney_core.errors import DefinitionError
from jitney_core.manifest import Manifest
from jitney_tools.sources import Tool


class ToolCatalogue:
    def __init__(self, app: str, version: str) -> None:
        self.tools: dict[str, Tool] = {}
        self.manifest = Manifest(app, version, "tools")
        """A new object after each change, which is how the host knows to announce it."""
        self._offers: dict[str, Sequence[Tool]] = {}

    def offer(self, source: str, tools: Sequence[Tool]) -> None:
        """Replace all of one source's tools, or, if a name is taken, none. A call under way keeps its tool."""
        offers = self._offers | {source: tools}
        origins: dict[str, str] = {}
        for origin, offered in offers.items():
            for name in (tool.contract.name for tool in offered):
                if name in origins:
                    raise DefinitionError(
                        f"Two tools are called {name!r}, in {origins[name]} and {origin}. Rename one."
                    )
                origins[name] = origin
        self._offers = offers
        self.tools = {tool.contract.name: tool for offered in offers.values() for tool in offered}
        specs = [self.tools[name].contract.spec for name in sorted(self.tools)]
        self.manifest = Manifest(self.manifest.app, self.manifest.version, "tools", tools=specs)
