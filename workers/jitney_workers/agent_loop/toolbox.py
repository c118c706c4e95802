"""The tools of one run: which are allowed, which are on offer, and what comes of calling one."""

import asyncio
import itertools
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

import msgspec
import structlog

from jitney_core import values
from jitney_core.errors import Rejected, ServiceError
from jitney_core.models import Action, Offer
from jitney_core.plans.manifest import ToolSpec
from jitney_core.services.tools import DESCRIBE, FIND, PAGE, Describe, Find, ReadPage
from jitney_core.values import Json, Schema, schemas
from jitney_workers.agent_loop.grounds import Grounds
from jitney_workers.agent_loop.intents import as_text
from jitney_workers.agent_loop.prompts import contract_of
from jitney_workers.agent_loop.tool_names import ToolNames
from jitney_workers.calls.recorder import Recorder
from jitney_workers.calls.tools import reviewed, settle_tool

_log = structlog.get_logger()

MOST_OFFERED = 20
_FIRST_OFFERED = 10
_FOUND = 5
_DENIALS = ("forbidden", "http_401", "http_403")


def _takes(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


FIND_TOOLS = ToolSpec(
    "jitney.find_tools",
    "read",
    "You have more tools than are shown. Say what you need to do, and those that fit best are added.",
    _takes(query={"type": "string", "minLength": 1}),
)
READ_PAGE = ToolSpec(
    "jitney.read_page",
    "read",
    "Read one page of a large result. The first is page 1.",
    _takes(reference={"type": "string"}, page={"type": "integer", "minimum": 1}),
)


@dataclass(slots=True)
class ToolOutcome:
    action: Action
    text: str
    failed: bool = False
    denied: bool = False
    wrote: bool = False
    from_user: bool = False
    seconds: float = 0.0


class Toolbox:
    def __init__(self, calls: Recorder, grounds: Grounds, loops_own: Collection[ToolSpec] = ()) -> None:
        """`loops_own` are always on offer, and it is the loop that runs them."""
        self.names = ToolNames(loops_own)
        self._loops_own = loops_own
        self._grounds = grounds
        self._calls, self._attempt = calls, calls.attempt
        self._activity_ids = itertools.count(1)
        self._allowed: list[str] = []
        self._offered: dict[str, str] = {}
        """The tools on offer, each with the query that found it, if a search did."""

    async def open(self, patterns: list[str], goal: str) -> None:
        if not patterns:
            return
        patterns = [self._attempt.declared.local("tool", pattern) for pattern in patterns]
        tools = msgspec.convert(await self._calls.observe("tools", lambda: self._describe(patterns)), list[ToolSpec])
        self._allowed = [tool.name for tool in tools]
        if len(tools) <= MOST_OFFERED:
            self.names = ToolNames([*tools, *self._loops_own, READ_PAGE])
            self._offered = dict.fromkeys(self._allowed, "")
        else:
            self.names = ToolNames([*tools, *self._loops_own, READ_PAGE, FIND_TOOLS])
            self._offered = {FIND_TOOLS.name: ""}
            await self._find(goal, _FIRST_OFFERED)

    def offers(self) -> list[Offer]:
        specs, aliases = self.names.specs, self.names.aliases
        return [
            Offer(aliases[name], contract_of(specs[name]), {"type": "object", "properties": {}} | specs[name].input)
            for name in [*self._offered, *(tool.name for tool in self._loops_own)]
        ]

    async def run(self, actions: list[Action], page_characters: int) -> list[ToolOutcome]:
        """Run the actions concurrently. Each gets an outcome, even if others fail."""
        offered = set(self._offered)
        outcomes = await asyncio.gather(*(self._run_in_view(action, page_characters) for action in actions))
        for outcome in outcomes:
            if not outcome.failed:
                self._grounds.note(outcome.action, outcome.text, is_page=outcome.action.name == READ_PAGE.name)
        # Calls end in any order, and a replay must be left with the same offers.
        added = sorted(self._offered.keys() - offered)
        self._offered |= {name: self._offered.pop(name) for name in added}
        found = [name for name, words in self._offered.items() if words]
        for name in found[: max(len(found) - MOST_OFFERED + 2, 0)]:
            del self._offered[name]
        return outcomes

    async def _run_in_view(self, action: Action, page_characters: int) -> ToolOutcome:
        """A stream shows which tool runs. Arguments and results stay out of it, since a customer may be reading."""
        activity = {"id": next(self._activity_ids), "name": action.name}
        self._attempt.emit("tool", activity | {"state": "started"})
        outcome = await self._run(action, page_characters)
        self._attempt.emit("tool", activity | {"state": "failed" if outcome.failed else "done"})
        return outcome

    async def _run(self, action: Action, page_characters: int) -> ToolOutcome:
        tool = self.names.specs[action.name]
        if tool is FIND_TOOLS or tool is READ_PAGE:
            return await self._run_own(tool, action)
        request = self._offered.get(tool.name, "")
        checkpoint = await settle_tool(
            self._calls, tool.name, action.arguments, request, page_characters, vet=self._grounds.question
        )
        outcome = ToolOutcome(action, "", wrote=checkpoint.wrote or checkpoint.idempotent, seconds=checkpoint.seconds)
        if error := checkpoint.error:
            outcome.text = f"Error ({error.code}): {error.message}"
            outcome.failed, outcome.denied = True, error.type == "rejected" or error.code in _DENIALS
            return outcome
        try:
            outcome.text = as_text(await reviewed(self._calls, checkpoint))
        except Rejected as rejection:
            outcome.text, outcome.failed, outcome.denied = f"Error ({rejection.code}): {rejection}", True, True
            return outcome
        if checkpoint.details.get("paged"):
            self._offered.setdefault(READ_PAGE.name, "")
            outcome.text = f"Too large to show. Read it with {self.names.aliases[READ_PAGE.name]}. {outcome.text}"
        if checkpoint.details.get("stale"):
            outcome.text = f"The tool is down. This is an earlier result, and may be out of date. {outcome.text}"
        return outcome

    async def _run_own(self, tool: ToolSpec, action: Action) -> ToolOutcome:
        given = action.arguments
        if faults := schemas.faults(tool.input, given):
            return ToolOutcome(action, f"Error (invalid_arguments): {' '.join(faults)}", failed=True)
        if tool is FIND_TOOLS:
            found = await self._find(given["query"], _FOUND)
            return ToolOutcome(action, f"You can now call: {', '.join(self.names.aliases[name] for name in found)}.")
        request = ReadPage(given["reference"], int(given["page"]))
        text, failed = await self._calls.observe("tools.page", lambda: self._page(request), values.to_json(request))
        return ToolOutcome(action, text, failed)

    async def _find(self, words: str, count: int) -> list[str]:
        words = words[:1_000]

        async def find() -> Json:
            return [tool.name for tool in await self._attempt.request(FIND, Find(words, count, self._allowed))]

        found: list[str] = await self._calls.observe("tools.find", find, words)
        for name in found:
            self._offered.setdefault(name, words)
        return found

    async def _page(self, request: ReadPage) -> tuple[str, bool]:
        try:
            page = await self._attempt.request(PAGE, request)
        except ServiceError as error:
            if error.code != "unknown_page":
                raise
            return f"Error ({error.code}): {error}", True
        return f"Page {page.page} of {page.pages}: {page.text}", False

    async def _describe(self, patterns: list[str]) -> list[ToolSpec]:
        known = await self._attempt.request(DESCRIBE, Describe(patterns))
        matches = {pattern: [tool for tool in known if fnmatchcase(tool.name, pattern)] for pattern in patterns}
        if missing := ", ".join(pattern for pattern, tools in matches.items() if not tools):
            reason = f"No tool service has {missing}, or this task may not call it."
            if not any(matches.values()):
                raise ServiceError(f"The agent has none of its tools. {reason}", code="unknown_tool")
            _log.warning("an agent lacks some of its tools", reason=reason)
        return list({tool.name: tool for tools in matches.values() for tool in tools}.values())
