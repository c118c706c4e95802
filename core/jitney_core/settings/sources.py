from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from jitney_core.errors import DefinitionError
from jitney_core.settings.event_paths import ROOTS, EventPath, constant_in
from jitney_core.settings.section import Section
from jitney_core.values.rules import Rule

SourceName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


def _path(text: str) -> str:
    if EventPath(text).optional:
        raise ValueError("every event must have it, so it cannot end with ?")
    return text


def _path_or_constant(value: Any) -> Any:
    if isinstance(value, str) and constant_in(value) is None:
        EventPath(value)
    return value


def _rule(source: str) -> str:
    try:
        unknown = Rule(source).names - set(ROOTS)
    except DefinitionError as error:
        raise ValueError(str(error)) from None
    if unknown:
        raise ValueError(f"it reads {min(unknown)}, and can see only {', '.join(ROOTS)}. Try event.{min(unknown)}")
    return source


_Mapped = AfterValidator(_path_or_constant)


class SourceSettings(Section):
    """A `[sources.NAME]` table: a topic of JSON events, and the task that each becomes."""

    topic: str = Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")
    playbook: str = Field(min_length=1)
    when: Annotated[str, AfterValidator(_rule)] | None = None
    start: Literal["latest", "earliest"] = "latest"
    """Where the first reading begins. Not the earliest, which would act on all of a topic's history."""

    id: Annotated[str, AfterValidator(_path)] | None = None
    parameters: dict[str, Annotated[Any, _Mapped]] = Field(default_factory=dict)
    text: Annotated[str, _Mapped] | None = None
    tenant: Annotated[str, _Mapped] | None = None
    user: Annotated[str, _Mapped] | None = None
    conversation: Annotated[str, _Mapped] | None = None
    zone: Annotated[str, _Mapped] | None = None
    priority: Annotated[int | str, _Mapped] | None = None
