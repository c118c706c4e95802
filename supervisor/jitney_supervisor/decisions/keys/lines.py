"""The key's side: who is in line, and whose turn it is."""

import msgspec

from jitney_core.errors import InputError
from jitney_core.tasks.keys import Key, Place, key_of
from jitney_core.tasks.repository.key_lines import Places
from jitney_core.tasks.requests import Request
from jitney_core.wire import TaskRequest
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.decisions import schedules
from jitney_supervisor.decisions.interface import Delivery
from jitney_supervisor.decisions.keys import messages
from jitney_supervisor.decisions.keys.messages import (
    Behind,
    Busy,
    Decline,
    Expect,
    Expected,
    Granted,
    Join,
    Leave,
    Offered,
    Passed,
    Replaced,
    Speak,
)
from jitney_supervisor.decisions.state import State
from jitney_supervisor.scheduling.key_lines import KeyLines, Line


def key_in(request: TaskRequest) -> Key | None:
    """A request that cannot be read has none. Its own partition will refuse it."""
    named = request.parameters
    if not (request.key or request.conversation or "jitney.key" in named or "jitney.conversation" in named):
        return None
    try:
        return key_of(Request.from_wire(request))
    except InputError:
        return None


def route(state: State, delivery: Delivery) -> int:
    """The partition that a record belongs in. A request with a key goes there by way of the key's home."""
    message, count = delivery.message, state.partitions.count
    if message.HasField("task_request") and not message.key_place and (key := key_in(message.task_request)):
        message.sent_at = delivery.sent_at(state.now)  # Each record that passes it on has a later time.
        if (home := key.home(count)) != delivery.record.lane.partition:
            return home
        message.key_place = _reserve(state, key, message.task_id).number
        line = _lines(state, key).by_key[key]
        message.may_be_secret = bool(line.holder and line.lined_up[line.holder].secret_since)
    return partition_of(message.task_id, count)


def hear(state: State, delivery: Delivery) -> None:
    try:
        message = messages.decode_to_line(delivery.message.report.key_message)
        if message.key.home(state.partitions.count) != delivery.record.lane.partition:
            raise msgspec.DecodeError("The key has its home in another partition")
    except msgspec.DecodeError as error:
        state.outbox.refuse(delivery.record, "bad_report", f"The key_message cannot be used. {error}.", state.now)
        return
    key, task_id = message.key, message.task_id
    place = _lines(state, key).place_of(key, task_id)
    match message:
        case Join():
            _join(state, message, _reserve(state, key, task_id))
        case Passed(on_busy=on_busy) if place and place.may_answer:
            place.may_answer, place.on_busy = False, on_busy
            _lines(state, key).put(key, task_id, place)
            _line_up(state, key, _lines(state, key).by_key[key])
        case Leave(not_before=at) if place and at > state.now:
            place.free_at = at
            _lines(state, key).put(key, task_id, place)
            state.partitions.key_timers.set((key, task_id), at)
        case Leave() if place:
            _leave(state, key, task_id)
        case Decline(place=number) if place and place.number == number and place.on_busy is None:
            _leave(state, key, task_id)
        case Expect(review=review, secret=secret, serial=serial):
            if place and serial > place.secret_since:
                place.secret_since = serial if secret else 0
                _lines(state, key).put(key, task_id, place)
            messages.send(state, Expected(key, task_id, review))


def take(state: State, partition: int, places: Places) -> None:
    lines = state.partitions.key_lines[partition] = KeyLines(places)
    ownership = state.partitions.owned[partition]
    if ownership.loss_pending or ownership.expired:  # A `Leave` may be lost. A holder that has ended sends another.
        for key, line in lines.by_key.items():
            if line.holder:
                messages.send(state, Granted(key, line.holder))
            for task_id, place in line.arriving.items():
                if place.may_answer and place.offered_to:
                    messages.send(state, Speak(key, task_id, place.offered_to))
    for owner, place in places.items():
        state.partitions.key_timers.set(owner, place.free_at)


def drop(state: State, partition: int) -> None:
    for key, line in state.partitions.key_lines.pop(partition).by_key.items():
        for task_id in [*line.lined_up, *line.arriving]:  # After a restore, a task that held the key may be in line.
            state.partitions.key_timers.set((key, task_id), None)


def free_overdue(state: State) -> None:
    for key, task_id in state.partitions.key_timers.pop_due(state.now):
        if _lines(state, key).place_of(key, task_id):  # It may have lost its place meanwhile.
            state.partitions.dirty.add(key.home(state.partitions.count))
            _leave(state, key, task_id)


def _lines(state: State, key: Key) -> KeyLines:
    return state.partitions.key_lines[key.home(state.partitions.count)]


def _reserve(state: State, key: Key, task_id: str) -> Place:
    lines = _lines(state, key)
    if (place := lines.place_of(key, task_id)) is None:
        ownership = state.partitions.owned[key.home(state.partitions.count)]
        ownership.key_places += 1
        lines.put(key, task_id, place := Place(ownership.key_places, state.now))
    return place


def _join(state: State, join: Join, place: Place) -> None:
    key, task_id, lines = join.key, join.task_id, _lines(state, join.key)
    line = lines.by_key[key]
    if line.holder == task_id:
        messages.send(state, Granted(key, task_id))
        return
    if place.on_busy is None:
        if place.number != join.place:
            # This may be a late copy from a task that has ended, which must not replace anybody. So it is asked again.
            messages.send(state, Offered(key, task_id, place.number))
            return
        place.on_busy, place.may_answer = join.on_busy, join.may_answer
        lines.put(key, task_id, place)
        _line_up(state, key, line)
    if line.place_of(task_id) and line.holder != task_id:
        messages.send(state, Behind(key, task_id, line.holder or next(iter(line.arriving))))


def _leave(state: State, key: Key, task_id: str) -> None:
    lines = _lines(state, key)
    line = lines.by_key[key]
    held = line.holder == task_id
    lines.remove(key, task_id)
    state.partitions.key_timers.set((key, task_id), None)
    if held and line.holder:
        messages.send(state, Granted(key, line.holder))
    _line_up(state, key, line)


def _line_up(state: State, key: Key, line: Line) -> None:
    """Apply `on_busy` for each confirmed place that has no unconfirmed one before it."""
    lines = _lines(state, key)
    while line.arriving:
        task_id, place = next(iter(line.arriving.items()))
        if place.on_busy is None:
            if state.now < place.reserved_at + state.settings.retention_seconds:
                return
            lines.remove(key, task_id)  # Its request has expired from the bus, so no answer will come.
        elif place.may_answer and (holder := place.offered_to or line.holder):
            # Even if that holder has left, it may have used the message up. So the line waits for `Passed` or `Leave`.
            place.offered_to = holder
            lines.put(key, task_id, place)
            messages.send(state, Speak(key, task_id, holder))
            return
        elif place.on_busy == "refuse" and line.holder:
            lines.remove(key, task_id)
            messages.send(state, Busy(key, task_id, line.holder))
            schedules.note_overlap(state, key, task_id, line.holder)
        else:
            if place.on_busy == "replace":
                _replace_all(state, key, line, task_id)
            place.lined_up, place.may_answer = True, False
            lines.put(key, task_id, place)
            if line.holder == task_id:
                messages.send(state, Granted(key, task_id))


def _replace_all(state: State, key: Key, line: Line, by: str) -> None:
    """They keep their places until they have ended, since a cancelled task may have writes to undo."""
    for task_id, place in reversed(line.lined_up.items()):
        messages.send(state, Replaced(key, task_id, by))
        if place.on_busy == "replace":
            return  # It has replaced all those before it.
