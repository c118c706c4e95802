"""Before a commit, new events are hash-chained and redacted, and assignments get the crew-wide settings."""

from collections.abc import Callable

import msgspec
import structlog

from jitney_core.process.tracing import task_context
from jitney_core.tasks import chain
from jitney_core.tasks.events import Admitted, SignalReceived, TaskEvent
from jitney_core.tasks.requests import Beside
from jitney_core.tasks.state import Mail, Task
from jitney_core.values.redaction import MASK, redact
from jitney_core.wire import Event, TaskRequest
from jitney_supervisor.decisions.interface import Outbound
from jitney_supervisor.decisions.secrets import SecretFinder
from jitney_supervisor.decisions.state import State

_log = structlog.get_logger()
_encode = msgspec.json.Encoder().encode


class Sealer:
    def __init__(self, state: State, new_salt: Callable[[], bytes]) -> None:
        self._new_salt = new_salt
        self._state = state
        self._key = state.settings.audit.sealing_key
        self._finder = SecretFinder(state.registry.catalogue, state.settings.audit.secret_fields)

    def seal(self, task: Task) -> list[Event]:
        """The task's fresh events, as the store keeps them. A secret in any of them is taken out of all."""
        learned, now = self._learn(task), self._state.now
        task.seed = task.seed or self._new_salt()
        sealed = []
        for event, payload in task.fresh:
            public = self._public_form(task, event)
            redacted = b"" if public is event or (encoded := _encode(public)) == payload else encoded
            task.length += 1
            place = task.id, task.head, task.length, now
            salt = chain.salt_of(task.seed, task.length)
            sealed.append(chain.seal(*place, event.kind, payload, salt, redacted=redacted, key=self._key))
            task.head = sealed[-1].hash
        if learned:
            sealed[0].secrets.extend(sorted(learned))
        return sealed

    def stamp(self, messages: list[Outbound]) -> None:
        state, telemetry = self._state, self._state.settings.telemetry
        has_secrets = self._current_finder().any
        if not (has_secrets or state.degraded or telemetry.otlp_url):
            return
        for _, _, message in messages:
            if message.HasField("assignment"):
                assignment, task = message.assignment, state.tasks.by_id[message.task_id]
                assignment.task.discreet |= has_secrets
                assignment.task.degraded[:] = sorted(state.degraded)
                if telemetry.otlp_url and task.admitted_at:
                    context = task_context(task.id, task.admitted_at, task.request.traceparent, telemetry.sample)
                    assignment.task.traceparent = context.child(assignment.step, assignment.attempt).traceparent
                    assignment.task.traced = True
            elif message.task_request.beside:
                self._redact_reflection(message.task_request)

    def _redact_reflection(self, request: TaskRequest) -> None:
        """A reflection may store what it is told as a memory, so it is not told the task's secrets."""
        beside = msgspec.json.decode(request.beside, type=Beside)
        if beside.role == "reflection" and (task := self._state.tasks.by_id.get(beside.task_id)) and task.secrets:
            request.task_description = redact(request.task_description, task.secrets)
            request.typed_parameters = _encode(redact(msgspec.json.decode(request.typed_parameters), task.secrets))

    def _current_finder(self) -> SecretFinder:
        if (catalogue := self._state.registry.catalogue) is not self._finder.catalogue:
            self._finder = SecretFinder(catalogue, self._state.settings.audit.secret_fields)
        return self._finder

    def _learn(self, task: Task) -> set[str]:
        found: set[str] = set()
        request = task.request
        if task.erased:
            return found
        if origin := self._state.tasks.by_id.get(request.beside.task_id if request.beside else request.retry_of):
            found |= origin.secrets
        if (finder := self._current_finder()).any or task.mail or task.answer_schemas or request.is_secret:
            for event, _ in task.fresh:
                try:
                    found.update(finder.secrets_in(task, event))
                except Exception:  # A malformed schema must not stop the partition.
                    _log.exception("cannot look for secrets", task=task.id, kind=event.kind)
        found -= task.secrets
        if found:
            task.secrets |= found
        return found

    def _public_form(self, task: Task, event: TaskEvent) -> TaskEvent:
        if isinstance(event, Admitted) and event.may_be_secret:
            event = msgspec.structs.replace(event, request=msgspec.structs.replace(event.request, text=MASK))
        if isinstance(event, Admitted) and task.root is None and self._may_hide_secrets(task):
            parameters, plan = dict.fromkeys(event.request.parameters, MASK), event.request.plan and MASK
            request = msgspec.structs.replace(event.request, parameters=parameters, plan=plan)
            event = msgspec.structs.replace(event, request=request)
        elif isinstance(event, SignalReceived) and not _is_used(task, event):
            event = msgspec.structs.replace(event, value=MASK)  # Only the wait that takes it says what is secret.
        return redact(event, task.secrets)

    def _may_hide_secrets(self, task: Task) -> bool:
        """Nothing says which values are secret if their contract is unknown, or they were refused for misnaming one."""
        return not self._finder.knows(task.request) or bool(task.ended and self._finder.any)


def _is_used(task: Task, signal: SignalReceived) -> bool:
    return task.mail is not None and Mail.key(signal.name, signal.signal) in task.mail.used
