"""Learning a task's secrets from its events, before any of them is published."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date

from jitney_core import values
from jitney_core.errors import JitneyError
from jitney_core.plans import templates
from jitney_core.plans.manifest import Catalogue
from jitney_core.plans.model import Playbook, StepSpec
from jitney_core.plans.names import FullName
from jitney_core.plans.parsing import parse_plan
from jitney_core.tasks import events
from jitney_core.tasks.awaited import NamedSignal, Run
from jitney_core.tasks.calls import Checkpoint
from jitney_core.tasks.requests import Request
from jitney_core.tasks.state import Step, Task
from jitney_core.values import Json, Schema
from jitney_core.values.redaction import redact
from jitney_core.values.secrets import has_marks, marked_in, named_in, passwords_in, texts_of
from jitney_supervisor.routing.mentions.finder import MentionFinder, Unclear
from jitney_supervisor.routing.parameters import declared_parameters

_Schemas = defaultdict[tuple[str, str], list[Schema]]
_ANY_DAY = date(2024, 6, 15)  # A date can be hidden only where it is written out, and then today does not matter.


class SecretFinder:
    """The schemas in a catalogue that mark anything, and the names that are secret everywhere."""

    def __init__(self, catalogue: Catalogue, names: Iterable[str]) -> None:
        self.catalogue = catalogue
        self._names = {name.lower() for name in names}
        self._inputs: _Schemas = defaultdict(list)
        self._outputs: _Schemas = defaultdict(list)
        contracts = [
            *(("tool", full, it.input, it.output) for full, it in catalogue.tool_names.things.items() if it),
            *(("playbook", full, it.parameters, {}) for full, it in catalogue.playbook_names.things.items()),
            *(("skill", FullName(app, of), it.input, it.output) for app, it in catalogue.agents for of in it.skills),
        ]
        for kind, full, input, output in contracts:
            for schemas, schema in ((self._inputs, input), (self._outputs, output)):
                if has_marks(schema):
                    # A bare name has the marks of every app that has it. A model writes each dot as an underscore.
                    for name in {spelling for it in (full.name, str(full)) for spelling in (it, it.replace(".", "_"))}:
                        schemas[kind, name].append(schema)
        self._finders: dict[str, list[MentionFinder]] = {}
        """For each playbook, what reads its secret parameters from a text."""
        self.any = bool(self._names or self._inputs or self._outputs)

    def knows(self, request: Request) -> bool:
        """Whether the contracts that would mark the request's parameters are here."""
        catalogue = self.catalogue
        if request.plan is not None:
            return False
        if request.skills is not None:
            return _skills_of(request) <= catalogue.skills
        return bool(catalogue.playbook_names.meanings(request.playbook) if request.playbook else catalogue.playbooks)

    def in_request(self, request: Request) -> Iterator[str]:
        """It may be refused before it has a plan, with a message that quotes it."""
        parameters = request.parameters
        if request.is_secret:
            yield from texts_of(request.text)
        yield from self._in(parameters, [("skill", skill) for skill in _skills_of(request)], self._inputs)
        if request.plan is not None:
            yield from named_in(request.plan, self._names)
            with suppress(JitneyError):
                yield from self._in_plan(parse_plan(request.plan).steps, parameters)
        elif request.skills is None:
            # Until text is routed, its parameters may be those of any playbook.
            for name in [request.playbook] if request.playbook else self.catalogue.playbooks:
                yield from self._in_playbook(name, parameters)
                yield from self._in_text(name, request.text)

    def secrets_in(self, task: Task, event: events.TaskEvent) -> Iterator[str]:
        match event:
            case events.Admitted(request):
                yield from self.in_request(request)
            case events.Planned() | events.PlanRevised() | events.StepExpanded():
                owners = [("playbook", getattr(event, "playbook", ""))]
                yield from self._in(event.parameters, owners, self._inputs)
                yield from self._in_plan(event.plan.steps, event.parameters)
            case events.StepAssigned() if step := task.steps.get(event.step):
                yield from self._in_input(step)
            case events.StepSucceeded() if step := task.steps.get(event.step):
                yield from self._in(event.value, _owners(step.spec), self._outputs)
                for later in step.dependents:
                    yield from self._in_input(later)
            case events.CallAllowed():
                yield from self._in(event.arguments, [("tool", event.name)], self._inputs)
            case events.CallRecorded():
                yield from self._in_call(event.call)
            case events.ReviewOpened(question=question):
                yield from self._in(question.arguments, [("tool", question.tool)], self._inputs)
                yield from self._in(question.result, [("tool", question.tool)], self._outputs)
            case events.ReviewAnswered():
                yield from named_in(event.answer.value, self._names)
                yield from marked_in(event.answer.value, task.answer_schemas.get(event.review, {}))
            case events.SignalReceived():
                yield from named_in(event.value, self._names)
            case events.WaitBegan():
                for option in event.options.values():
                    if isinstance(option, Run):
                        yield from named_in(option.parameters, self._names)
                        yield from self._in_playbook(option.playbook, option.parameters)
            case events.WaitEnded(winner=winner):
                option = task.steps[event.step].calls.waits[event.wait][winner.label]
                if isinstance(option, NamedSignal) and option.returns:
                    yield from marked_in(winner.value, option.returns)
            case events.Noted():
                yield from named_in(event.note.data, self._names)

    def _in(self, value: Json, owners: list[tuple[str, str]], schemas: _Schemas) -> Iterator[str]:
        if self._names:
            yield from named_in(value, self._names)
        for owner in owners:
            for schema in schemas.get(owner, ()):
                yield from marked_in(value, schema)

    def _in_playbook(self, name: str, parameters: dict[str, Json], within: tuple[str, ...] = ()) -> Iterator[str]:
        playbooks = self.catalogue.playbook_names
        for full in [] if name in within else playbooks.meanings(name):
            yield from self._in(parameters, [("playbook", name)], self._inputs)
            yield from self._in_plan(playbooks.things[full].plan.steps, parameters, (*within, name))

    def _in_text(self, name: str, text: str) -> Iterator[str]:
        """What the playbook could read from the text as a secret. The text is published before it is routed."""
        if name not in self._finders and self.catalogue.playbook_names.meanings(name):
            self._finders[name] = list(self._finders_of_secrets(name))
        for finder in self._finders.get(name, ()):
            with suppress(Unclear):
                for mention in finder.within(text[: finder.most_characters], _ANY_DAY):
                    yield from texts_of(mention.value)

    def secret_parameters(self, name: str, playbook: Playbook) -> set[str]:
        """With its own name as its value, each parameter that would be secret gives its name back."""
        names = playbook.parameters.get("properties", {})
        return set(self._in_playbook(name, {it: it for it in names})).intersection(names)

    def _finders_of_secrets(self, name: str) -> Iterator[MentionFinder]:
        playbooks = self.catalogue.playbook_names
        for playbook in (playbooks.things[full] for full in playbooks.meanings(name)):
            if secret := self.secret_parameters(name, playbook):
                declared = declared_parameters(values.encode(playbook.parameters), tuple(playbook.examples))
                yield from (it.finder for it in declared.values() if it.name in secret and it.finder)

    def _in_plan(
        self, steps: list[StepSpec], parameters: dict[str, Json], within: tuple[str, ...] = ()
    ) -> Iterator[str]:
        """A parameter or a literal is secret from the start if the plan will put it in a secret field."""
        for spec in steps:
            if isinstance(input := _known_part(spec.input, parameters), dict):
                yield from self._in(input, _owners(spec), self._inputs)
                yield from self._in_playbook(spec.playbook or "", input, within)

    def _in_input(self, step: Step) -> Iterator[str]:
        scope = step.scope
        if not (self._names or any(owner in self._inputs for owner in _owners(step.spec))):
            return
        with suppress(JitneyError, LookupError):
            input = templates.fill(step.spec.input, step=scope.value_of, parameters=scope.parameters, item=step.item)
            yield from self._in(input, _owners(step.spec), self._inputs)

    def _in_call(self, call: Checkpoint) -> Iterator[str]:
        yield from texts_of(call.details.get("secrets"))  # Those in the value of a `ctx.once`, which has no schema.
        if call.kind != "model":
            yield from self._in(call.arguments, [("tool", call.name)], self._inputs)
            yield from self._in(call.value, [("tool", call.name)], self._outputs)
        elif isinstance(call.value, dict):
            for action in call.value.get("actions", ()):
                yield from self._in(action["arguments"], [("tool", action["name"])], self._inputs)


def _skills_of(request: Request) -> set[str]:
    skills = request.skills if isinstance(request.skills, dict | list) else [request.skills]
    return {skill for skill in skills if isinstance(skill, str)}


def _owners(spec: StepSpec) -> list[tuple[str, str]]:
    return [("tool", spec.tool or ""), *(("skill", skill) for skill in spec.skills)]


def _known_part(template: Json, parameters: dict[str, Json]) -> Json:
    """The template filled in, with null for all that depends on a step. Null too if it is too large to be used."""
    size = 0

    def visit(node: Json) -> Json:
        nonlocal size
        if templates.marker_of(node):
            value = _known_value(node, parameters)
            size = values.add_size(size, value)
            return value
        if isinstance(node, dict):
            return {key: visit(member) for key, member in node.items()}
        return [visit(member) for member in node] if isinstance(node, list) else node

    with suppress(JitneyError):
        return visit(template)
    return None


def _known_value(template: Json, parameters: dict[str, Json]) -> Json:
    with suppress(JitneyError):
        if all(reference.marker == "$param" for reference in templates.references(template)):
            return templates.fill(template, step=lambda _: None, parameters=parameters)
    return None


def without_passwords(input: Json, task: Task, catalogue: Catalogue) -> Json:
    return redact(input, frozenset(_passwords(task, catalogue))) if catalogue.marked_outputs else input


def _passwords(task: Task, catalogue: Catalogue) -> Iterator[str]:
    for step in task.steps.values():
        for name in [step.spec.tool] if step.spec.tool else step.spec.skills:
            for schema in catalogue.marked_outputs.get(name, ()):
                yield from passwords_in(step.value, schema)
