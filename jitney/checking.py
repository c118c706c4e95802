"""What `jitney check` looks for: faults that would otherwise show only when a task met them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from jitney.definition import AppDefinition, with_agents_from
from jitney_core.errors import DefinitionError, InputError, SettingsError, nearest
from jitney_core.plans import feasibility
from jitney_core.plans.manifest import Catalogue, Manifest
from jitney_core.plans.names import AmbiguousName
from jitney_core.settings import Settings
from jitney_core.sqlite import folder_of
from jitney_core.store import open_store
from jitney_core.tasks.repository import read_manifests
from jitney_tools.discovery.directory import Tools, named
from jitney_tools.discovery.linting import example_faults, unknown_tools
from jitney_tools.registry import registrations
from jitney_tools.registry.catalogue import ToolCatalogue
from jitney_tools.sources.gathering import gathered


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    """How many of each kind of thing were checked."""


async def check(app: AppDefinition | None, settings: Settings) -> Findings:
    """Check an app against itself and against the other apps of its namespace, and running instances likewise."""
    remembered, instances = await _namespace(settings)
    if app is None:
        if not instances:
            raise SettingsError('There is nothing to check. Give --app, or put app = "your_app.py" in jitney.toml.')
        return Findings(registrations.disagreements(instances), {"running tool service": len(instances)})
    try:
        tools = await _tools(app, settings)
    except (DefinitionError, InputError) as error:
        return Findings(str(error).splitlines())

    app = with_agents_from(settings, app)
    others = [manifest for manifest in remembered if manifest.app != app.name]
    agents = [agent.spec for agent in app.agents.values()]
    own = Manifest(app.name, app.version, "", agents, list(app.playbooks.values()), tools.manifest.tools)
    catalogue = Catalogue([*others, own])
    faults = [
        *tools.awaited.values(),
        *(left_out.reason for left_out in tools.left_out.values() if left_out.was_asked_for),
        *(fault for tool in tools.tools.values() for fault in example_faults(tool)),
        *_playbook_faults(own, catalogue),
        *_prompt_faults(app, catalogue.tool_names),
        *registrations.disagreements(instances),
    ]
    counts = {"tool": len(tools.tools), "agent": len(app.agents), "playbook": len(app.playbooks)}
    return Findings(list(dict.fromkeys(faults)), counts | {"running tool service": len(instances)})


async def _tools(app: AppDefinition, settings: Settings) -> ToolCatalogue:
    """As a service would gather them."""
    catalogue = ToolCatalogue(app.name, app.version)
    async with gathered(catalogue, list(app.tools.values()), settings.tools, None):
        return catalogue


async def _namespace(settings: Settings) -> tuple[list[Manifest], list[registrations.Registration]]:
    if settings.store.startswith("sqlite://") and not folder_of(settings.store).exists():
        return [], []  # Nothing has run here, and a check should leave nothing behind.
    store = await open_store(settings)
    try:
        manifests = await read_manifests(store)
        return list(manifests.values()), await registrations.running(store)
    finally:
        await store.close()


def _playbook_faults(own: Manifest, catalogue: Catalogue) -> Iterator[str]:
    for playbook in own.playbooks:
        for fault in feasibility.check(playbook.plan, catalogue, parameters=playbook.parameters):
            yield fault.within(playbook.name).message


def _prompt_faults(app: AppDefinition, names: Tools) -> Iterator[str]:
    known = named(names, app.name)
    shortest = [spec.name for spec in known.values()]
    tools = {name: spec for full, spec in known.items() for name in (str(full), spec.name)}
    for agent, (instructions, patterns) in app.prompts.items():
        for pattern in patterns:
            try:
                if not named(names, app.name, [app.declared.local("tool", pattern)]):
                    hint = nearest(pattern, shortest)
                    yield f"Agent {agent!r} is offered tool {pattern!r}, which does not exist. {hint}"
            except AmbiguousName as error:
                yield f"Agent {agent!r}: {error}"
        for name in unknown_tools(instructions, tools, app.agents[agent].spec.output):
            yield f"Agent {agent!r} is told of tool {name!r}, which does not exist. {nearest(name, shortest)}"
