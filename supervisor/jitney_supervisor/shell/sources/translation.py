"""From an event to the record that goes on `tasks` or `control`. One event always gives the same record."""

import hashlib

from jitney_core import limits, values
from jitney_core.bus import Lane, Outgoing, Record, Topic
from jitney_core.bus.contract import refusal_header, refusal_of
from jitney_core.bus.layout import check_records
from jitney_core.errors import InputError, shorten
from jitney_core.settings.sources import EventPath, SourceSettings, constant_in
from jitney_core.tasks.keys import record_key
from jitney_core.tasks.requests import Request, check_task_id, clamp_priority
from jitney_core.values import Json
from jitney_core.values.rules import Rule
from jitney_core.wire import AgentMessage, ControlSignal
from jitney_core.wire.formats import bare_json
from jitney_core.wire.partitioning import partition_of

Variables = dict[str, Json]

_KEY_BYTES = 1_000


class Translator:
    def __init__(self, name: str, source: SourceSettings, partitions: int) -> None:
        self._name = name
        self._source = source
        self._partitions = partitions

    def translate(self, event: Record) -> Outgoing | None:
        """A task or a signal, a record that will become a dead letter, or nothing if the event is passed over."""
        if refusal := refusal_of(event):
            return self._refusal(event, refusal[1])
        if event.value is None:
            return None  # A tombstone, which only tells compaction to forget a key.
        try:
            variables = _variables_of(event, event.value)
            if self._source.when and not Rule(self._source.when).holds(variables):
                return None
            return self._signal(event, variables) if self._source.signal else self._task(event, variables)
        except Exception as error:  # Whatever an event does to the rule, it must not stop the topic.
            return self._refusal(event, str(error) if isinstance(error, InputError) else repr(error))

    def _task(self, event: Record, variables: Variables) -> Outgoing:
        source, task_id = self._source, self._id(event, variables)
        found = {name: _value(mapping, variables) for name, mapping in source.parameters.items()}
        request = Request(
            text=_text(source.text, variables),
            parameters={name: value for name, value in found.items() if value is not None},
            playbook=source.playbook,
            tenant=_text(source.tenant, variables),
            user=_text(source.user, variables),
            conversation=(conversation := _text(source.conversation, variables)),
            zone=_text(source.zone, variables),
            key=(key := _text(source.key, variables)),
            on_busy=source.on_busy if key or conversation else "queue",
            labels={"source": self._name},
        )
        request.check()
        message = AgentMessage(
            task_id=task_id,
            sender_id=f"source {self._name}, {self._place(event)}",
            priority=_priority(source.priority, variables),
            task_request=request.to_wire(),
            sent_at=event.at if conversation else 0,
        )
        lane = Lane(Topic.TASKS, partition_of(record_key(message), self._partitions))
        trace = [header for header in event.headers if header[0] == "traceparent"]
        task = Outgoing(lane, record_key(message).encode(), message.SerializeToString(deterministic=True), trace)
        check_records([task], self._partitions)
        return task

    def _signal(self, event: Record, variables: Variables) -> Outgoing:
        source = self._source
        if not (task := _text(source.task, variables)).strip():
            raise InputError(f"Its {source.task} is empty, and is needed to find the task.")
        check_task_id(task_id := source.task_prefix + task)
        signal = ControlSignal(
            type=ControlSignal.SEND,
            name=source.signal,
            value=values.encode(_value(source.value, variables)),
            id=self._id(event, variables),
            tenant=None if source.tenant is None else _text(source.tenant, variables),
        )
        message = AgentMessage(task_id=task_id, sender_id=f"source {self._name}, {self._place(event)}", control=signal)
        lane = Lane(Topic.CONTROL, partition_of(task_id, self._partitions))
        record = Outgoing(lane, task_id.encode(), message.SerializeToString(deterministic=True))
        check_records([record], self._partitions)
        return record

    def _id(self, event: Record, variables: Variables) -> str:
        """Of the task or the signal. A repeat of the event has the same."""
        if self._source.id is None:
            # A topic that is made anew uses its offsets again, for events that must not pass for repeats.
            digest = hashlib.blake2b(b"%d %s" % (round(event.at * 1000), event.value or b""), digest_size=4)
            return f"{self._name}.{event.lane.partition}-{event.offset}-{digest.hexdigest()}"
        if not (id := _text(self._source.id, variables)).strip():
            raise InputError(f"Its {self._source.id} is empty, and is needed for the task's id.")
        check_task_id(task_id := f"{self._name}.{id}")
        return task_id

    def _refusal(self, event: Record, reason: str) -> Outgoing:
        reason = f"Source {self._name!r} cannot use the event at {self._place(event)}. {reason}"
        lane = Lane(Topic.TASKS, event.lane.partition % self._partitions)
        key, value = event.key and event.key[:_KEY_BYTES], event.value and event.value[: limits.RECORD_BYTES]
        return Outgoing(lane, key, value, [refusal_header("bad_event", reason)])

    def _place(self, event: Record) -> str:
        return f"offset {event.offset} of partition {event.lane.partition} of {self._source.topic}"


def _variables_of(event: Record, value: bytes) -> Variables:
    # Escapes keep two binary keys apart, where a replacement character would give them one task id.
    return {
        "event": values.decode(bare_json(value)),
        "key": None if event.key is None else event.key.decode(errors="backslashreplace"),
        "headers": {name: content.decode(errors="backslashreplace") for name, content in event.headers},
    }


def _value(mapping: Json, variables: Variables) -> Json:
    if not isinstance(mapping, str):
        return mapping
    constant = constant_in(mapping)
    return EventPath(mapping).find(variables) if constant is None else constant


def _text(mapping: str | None, variables: Variables) -> str:
    value = _value(mapping, variables)
    if value is not None and type(value) not in (str, int):
        raise InputError(f"Its {mapping} must be text or a whole number, but is {_show(value)}.")
    return "" if value is None else str(value)


def _priority(mapping: int | str | None, variables: Variables) -> int:
    value = _value(mapping, variables)
    try:
        return 0 if value is None else clamp_priority(int(value))
    except (ValueError, TypeError):
        raise InputError(f"Its {mapping} must be a number, but is {_show(value)}.") from None


def _show(value: Json) -> str:
    return shorten(values.encode(value).decode(), 80)
