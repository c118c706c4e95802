"""What a process tells supervisors about its app, so that they need none of its code."""

import hashlib
import zlib
from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import Struct, field

from jitney_core.errors import DefinitionError
from jitney_core.plans.model import Playbook
from jitney_core.values import Json, Schema

Effect = Literal["read", "idempotent", "write"]

_PACKED_BYTES = 900_000  # It travels in one record, and brokers take 1 MiB by default.


class AgentSpec(Struct, omit_defaults=True):
    name: str
    skills: dict[str, float]
    capacity: int
    description: str = ""
    input: Schema = field(default_factory=dict)
    output: Schema = field(default_factory=dict)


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


class Catalogue:
    """Every name in some manifests. Where two give one name, the later manifest wins."""

    def __init__(self, manifests: Iterable[Manifest]) -> None:
        self.playbooks: dict[str, Playbook] = {}
        self.tools: dict[str, ToolSpec] = {}
        self.agents: list[AgentSpec] = []
        """Every version of every agent, since versions run side by side."""
        for manifest in manifests:
            self.playbooks.update((playbook.name, playbook) for playbook in manifest.playbooks)
            self.tools.update((tool.name, tool) for tool in manifest.tools)
            self.agents += manifest.agents
        self.skills = {skill for agent in self.agents for skill in agent.skills}
