"""What the supervisor tells the built-in planner, and what it gets back."""

from datetime import date

from msgspec import Struct, field

from jitney_core.plans.manifest import Manifest
from jitney_core.plans.model import PlanSpec, Playbook, StepSpec
from jitney_core.tasks.calls import Failure
from jitney_core.tasks.events import Agenda, Write
from jitney_core.values import Json


class RecallBrief(Struct, tag=True):
    """The answer is the conversation's `InCharge`, if it has been handed off."""


class ChooseBrief(Struct, tag=True):
    """The answer is one of the names."""

    playbooks: list[str]


class FillBrief(Struct, tag=True):
    playbook: Playbook
    given: dict[str, Json]
    today: date
    use_model: bool
    zone: str = "UTC"
    ask_user: bool = False
    """The task is a turn of a conversation, whose user is asked for what is missing."""
    secret: list[str] = field(default_factory=list)
    """The parameters that are secret, also by their name or by where the plan puts them."""


class Filled(Struct):
    parameters: dict[str, Json]
    reason: str
    answered: list[str] = field(default_factory=list)
    """The parameters that a person gave."""


class FinishedStep(Struct):
    spec: StepSpec
    value: Json


class FailedStep(Struct):
    step: str
    spec: StepSpec
    failure: Failure


class PlanBrief(Struct, tag=True, kw_only=True):
    agenda: Agenda
    today: date
    offer: Manifest
    """The live agents, tools and playbooks."""
    given: dict[str, Json]
    """The request's own parameters, which the planner cannot change."""
    first: bool = True
    parameters: dict[str, Json] = field(default_factory=dict)
    finished: list[FinishedStep] = field(default_factory=list)
    troubles: list[FailedStep] = field(default_factory=list)
    dropped: list[StepSpec] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)


class Proposal(Struct):
    reason: str
    plan: PlanSpec
    parameters: dict[str, Json]
    agenda: Agenda


PlannerBrief = RecallBrief | ChooseBrief | FillBrief | PlanBrief
