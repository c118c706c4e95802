"""The interface between the service and a tool of any source, and the errors by which a tool says what happened."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from jitney_core import values
from jitney_core.errors import ErrorKind, ToolError
from jitney_core.services.tools import ToolContext as ToolContext
from jitney_core.values import Json
from jitney_core.values.functions import in_thread
from jitney_tools.contracts.contract import Contract

T = TypeVar("T")


async def run_in_thread_to_end(work: Callable[[], T], name: str, interrupt: Callable[[], object] = lambda: None) -> T:
    """Keep waiting after one cancellation, since a thread cannot be stopped and its outcome may settle a write."""
    thread = in_thread(work, name)
    try:
        return await asyncio.shield(thread)
    except asyncio.CancelledError:
        interrupt()
        return await thread


class Tool(Protocol):
    @property
    def contract(self) -> Contract: ...

    def interpret(self, arguments: dict[str, Json]) -> dict[str, Any]:
        """Arguments that fit the schema, as the tool will understand them: typed, and with defaults filled in.

        Rules and `once` look at these. It raises `InputError` for a fault that the schema cannot express.
        """

    def to_json(self, result: object) -> Json:
        """What `run` returned, as its caller will get it. It raises `InputError` if that would be another value."""

    async def run(self, arguments: dict[str, Json], context: ToolContext) -> object:
        """Make one try. `ToolError` promises that nothing was done; any other exception promises nothing.

        One cancellation asks it to stop. If it cannot, it goes on and reports how it ended. A second abandons it.
        """


class Addition(NamedTuple):
    """A change to the contract of a tool from another source."""

    tool: str
    apply: Callable[[Contract], Contract]
    origin: str


class LeftOut(NamedTuple):
    """An operation that a source lists, or was asked for, and cannot offer as a tool."""

    tool: str
    reason: str
    was_asked_for: bool


class Unsure(Exception):
    """A try failed in a way that was foreseen, and may have taken effect all the same.

    A source raises this for every failure that does not prove otherwise, and never looks at the tool's effect, which
    a file may change. The service does: a write is left in doubt, and anything else fails as `kind` says, with a wait
    of `seconds` before any further try.
    """

    def __init__(self, message: str, *, code: str, kind: ErrorKind = "transient", seconds: float = 0) -> None:
        super().__init__(message)
        self.code = code
        self.kind = kind
        self.seconds = seconds


class RetryLater(ToolError):
    """Nothing was done, and the other side has said when to come back."""

    def __init__(self, message: str, *, code: str, seconds: float) -> None:
        super().__init__(message, code=code, kind="transient")
        self.seconds = seconds


class SchemaTool:
    """The base of tools whose arguments are plain JSON, with no types but their schema's."""

    contract: Contract

    def to_json(self, result: object) -> Json:
        return values.to_json(result)

    def interpret(self, arguments: dict[str, Json]) -> dict[str, Any]:
        fields = self.contract.input.get("properties", {})
        return {name: field.get("default") for name, field in fields.items() if isinstance(field, dict)} | arguments
