"""The parameters that a task takes, so that its row can be checked before anything is submitted."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, time
from decimal import Decimal

from jitney.app import App
from jitney.cli.files.cells import Column, check_unrounded, text_of
from jitney.cli.files.rows import default_name, key_of
from jitney.definition import with_agents_from
from jitney.loading import app_of, app_to_run
from jitney_core.errors import DefinitionError, InputError, nearest
from jitney_core.plans.manifest import Catalogue, Manifest
from jitney_core.plans.parsing import parse_skills
from jitney_core.settings import Settings
from jitney_core.sqlite import folder_of
from jitney_core.store import open_store
from jitney_core.tasks.calls import BUILT_IN_APP
from jitney_core.tasks.repository import read_manifests
from jitney_core.tasks.requests import Request
from jitney_core.values import Json, Schema
from jitney_core.values.spellings import moment_readings, written_boolean
from jitney_supervisor.routing.kinds import ParameterType


class Parameter:
    def __init__(self, name: str, schema: Schema, definitions: Schema) -> None:
        self.name = name
        self.kind = ParameterType(schema, definitions)
        self._types = {it.get("format", it.get("type")) for it in self.kind.branches} - {"null"}
        self.takes_text = any(it.get("type", "string") == "string" and "format" not in it for it in self.kind.branches)
        self.takes_null = any(it.get("type", "null") == "null" for it in self.kind.branches)
        self._is_percent = not {"percent", "percentage", "pct"}.isdisjoint(default_name(name).split("_"))

    def read(self, cell: Json, column: Column) -> Json:
        """The cell in this parameter's type. The last word is that of the supervisor's own check."""
        return self.kind.convert(self._respelled(cell, column))

    def _respelled(self, cell: Json, column: Column) -> Json:
        types = self._types
        if cell is None or isinstance(cell, dict | list):
            return cell
        if "number" not in types:
            check_unrounded(cell)
        if types and types <= {"integer", "number"} and isinstance(cell, str):
            number = column.number(cell, whole="number" not in types, as_percent=self._is_percent)
            return cell if number is None else _digits(number, whole="number" not in types)
        if types == {"boolean"}:
            return cell if (boolean := written_boolean(text_of(cell).strip())) is None else boolean
        if types in ({"date"}, {"date-time"}) and (moment := column.moment(cell)):
            is_day = types == {"date"} and moment.time() == time()
            return (moment.date() if is_day else moment).isoformat()
        if types == {"time"} and ":" in str(cell):
            moments: list[datetime] = list(moment_readings(f"2000-01-01 {cell}").values())
            return moments[0].timetz().isoformat() if moments else cell
        return text_of(cell) if types == {"string"} else cell


@dataclass(frozen=True, eq=False)
class Signature:
    owner: str = ""
    """Such as `playbook 'refund'`. Empty if it is not known who will get the parameters."""
    parameters: dict[str, Parameter] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    takes_others: bool = True
    is_agent: bool = False

    @staticmethod
    def of(owner: str, schema: Schema, *, is_agent: bool = False) -> "Signature":
        fields, definitions = schema.get("properties", {}), schema.get("$defs", {})
        parameters = {name: Parameter(name, each, definitions) for name, each in fields.items()}
        required = tuple(name for name in schema.get("required", ()) if "default" not in fields.get(name, ()))
        takes_others = bool(schema.get("additionalProperties", is_agent))
        return Signature(owner, parameters, required, takes_others, is_agent)

    def match(self, heading: str) -> Parameter | None:
        alike = (it for it in self.parameters.values() if key_of(it.name) == key_of(heading))
        return self.parameters.get(heading) or next(alike, None)


UNKNOWN = Signature()


class Signatures:
    def __init__(self, manifests: list[Manifest], *, here: str = "", asks_for_missing: bool = False) -> None:
        """`here` is the app that will run the tasks in this process. No other can join, so a name must be known."""
        self._catalogue = Catalogue(manifests)
        self._here = here
        self.asks_for_missing = asks_for_missing
        self._known: dict[tuple[str, str, bool], Signature] = {}
        self.unchecked: dict[str, None] = {}
        """The playbooks and skills that were asked for, and are not known."""

    @staticmethod
    async def of_app(settings: Settings, *, stored: bool = True) -> "Signatures":
        """For tasks that run in this process. With `stored`, the other apps of the namespace count too."""
        own = _manifest(settings, app_to_run(settings))
        others = [it for it in (await _stored(settings) if stored else []) if it.app != own.app]
        return Signatures([*others, own], here=own.app, asks_for_missing=_asks(settings))

    @staticmethod
    async def of_crew(settings: Settings) -> "Signatures":
        """For a crew elsewhere, whose workers may have other code. The app here serves until one has started."""
        manifests = await _stored(settings)
        if not any(it.role == "worker" and it.app != BUILT_IN_APP for it in manifests) and (app := app_of(settings)):
            manifests.append(_manifest(settings, app))
        return Signatures(manifests, asks_for_missing=_asks(settings))

    @property
    def names(self) -> set[str]:
        """Of every parameter that anything takes."""
        schemas = [it.parameters for it in self._catalogue.playbooks.values()]
        schemas += [agent.input for _, agent in self._catalogue.agents]
        return {name for schema in schemas for name in schema.get("properties", ())}

    def of(self, request: Request) -> Signature:
        key = request.playbook, repr(request.skills), request.plan is None
        if key not in self._known:
            self._known[key] = self._find(request)
        return self._known[key]

    def _find(self, request: Request) -> Signature:
        playbooks = self._catalogue.playbooks
        if playbook := self._catalogue.playbook_names.get(request.playbook, self._here):
            return Signature.of(f"playbook {request.playbook!r}", playbook.parameters)
        if request.playbook:
            return self._unknown(f"playbook {request.playbook!r}", nearest(request.playbook, playbooks))
        if request.skills is not None:
            return self._of_skills(request.skills)
        if request.plan is not None:
            return UNKNOWN
        return _shared([playbook.parameters for playbook in playbooks.values() if playbook.examples])

    def _of_skills(self, written: Json) -> Signature:
        try:
            app, skills = self._catalogue.place(parse_skills(written), self._here)
        except DefinitionError as error:
            raise InputError(str(error)) from None
        for skill in skills:
            if skill not in self._catalogue.skills and not skill.startswith(f"{BUILT_IN_APP}."):
                return self._unknown(f"skill {skill!r}", nearest(skill, self._catalogue.skills))
        agents = [
            it for owner, it in self._catalogue.agents if app in (None, owner) and skills.keys() <= it.skills.keys()
        ]
        if agents and all(agent.input == agents[0].input for agent in agents):
            return Signature.of(f"agent {agents[0].name!r}", agents[0].input, is_agent=True)
        return _shared([agent.input for agent in agents])

    def _unknown(self, what: str, advice: str) -> Signature:
        if self._here:
            raise InputError(f"There is no {what}. {advice}")
        self.unchecked[what] = None
        return UNKNOWN


async def _stored(settings: Settings) -> list[Manifest]:
    if settings.store.startswith("sqlite://") and not folder_of(settings.store).exists():
        return []  # Nothing has run here, and a file that is refused should leave nothing behind.
    store = await open_store(settings)
    try:
        return list((await read_manifests(store)).values())
    finally:
        await store.close()


def _manifest(settings: Settings, app: App) -> Manifest:
    agents = [agent.spec for agent in with_agents_from(settings, app).agents.values()]
    return Manifest(app.name, app.version, "worker", agents, list(app.playbooks.values()))


def _asks(settings: Settings) -> bool:
    return settings.planner.missing_parameter == "ask"


def _shared(schemas: list[Schema]) -> Signature:
    """For a task that any of several may get: the parameters on whose type they all agree."""
    rivals = defaultdict[str, list[Parameter]](list)
    for schema in schemas:
        for parameter in Signature.of("", schema).parameters.values():
            rivals[parameter.name].append(parameter)
    agreed = {name: it[0] for name, it in rivals.items() if all(it[0].kind.branches == x.kind.branches for x in it)}
    return Signature(parameters=agreed)


def _digits(number: Decimal, *, whole: bool) -> str:
    return f"{number.to_integral_value() if whole and number == number.to_integral_value() else number:f}"
