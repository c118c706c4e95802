"""What the supervisor tells the built-in reflector, and what it gets back."""

from msgspec import Struct, field

from jitney_core.plans.model import PlanSpec
from jitney_core.values import Json
from jitney_supervisor.agents.reflector.report import Reflection


class SuccessfulPlan(Struct):
    """A plan that a model made, as it stood when its task succeeded."""

    plan: PlanSpec
    parameters: dict[str, Json]
    given: dict[str, Json]
    doubt: str
    """Why it may not suit another request with the same wording. Empty if nothing is known against it."""


class ReviewBrief(Struct, tag=True):
    task_id: str
    text: str
    report: Reflection
    steps: list[str]
    """What each step did, in words."""
    used: list[str]
    """The ids of the lessons and the plan that the planner used."""
    use_model: bool
    course: SuccessfulPlan | None = None


class DiscreditBrief(Struct, tag=True):
    experience: list[str]
    """The ids of lessons and plans."""
    recalled: list[str]
    """The ids of the memories that the task's agents recalled."""


class Reviewed(Struct):
    report: Reflection
    memories: list[str] = field(default_factory=list)


ReflectorBrief = ReviewBrief | DiscreditBrief
