"""Where tools come from. A source offers `Tool`s to the catalogue, and the service knows no more of it."""

from typing import Any, Protocol

from jitney_core.values import Json
from jitney_tools.context import ToolContext
from jitney_tools.contract import Contract


class Tool(Protocol):
    @property
    def contract(self) -> Contract: ...

    def interpret(self, arguments: dict[str, Json]) -> dict[str, Any]:
        """Arguments that fit the schema, as the tool will understand them: typed, and with defaults filled in.

        Rules and `once` look at these. It raises `InputError` for a fault that the schema cannot express.
        """

    async def run(self, arguments: dict[str, Json], context: ToolContext) -> object:
        """Make one try. `ToolError` promises that nothing was done; any other exception promises nothing.

        One cancellation asks it to stop. If it cannot, it goes on and reports how it ended. A second abandons it.
        """
