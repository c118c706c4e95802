"""Keys and schedules in a storm: which tasks use them, and what must hold."""

from jitney import Plan, Schedule
from jitney_core.tasks import events
from jitney_core.tasks.keys import key_of
from jitney_core.tasks.repository.tables import partition_tables
from jitney_core.tasks.schedules import run_id
from jitney_core.tasks.status import TaskState

_START = 1_800_000_000
_SECONDS = (2, 4, 6, 8)
SCHEDULE_AGAIN_AT = _START + 365 * 86_400
"""The schedule is due a few times during the storm, and then not for a year."""


def add_schedule(app):
    @app.playbook(schedule=Schedule(f"{','.join(map(str, _SECONDS))} 0 8 15 1 *", overlap="queue", catch_up="all"))
    def rounds(plan: Plan):
        return plan.step("round", skills="north", input={"deeds": [], "value": "done"})


def maybe_add_key(request, chance):
    if chance.random() < 0.3:
        request.key = chance.choice(["k0", "k0", "k1"])
        request.on_busy = chance.choice(["queue"] * 4 + ["refuse", "replace"])
        if request.key == "k1":  # A later message lets an open confirmation lapse.
            request.key, request.conversation = "", request.key


def gave_way(task, tasks):
    """Whether it ended because of another task on its key, as it or that task had asked."""
    if task.state is TaskState.REFUSED:
        return task.ended.code == "key_busy" and task.request.on_busy == "refuse"
    other = tasks.get(task.cancel.signal.removeprefix("replaced by ")) if task.cancel else None
    return bool(other) and other.request.on_busy == "replace" and key_of(other.request) == key_of(task.request)


class Holders:
    def __init__(self):
        self._by_key = {}

    def faults(self, task, event):
        """Called with each event, in the order of the commits."""
        if (key := key_of(task.request)) is None:
            return
        holder = self._by_key.get(key)
        if isinstance(event, events.KeyTaken):
            if holder:
                yield f"{task.id} took {key}, which {holder} holds"
            self._by_key[key] = task.id
        elif isinstance(event, events.StepAssigned) and holder != task.id:
            yield f"{task.id} ran a step without {key}"
        elif isinstance(event, events.Ended) and holder == task.id:
            del self._by_key[key]


def leftovers(crew):
    for partition in range(crew.broker.partitions):
        tables = partition_tables(partition)
        for table in (tables.key_places, tables.key_holders):
            if rows := crew.database.tables.get(table):
                yield f"The store still has {list(rows)} in {table.name}"


def lost_runs(crew):
    """From the first time after a supervisor learned of the schedule, each time has its run."""
    ran = [run_id("simulated.rounds", _START + second) in crew.promises.results for second in _SECONDS]
    if ran != sorted(ran):
        yield f"The schedule left out a run: {ran}"
