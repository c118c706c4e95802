"""What a process tells supervisors about its app, so that they need none of its code."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from jitney_core.errors import DefinitionError
from jitney_core.plans.model import Playbook, Skill
from jitney_core.plans.names import FullName, Names
from jitney_core.values import Json, Schema
from jitney_core.values.secrets import has_marks

Effect = Literal["read", "idempotent", "write"]

_PACKED_BYTES = 900_000  # It travels in one record, and brokers take 1 MiB by default.


class AgentSpec(Struct, omit_defaults=True):
    name: str
    skills: dict[str, float]
    capacity: int
    description: str = ""
    input: Schema = field(default_factory=dict)
    output: Schema = field(default_factory=dict)
    prompted: bool = False
    """Its input goes into a language model's prompt."""
    handoffs: list[str] = field(default_factory=list)


class ToolExample(Struct, omit_defaults=True, forbid_unknown_fields=True):
    arguments: dict[str, Json]
    result: Json = None
    request: str = ""
    """What somebody asked for, in their own words."""


class ToolSpec(Struct, omit_defaults=True):
    """What prompts, plans and operators are told of a tool's contract."""

    name: str
    effect: Effect
    description: str = ""
    input: Schema = field(default_factory=dict)
    output: Schema = field(default_factory=dict)
    not_for: str = ""
    """When not to use it."""
    examples: list[ToolExample] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    """How to recover from each error code."""
    usual_seconds: float | None = None
    timeout_seconds: float | None = None
    fallback: str = ""
    owner: str = ""
    essential: bool = True
    allow: str = ""
    """A CEL rule that says who may call it. Empty: anyone."""
    digest: str = ""
    """Of the whole contract, so that instances can be compared."""
    stale_seconds: float = 0
    """How old a result may be to stand in for a new one."""


class Manifest(Struct, omit_defaults=True):
    app: str
    version: str
    role: str
    agents: list[AgentSpec] = field(default_factory=list)
    playbooks: list[Playbook] = field(default_factory=list)
    tools: list[ToolSpec] = field(default_factory=list)
    declared_tools: list[str] = field(default_factory=list)
    """A worker lists its app's tools, so that their names mean no other app's while their service has yet to start."""

    def __post_init__(self) -> None:
        if self.app:
            self.playbooks = [replace(it, plan=replace(it.plan, app=self.app)) for it in self.playbooks]

    def pack(self) -> bytes:
        packed = zlib.compress(msgspec.json.encode(self))
        if len(packed) > _PACKED_BYTES:
            raise DefinitionError(
                f"App {self.app!r} takes {len(packed):,} compressed bytes to describe, and the limit is "
                f"{_PACKED_BYTES:,}. Split it into several apps."
            )
        return packed

    @staticmethod
    def unpack(packed: bytes) -> "Manifest":
        return msgspec.json.decode(zlib.decompress(packed), type=Manifest)


def manifest_hash(packed: bytes) -> str:
    return hashlib.blake2b(packed, digest_size=8).hexdigest()


def tools_in(manifests: Iterable[Manifest]) -> dict[FullName, ToolSpec | None]:
    """One that only a worker has named has no contract."""
    tools: dict[FullName, ToolSpec | None] = {}
    for manifest in manifests:
        for name in manifest.declared_tools:
            tools.setdefault(FullName(manifest.app, name), None)
        tools.update((FullName(manifest.app, tool.name), tool) for tool in manifest.tools)
    return tools


class Catalogue:
    """Every name in some manifests. Where two of one app give one name, the later manifest wins."""

    def __init__(self, manifests: Iterable[Manifest]) -> None:
        manifests = list(manifests)
        self.tool_names = Names("tool", tools_in(manifests))
        self.playbook_names = Names("playbook", _playbooks_in(manifests))
        self.agents = [(manifest.app, agent) for manifest in manifests for agent in manifest.agents]
        """Each with its app. Every version of every agent is here, since versions run side by side."""
        self.skills = {skill for _, agent in self.agents for skill in agent.skills}
        self.prompted = {FullName(app, agent.name) for app, agent in self.agents if agent.prompted}
        self._skill_names = Names("agent", {FullName(app, it): None for app, one in self.agents for it in one.skills})
        by_name = {FullName(app, agent.name) for app, agent in self.agents if agent.skills == {agent.name: 1.0}}
        self._contested = {name for name, apps in Counter(full.name for full in by_name).items() if apps > 1}

        whole = self.offer(manifests)
        self.tools = {tool.name: tool for tool in whole.tools}
        self.playbooks = {playbook.name: playbook for playbook in whole.playbooks}
        """Like `tools`, by the names that mean them outside any app."""

    @cached_property
    def marked_outputs(self) -> dict[str, list[Schema]]:
        """The output schemas that mark a secret, by the bare and the full name of each tool and skill."""
        outputs = [(full, tool.output) for full, tool in self.tool_names.things.items() if tool]
        outputs += [(FullName(app, skill), agent.output) for app, agent in self.agents for skill in agent.skills]
        marked: dict[str, list[Schema]] = {}
        for full, schema in outputs:
            for name in (full.name, str(full)) if has_marks(schema) else ():
                marked.setdefault(name, []).append(schema)
        return marked

    def offer(self, manifests: list[Manifest]) -> Manifest:
        """What some of the manifests hold, each under the shortest name that means it outside any app."""
        agents = [
            replace(agent, skills={self._shortest_skill(it.app, name): level for name, level in agent.skills.items()})
            for it in manifests
            for agent in it.agents
        ]
        playbooks = [
            replace(playbook, name=self.playbook_names.shortest(full))
            for full, playbook in _playbooks_in(manifests).items()
        ]
        tools = [replace(it, name=self.tool_names.shortest(full)) for full, it in tools_in(manifests).items() if it]
        return Manifest("", "", "", agents, playbooks, tools)

    def place(self, skills: Mapping[str, Skill], home: str) -> tuple[str | None, dict[str, Skill]]:
        """The app whose agent a step needs, if it needs one app's, and the skills by their bare names.

        Agents of any app compete for a skill that they declare. But an agent that declares none is asked for by its
        name, and that follows the rules for names. Raises `AmbiguousName`.
        """
        app, bare = None, {}
        for name, skill in skills.items():
            is_shared = name in self.skills and name not in self._contested
            full = None if is_shared else self._skill_names.resolve(name, home)
            if full and app in (None, full.app):
                app, name = full
            elif full:  # No agent belongs to two apps, and none has a skill by its full name.
                name = str(full)
            bare[name] = skill
        return app, bare

    def _shortest_skill(self, app: str, name: str) -> str:
        return str(FullName(app, name)) if name in self._contested else name


def _playbooks_in(manifests: list[Manifest]) -> dict[FullName, Playbook]:
    return {FullName(manifest.app, it.name): it for manifest in manifests for it in manifest.playbooks}
