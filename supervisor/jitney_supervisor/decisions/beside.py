"""Tasks that run beside another: shadow runs and reflections. They go through `tasks` like any other."""

import hashlib

from jitney_core import limits
from jitney_core.bus import Lane, Topic
from jitney_core.tasks.requests import Request
from jitney_core.tasks.state import Task
from jitney_core.wire import AgentMessage
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.decisions.world import World


def start(world: World, task: Task, request: Request, suffix: str) -> str:
    """Submit it at the lowest priority, and return its id."""
    id = f"{task.id}~{suffix}"
    if len(id) > limits.NAME_CHARACTERS:
        id = f"{task.id[:120]}~{hashlib.blake2b(id.encode(), digest_size=12).hexdigest()}"
    message = AgentMessage(task_id=id, priority=-limits.PRIORITY, task_request=request.to_wire())
    send(world, task, Topic.TASKS, message)
    return id


def send(world: World, sender: Task, topic: Topic, message: AgentMessage) -> None:
    """To the supervisor of another task, once the sender's events are committed."""
    lane = Lane(topic, partition_of(message.task_id, world.partitions))
    world.send(sender.partition, lane, message.task_id, message)
