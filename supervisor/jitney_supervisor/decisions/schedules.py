"""Schedules start their runs. Each belongs to one partition, whose commit holds both a run and the next time."""

from jitney_core.bus import Lane, Topic
from jitney_core.errors import shorten
from jitney_core.plans.schedule import Schedule
from jitney_core.tasks.keys import Key, record_key
from jitney_core.tasks.schedules import ScheduleStatus, SkippedRun, StoredSchedule, run_id, schedule_key
from jitney_core.wire import AgentMessage, ControlSignal, SignalAnswer
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.decisions.interface import Delivery
from jitney_supervisor.decisions.state import State

_ON_TIME_SECONDS = 60.0
"""A run that would start later than this has been missed, and so has one whose successor is due."""
_TIMES_AT_ONCE = 500
"""After a long outage, the times that have passed are worked through over several batches."""
_SKIPS_KEPT = 10


def start_due(state: State) -> None:
    if not state.settings.run_schedules:
        return
    if state.timetable.followed is not state.registry.catalogue:
        _follow_catalogue(state)
    for name in state.timetable.timers.pop_due(state.now):
        _advance(state, state.timetable.by_name[name])


def hear(state: State, delivery: Delivery) -> None:
    """A signal that pauses or resumes a schedule."""
    message, lane = delivery.message, delivery.record.lane
    name = message.control.schedule
    if (home := state.timetable.home(name)) != lane.partition:
        message.forwarded_from.CopyFrom(delivery.origin)
        state.outbox.send(lane.partition, Lane(Topic.CONTROL, home), schedule_key(name), message)
        return
    if (stored := state.timetable.by_name.get(name)) is None or stored.removed:
        refusal = SignalAnswer(outcome="refused", reason=f"There is no schedule {shorten(name, 80)!r}.")
        state.outbox.answer(delivery, refusal)
        return
    status, pause = stored.status, message.control.type == ControlSignal.PAUSE
    if status.paused and not pause:
        _advance(state, stored)  # Times that passed while it was paused are not made up for, even after an outage.
        if status.next_at is not None and status.next_at <= state.now:
            status.next_at = stored.schedule.time_after(state.now, status.zone)
    status.paused, status.changed_by = pause, shorten(message.sender_id, 200)
    _save(state, stored)
    state.outbox.answer(delivery, SignalAnswer(outcome="applied"))


def note_overlap(state: State, key: Key, task_id: str, holder: str) -> None:
    """A line has refused a task. If that was a schedule's run, the schedule has its home in the same partition."""
    stored = state.timetable.by_name.get(key.name.partition(":")[2])
    if stored and key == Key(stored.schedule.tenant, schedule_key(stored.status.name)):
        _skip(state, stored, task_id, f"The run {holder!r} was still open.")
        _save(state, stored)


def _follow_catalogue(state: State) -> None:
    timetable, catalogue = state.timetable, state.registry.catalogue
    timetable.followed = catalogue
    declared = {str(name): it.schedule for name, it in catalogue.playbook_names.things.items() if it.schedule}
    for name, schedule in declared.items():
        if timetable.home(name) in state.partitions.owned:
            _declare(state, name, schedule)
    for name, stored in timetable.by_name.items():
        if name not in declared and not stored.removed:
            stored.removed, stored.status.next_at = True, None
            _save(state, stored)
        timetable.timers.set(name, stored.status.next_at)


def _declare(state: State, name: str, schedule: Schedule) -> None:
    zone, before = schedule.zone or state.settings.zone, state.timetable.by_name.get(name)
    status = ScheduleStatus(
        name=name,
        cron=schedule.cron,
        zone=zone,
        tenant=schedule.tenant,
        overlap=schedule.overlap,
        catch_up=schedule.catch_up,
        next_at=schedule.time_after(state.now, zone),
    )
    if before:
        was = before.status
        status.paused, status.changed_by = was.paused, was.changed_by
        if was.tenant == status.tenant:
            status.last_run, status.skipped, status.last_skipped = was.last_run, was.skipped, was.last_skipped
        # Only times that were scheduled when they passed can be caught up on.
        if not before.removed and (was.cron, was.zone) == (status.cron, zone):
            status.next_at = was.next_at
    if (stored := StoredSchedule(schedule, status)) != before:
        state.timetable.by_name[name] = stored
        _save(state, stored)


def _advance(state: State, stored: StoredSchedule) -> None:
    """Start or skip the run of each time that has come."""
    schedule, status = stored.schedule, stored.status
    for _ in range(_TIMES_AT_ONCE):
        if (at := status.next_at) is None or at > state.now:
            break
        status.next_at = schedule.time_after(at, status.zone)
        is_latest = status.next_at is None or status.next_at > state.now
        missed = not is_latest or state.now - at > _ON_TIME_SECONDS
        id = run_id(status.name, at)
        if status.paused:
            _skip(state, stored, id, "The schedule was paused.")
        elif not missed or schedule.catch_up == "all" or (schedule.catch_up == "latest" and is_latest):
            in_series = schedule.catch_up == "all" and (missed or stored.behind)
            _start(state, stored, id, catching_up=in_series)
        else:
            _skip(state, stored, id, f"No supervisor could start it in time, and catch_up is {schedule.catch_up!r}.")
        stored.behind = not is_latest
    _save(state, stored)


def _start(state: State, stored: StoredSchedule, id: str, *, catching_up: bool) -> None:
    name, request = stored.status.name, stored.request(catching_up=catching_up)
    message = AgentMessage(task_id=id, sender_id=f"schedule {name}", task_request=request.to_wire())
    lane = Lane(Topic.TASKS, partition_of(record_key(message), state.partitions.count))
    state.outbox.send(state.timetable.home(name), lane, record_key(message), message)
    stored.status.last_run = id


def _skip(state: State, stored: StoredSchedule, id: str, reason: str) -> None:
    status = stored.status
    status.skipped += 1
    status.last_skipped = [*status.last_skipped[1 - _SKIPS_KEPT :], SkippedRun(state.now, id, reason)]


def _save(state: State, stored: StoredSchedule) -> None:
    timetable, name = state.timetable, stored.status.name
    timetable.changed[timetable.home(name)][name] = stored
    state.partitions.dirty.add(timetable.home(name))
    timetable.timers.set(name, stored.status.next_at if state.settings.run_schedules else None)
