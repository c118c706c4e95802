"""A model agent as it is declared, in Python or in `jitney.toml`."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, Required, TypedDict

import pydantic

from jitney_core.errors import DefinitionError, nearest
from jitney_core.plans.declarations import name_of
from jitney_core.process import clock
from jitney_core.settings.models import AgentSettings
from jitney_core.values import schemas
from jitney_core.values.functions import describe
from jitney_core.values.type_schemas import schema_of
from jitney_workers.agent_loop.guards import Guards, Verifier
from jitney_workers.agent_loop.loop import AgentDefinition, AgentLoop
from jitney_workers.agents import Agent, Skills
from jitney_workers.context import Context


class ModelAgentOptions(TypedDict, total=False):
    instructions: Required[str]
    skills: Skills
    capacity: int
    model: str
    tools: Sequence[Callable[..., Any] | str]
    handoffs: Sequence[str]
    ask_user: bool
    output: object
    verify: Callable[..., Any] | str
    max_rounds: int
    max_seconds: clock.Duration
    budget: Mapping[str, float]
    on_limit: Literal["fail", "ask"]
    recall: int
    scope: str
    guards: Mapping[str, Any] | bool


def model_agent(name: str, options: Mapping[str, Any] | AgentSettings) -> Agent:
    try:
        definition = _definition(options.model_dump() if isinstance(options, AgentSettings) else options)
    except pydantic.ValidationError as error:
        raise DefinitionError(f"Agent {name!r}: {describe(error)}") from None
    except DefinitionError as error:
        raise DefinitionError(f"Agent {name!r}: {error}") from None

    if name in definition.settings.handoffs:
        raise DefinitionError(f"Agent {name!r} has itself among its handoffs. Name only other agents.")

    async def run(_context: Context, **input: Any) -> Any:
        return await AgentLoop(definition, _context, input).run()

    settings = definition.settings
    agent = Agent(run, name=name, skills=settings.skills or {name: 1.0}, capacity=settings.capacity)
    agent.spec.prompted, agent.spec.handoffs = True, settings.handoffs
    agent.spec.description = settings.instructions.strip().partition("\n\n")[0][:500]
    agent.spec.output = {"type": "string"} if settings.output is None else settings.output
    return agent


def _definition(options: Mapping[str, Any]) -> AgentDefinition:
    given = {key: value for key, value in options.items() if value is not None}
    if unknown := min(given.keys() - AgentSettings.model_fields.keys(), default=None):
        raise DefinitionError(f"There is no option {unknown!r}. {nearest(unknown, AgentSettings.model_fields)}")
    output, verify = given.pop("output", str), given.pop("verify", None)
    if output is not str:
        given["output"] = schema_of(output)
        schemas.faults(given["output"], None)  # It raises if the schema itself is wrong.
    if isinstance(given.get("tools"), list | tuple):
        given["tools"] = [name_of("tool", tool) for tool in given["tools"]]
    if isinstance(given.get("max_seconds"), timedelta):
        given["max_seconds"] = clock.seconds(given["max_seconds"])
    settings = AgentSettings.model_validate(given)
    verifier = None if verify is None else Verifier(verify)
    return AgentDefinition(settings, output, Guards(settings.guards, settings.output), verifier)
