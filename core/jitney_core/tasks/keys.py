"""A key, and the line of tasks that want it. The line is kept by the key's home partition."""

from typing import NamedTuple

from msgspec import Struct

from jitney_core.tasks.requests import OnBusy, Request
from jitney_core.tasks.schedules import schedule_key
from jitney_core.tasks.waits import ForKey
from jitney_core.wire import AgentMessage
from jitney_core.wire.partitioning import partition_of

_OF_USER = "\x1f"
"""Joins a conversation's id to its user in the name of its key. No key that a sender gives has a control character."""


class Key(NamedTuple):
    tenant: str
    name: str

    def home(self, partitions: int) -> int:
        """Tenant and user play no part, so an upstream producer gets there by using the key as its record's key."""
        return partition_of(self.given, partitions)

    @property
    def given(self) -> str:
        """The key or the conversation's id, as its sender wrote it."""
        return self.name.partition(_OF_USER)[0]

    def wait(self, holder: str = "") -> ForKey:
        return ForKey(self.given, holder, conversation=_OF_USER in self.name)


class Place(Struct, omit_defaults=True, gc=False):
    """A task's place in a line."""

    number: int
    """It rises through all the lines of a partition, and is never used again."""
    reserved_at: float
    on_busy: OnBusy | None = None
    """None until the task's own partition has confirmed the place."""
    lined_up: bool = False
    """Its `on_busy` has been applied, which happens once every place before it is confirmed or given up."""
    free_at: float | None = None
    """Set if the holder ended during a write: when it loses the key, unless it reports that write's end before."""
    may_answer: bool = False
    """It is a message that has yet to be offered to the holder, as the answer to a question."""
    offered_to: str = ""
    secret_since: int = 0
    """Set while the holder's latest question is for a secret: the `serial` with which it said so."""


def key_of(request: Request) -> Key | None:
    """A shadow run makes no writes, so it does not take its original's key."""
    name = request.key or (request.conversation and f"{request.conversation}{_OF_USER}{request.user}")
    return Key(request.tenant, name) if name and request.beside is None else None


def record_key(message: AgentMessage) -> str:
    """What a message is published under. Requests with one key share a partition, which keeps them in order."""
    if message.control.schedule:
        return schedule_key(message.control.schedule)
    return message.task_request.key or message.task_request.conversation or message.task_id
