"""The tools that this instance serves, gathered from their sources."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jitney_core.errors import DefinitionError, nearest
from jitney_core.plans.manifest import Manifest
from jitney_core.plans.names import FullName
from jitney_core.values import Json
from jitney_tools.contracts.contract import Contract
from jitney_tools.contracts.tool import Addition, LeftOut, Tool, ToolContext
from jitney_tools.contracts.undo import objection_to_undo
from jitney_tools.registry.keys import Keys

Offer = Sequence[Tool | Addition | LeftOut]


@dataclass
class _Amended:
    tool: Tool
    contract: Contract

    def interpret(self, arguments: dict[str, Json]) -> dict[str, Any]:
        return self.tool.interpret(arguments)

    def to_json(self, result: object) -> Json:
        return self.tool.to_json(result)

    async def run(self, arguments: dict[str, Json], context: ToolContext) -> object:
        return await self.tool.run(arguments, context)


class ToolCatalogue:
    def __init__(self, app: str, version: str, only: Collection[str] = ()) -> None:
        self.tools: dict[str, Tool] = {}
        self.served: set[str] = set()
        self._only = only
        self.manifest = Manifest(app, version, "tools")
        """A new object after each change, which is how the host knows to announce it."""
        self.awaited: dict[str, str] = {}
        """Sources that have yet to list their tools, and why. Until they have, no name is known to be wrong."""
        self.left_out: dict[str, LeftOut] = {}
        self.keys = Keys({})
        """A service loads the store's before it gathers its tools."""
        self._offers: dict[str, Offer] = {}

    def offer(self, changes: Mapping[str, Offer]) -> None:
        """Replace all that some sources offer, or raise `DefinitionError` and change nothing.

        A call under way keeps its tool.
        """
        offers = self._offers | dict(changes)
        tools, origins = _by_name(offers)
        left_out = {it.tool: it for _, it in _entries(offers) if isinstance(it, LeftOut) and it.tool not in tools}
        for addition in (entry for _, entry in _entries(offers) if isinstance(entry, Addition)):
            if tool := tools.get(addition.tool):
                tools[addition.tool] = _Amended(tool, addition.apply(tool.contract))
            elif addition.tool in left_out:
                raise DefinitionError(f"{addition.origin}: {left_out[addition.tool].reason}")
            elif not self.awaited:
                raise DefinitionError(
                    f"{addition.origin}: there is no tool {addition.tool!r} to add to. {nearest(addition.tool, tools)} "
                    "A new tool needs 'http' or 'sql'."
                )
        for name, tool in tools.items():
            contract, label = tool.contract, f"Tool {name!r}, in {origins[name]}, cannot"
            self._check_link(f"{label} fall back on", contract, contract.fallback, tools, Contract.objection_to)
            self._check_link(f"{label} be undone by", contract, contract.undo, tools, objection_to_undo)
            tools[name] = _Amended(tool, replace(tool.contract, keys=self.keys.of(FullName(self.manifest.app, name))))
        served = tools.keys() & self._only or set(tools)
        specs = [tools[name].contract.spec for name in sorted(served)]
        manifest = Manifest(self.manifest.app, self.manifest.version, "tools", tools=specs)
        manifest.pack()  # It refuses what is too large to announce.
        self._offers, self.tools, self.served, self.manifest = offers, tools, served, manifest
        self.left_out = left_out

    def _check_link(
        self,
        opening: str,
        contract: Contract,
        name: str | None,
        tools: dict[str, Tool],
        objection_to: Callable[[Contract, Contract], str],
    ) -> None:
        """`name` is the tool that the contract gives as its fallback or its undo."""
        if not name:
            return
        label = f"{opening} {name!r}"
        if name in tools and (objection := objection_to(contract, tools[name].contract)):
            raise DefinitionError(f"{label}: {objection}.")
        if name not in tools and not self.awaited:
            raise DefinitionError(f"{label}: this app has no such tool. {nearest(name, tools)}")


def _entries(offers: Mapping[str, Offer]) -> list[tuple[str, Tool | Addition | LeftOut]]:
    return [(source, entry) for source, offer in offers.items() for entry in offer]


def _by_name(offers: Mapping[str, Offer]) -> tuple[dict[str, Tool], dict[str, str]]:
    """Each tool, and its source."""
    tools: dict[str, Tool] = {}
    origins: dict[str, str] = {}
    for source, entry in _entries(offers):
        if isinstance(entry, Addition | LeftOut):
            continue
        name = entry.contract.name
        if name in tools:
            raise DefinitionError(f"Two tools are called {name!r}, in {origins[name]} and {source}. Rename one.")
        tools[name], origins[name] = entry, source
    return tools, origins
