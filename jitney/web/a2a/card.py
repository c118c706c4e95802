"""The agent card: each playbook is a skill."""

from importlib.metadata import version

from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from a2a.utils.constants import PROTOCOL_VERSION_1_0, TransportProtocol
from starlette.requests import Request

from jitney.web.callers import catalogue_of
from jitney.web.scope import RequestScope
from jitney_core import values
from jitney_core.plans.model import Playbook

PATH = "/a2a"

_MODES = ["text/plain", "application/json", "*/*"]
_DESCRIPTION = (
    "A crew of agents. Say what you need, or put the id of a skill in the message's metadata as `skill`, "
    "and its parameters in a data part."
)


async def card_for(request: Request) -> AgentCard:
    scope: RequestScope = request.state.scope
    playbooks = (await catalogue_of(scope)).playbooks
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else request.url.scheme
    url = str(request.url.replace(scheme=scheme, path=PATH, query=""))
    card = AgentCard(
        name=scope.settings.namespace,
        description=_DESCRIPTION,
        version=version("jitney"),
        supported_interfaces=[
            AgentInterface(url=url, protocol_binding=TransportProtocol.JSONRPC, protocol_version=PROTOCOL_VERSION_1_0)
        ],
        capabilities=AgentCapabilities(streaming=True, push_notifications=False),
        default_input_modes=_MODES,
        default_output_modes=_MODES,
        skills=[_skill(name, playbook) for name, playbook in sorted(playbooks.items())],
    )
    if scope.settings.web.tokens:
        card.security_schemes["bearer"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes["bearer"].SetInParent()
    return card


def _skill(name: str, playbook: Playbook) -> AgentSkill:
    """A skill has no field for a schema, so its description holds it."""
    description = playbook.description or f"Runs the playbook {name}."
    if playbook.parameters.get("properties"):
        description += f"\n\nParameters, as JSON Schema: {values.encode(playbook.parameters).decode()}"
    return AgentSkill(id=name, name=name, description=description, tags=["playbook"], examples=playbook.examples)
